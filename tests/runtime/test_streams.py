"""A call runs on the stream that it is given, and its output comes from that stream's pool."""

import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cpp import need_extra
from tests.standins.arithmetic import numbers
from tests.standins.gpu import Array
from tests.standins.results import generate
from tuner import InputError, Runtime
from tuner.runtime import streams

CURRENT, SIDE = 32, 64


class Protocol:
    def __init__(self, *answer):
        self.answer = answer

    def __cuda_stream__(self):
        return self.answer


FORMS = {
    "none": (None, CURRENT),
    "current": (CURRENT, CURRENT),
    "torch": (SimpleNamespace(cuda_stream=SIDE), SIDE),
    "torch.Stream": (SimpleNamespace(native_handle=SIDE), SIDE),
    "cupy": (SimpleNamespace(ptr=SIDE), SIDE),
    "protocol": (Protocol(0, SIDE), SIDE),
    "raw": (SIDE, SIDE),
    "numpy": (np.uint64(SIDE), SIDE),
    "default": (0, 0),
}


@pytest.fixture
def it(use_backend, write_config, tmp_path, import_file):
    """It notes which stream is current as each output is made."""
    backend = use_backend()
    layer = "- {name: up, in_features: 8, out_features: 4, tokens: 6, dtype: fp32}"
    generate(write_config(layer), tmp_path)
    module = import_file(tmp_path / "model.py")
    return SimpleNamespace(backend=backend, module=module, current=CURRENT, pools=[])


@pytest.fixture
def in_cupy(it, monkeypatch):
    @contextmanager
    def from_external(stream):
        before, it.current = it.current, stream.__cuda_stream__()[1]
        yield
        it.current = before

    def empty(shape, dtype):
        it.pools.append(it.current)
        return Array(numbers(*shape, dtype=dtype))

    cuda = SimpleNamespace(
        Stream=SimpleNamespace(from_external=from_external),
        get_current_stream=lambda: SimpleNamespace(ptr=it.current),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, empty=empty))
    return Array, lambda array: array.host


@pytest.fixture
def in_torch(it, monkeypatch):
    """A stream's id is its handle here."""
    torch = need_extra("torch")
    new_empty = torch.Tensor.new_empty

    def stream(handle):
        return SimpleNamespace(stream_id=handle, device_index=0, device_type=1)

    def noted(*arguments):
        it.pools.append(it.current)
        return new_empty(*arguments)

    for owner, name, stand_in in (
        (torch.Tensor, "is_cuda", property(lambda _: True)),
        (torch.Tensor, "new_empty", noted),
        (torch._C, "_cuda_getCurrentRawStream", lambda _: it.current),
        (torch._C, "_cuda_getCurrentStream", lambda _: (it.current, 0, 1)),
        (torch._C, "_cuda_setStream", lambda stream_id, **_: setattr(it, "current", stream_id)),
        (torch.cuda, "default_stream", lambda _: stream(0)),
        (torch.cuda, "ExternalStream", lambda handle, _: stream(handle or "a new stream")),
        (it.backend.device, "index", None),  # as a tensor in host memory has
    ):
        monkeypatch.setattr(owner, name, stand_in, raising=False)
    yield torch.from_numpy, torch.Tensor.numpy
    streams._torch_stream.cache_clear()


@pytest.mark.parametrize("library", ["in_cupy", "in_torch"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_stream(it, request, library, form):
    (to_device, to_host), (stream, handle) = request.getfixturevalue(library), FORMS[form]
    rt, x, w = Runtime(it.module), numbers(6, 8), numbers(4, 8)
    y = rt.linear("up", to_device(x), to_device(w), stream=stream)
    assert np.array_equal(to_host(y), x @ w.T) and (it.pools, it.current) == ([handle], CURRENT)
    rt.gemm("N", "T", 1, to_device(x), to_device(w), 0, y, stream)
    assert [call.stream for _, call in it.backend.blas.launched] == [handle] * 2


def test_a_captured_stream_may_grow_its_pool(it, in_cupy):
    rt, device = Runtime(it.module), it.backend.device
    device.beside_captures = lambda: nullcontext(it.pools.append("allowed"))
    device.record(lambda: rt.linear("up", Array(numbers(6, 8)), Array(numbers(4, 8)), stream=SIDE))
    assert it.pools == ["allowed", SIDE]


@pytest.mark.parametrize("junk", [-1, 1.0, "0", Protocol(1, SIDE), Protocol(0), Protocol(0, None)])
def test_what_is_no_stream_is_refused_before_anything_is_made(it, in_cupy, junk):
    with pytest.raises(InputError, match="stream must be"):
        Runtime(it.module).linear("up", Array(numbers(6, 8)), Array(numbers(4, 8)), stream=junk)
    assert not it.pools
