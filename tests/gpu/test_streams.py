"""Every way of giving a stream, and what may happen while a graph is being captured."""

import gc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cpp import need_extra
from tests.standins.library import request_for
from tests.standins.results import beaten, generate, make_result
from tuner import Runtime
from tuner.backends.interface import Span
from tuner.core.plans.plan import DEFAULT
from tuner.kernels.linear import small_batch

torch = need_extra("torch")
pytestmark = pytest.mark.gpu

CONFIG = """
dtype: fp16
layers:
  - {name: up, in_features: 256, out_features: 256, tokens: [2, 16]}
  - {name: biased, in_features: 256, out_features: 256, tokens: 16, epilogue: bias}
  - {name: moe, experts: 4, top_k: 2, hidden_size: 256, intermediate_size: 128, tokens: 16}
"""
BY_KERNEL, BY_LIBRARY, UNTUNED = 2, 16, 5  # token counts
BUSY_CYCLES = 40_000_000  # about 20 ms
STREAMS = {
    "torch": lambda it: it.side,
    "torch's default": lambda it: torch.cuda.default_stream(),
    "cupy": lambda it: it.cupy_side,
    "cupy's default": lambda it: it.cupy.cuda.Stream.null,
    "raw": lambda it: it.side.cuda_stream,
    "numpy": lambda it: np.int64(it.side.cuda_stream),
    "protocol": lambda it: SimpleNamespace(__cuda_stream__=lambda: (0, it.side.cuda_stream)),
    "0": lambda it: 0,
    "legacy": lambda it: 1,
    "per thread": lambda it: 2,
}


@pytest.fixture(scope="module")
def it(backend, tmp_path_factory, import_file):
    import cupy

    def result_of(call):
        if (p := call.problem).experts:
            return None
        if p.n != BY_KERNEL:
            return make_result(p, DEFAULT)
        request = request_for(p, backend.compiler.architecture)
        return beaten(p, small_batch.plan(request, small_batch.variants(request)[0]))

    folder = tmp_path_factory.mktemp("streams")
    (folder / "model.yaml").write_text(CONFIG)
    generate(folder / "model.yaml", folder, result_of, [backend.target])
    module = import_file(folder / "model.py")
    with Runtime(module) as rt:
        yield SimpleNamespace(
            cupy=cupy,
            folder=folder,
            module=module,
            rt=rt,
            main=torch.cuda.Stream(),
            side=torch.cuda.Stream(),
            cupy_main=cupy.cuda.Stream(non_blocking=True),
            cupy_side=cupy.cuda.Stream(non_blocking=True),
            blocking=cupy.cuda.Stream(non_blocking=False),
        )


def numbers(*shape):
    """They are small and whole, so that every sum is exact."""
    return torch.randint(-1, 2, shape).half()


def product(tokens):
    """Returns x, the weight and their product, on the host."""
    x, w = numbers(tokens, 256), numbers(256, 256)
    return x, w, (x.float() @ w.float().T).half()


def on_gpu(it, library, *tensors):
    arrays = [x.cuda() if library == "torch" else it.cupy.asarray(x.numpy()) for x in tensors]
    torch.cuda.synchronize()
    return arrays


def on_host(array):
    torch.cuda.synchronize()
    return array.cpu() if torch.is_tensor(array) else torch.from_numpy(array.get())


def behind_a_write_to_freed_memory(it, library, call):
    """The current stream's pool has a block of y's size, which its queued work has yet to fill."""
    if library == "torch":
        with torch.cuda.stream(it.main):
            torch.cuda._sleep(BUSY_CYCLES)
            torch.empty(BY_LIBRARY, 256, dtype=torch.half, device="cuda").fill_(999)
            y = call()
            assert torch.cuda.current_stream().cuda_stream == it.main.cuda_stream
        return y
    with torch.cuda.stream(torch.cuda.ExternalStream(it.cupy_main.ptr)):
        torch.cuda._sleep(BUSY_CYCLES)
    with it.cupy_main:
        freed = it.cupy.empty((BY_LIBRARY, 256), "float16")
        freed.data.memset_async(0x64, freed.nbytes, it.cupy_main)
        del freed
        y = call()
        assert it.cupy.cuda.get_current_stream().ptr == it.cupy_main.ptr
    return y


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("form", STREAMS)
def test_an_output_belongs_to_the_stream_that_writes_it(it, library, form):
    stream, (*inputs, right) = STREAMS[form](it), product(BY_LIBRARY)
    x, w = on_gpu(it, library, *inputs)
    ids, weights = torch.tensor([[0, 3]] * BY_LIBRARY).int(), torch.ones(BY_LIBRARY, 2)
    stacks = numbers(4, 256, 256) / 16, numbers(4, 256, 128) / 16
    routed = x, *on_gpu(it, library, ids, weights, *stacks)
    mixed = on_host(it.rt.experts("moe", *routed))
    assert mixed.any()
    for call, expected in (
        (lambda: it.rt.linear("up", x, w, stream=stream), right),
        (lambda: it.rt.experts("moe", *routed, stream=stream), mixed),
    ):
        for _ in range(2):  # a first launch may wait for the device, which would hide the fault
            assert torch.equal(on_host(behind_a_write_to_freed_memory(it, library, call)), expected)
    (c,) = on_gpu(it, library, torch.zeros_like(right))
    it.rt.gemm("N", "T", 1, x, w, 0, c, stream)
    assert torch.equal(on_host(c), right)


def test_threads_on_their_default_streams_share_no_output(it):
    *inputs, right = product(BY_LIBRARY)
    x, w, negated = on_gpu(it, "torch", *inputs, -inputs[0])

    def late_and_dropped():
        with torch.cuda.stream(torch.cuda.ExternalStream(2)):
            torch.cuda._sleep(BUSY_CYCLES)
        it.rt.linear("up", negated, w, stream=2)

    with ThreadPoolExecutor(1) as other:
        for _ in range(3):
            other.submit(late_and_dropped).result()
            assert torch.equal(on_host(it.rt.linear("up", x, w, stream=2)), right)


def test_a_capture_may_fork_to_a_raw_stream(it):
    *inputs, right = product(BY_LIBRARY)
    (x, w), graph = on_gpu(it, "torch", *inputs), torch.cuda.CUDAGraph()
    with Runtime(it.module) as rt:
        with torch.cuda.graph(graph, stream=it.main):
            it.side.wait_stream(it.main)
            y = rt.linear("up", x, w, stream=it.side.cuda_stream)
            it.main.wait_stream(it.side)
            doubled = 2 * y
        graph.replay()
        assert torch.equal(on_host(doubled), 2 * right)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_an_untuned_first_call_is_captured_on_a_blocking_stream(it, library):
    """The bias makes it ask the heuristic, and this stream's pool of memory is empty."""
    (*inputs, right), bias = product(UNTUNED), numbers(256)
    x, w, shift = on_gpu(it, library, *inputs, bias)
    with Runtime(it.module) as rt:
        it.blocking.begin_capture(it.cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            y = rt.linear("biased", x, w, bias=shift, stream=it.blocking.ptr)
        finally:
            graph = it.blocking.end_capture()
        graph.launch(it.blocking)
        assert torch.equal(on_host(y), right + bias) and not rt.last_call()


def test_the_same_in_cpp(it, build):
    rows = build(it.folder)("off", "graph", "blocking")
    assert [row[:3] for row in rows] == [(x, "ok", "right") for x in ("up", "up", "biased")]


def survives(mode, disturb):
    """Whether a graph is right if `disturb` is called in the middle of its capture."""
    count, graph = torch.zeros(8, device="cuda").add_(0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        count.add_(1)
        disturb()
        count.add_(2)
    graph.replay()
    return on_host(count).tolist() == [3] * 8


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
@pytest.mark.parametrize("how", ["dropped", "dropped on another thread", "closed"])
def test_a_runtime_ends_during_another_capture(it, monkeypatch, mode, how):
    gc.collect()
    held, freed, free = [Runtime(it.module, mode="insist")], [], it.cupy.cuda.runtime.free
    for tokens in (BY_KERNEL, BY_LIBRARY):
        *inputs, right = product(tokens)
        assert torch.equal(on_host(held[0].linear("up", *on_gpu(it, "torch", *inputs))), right)
    monkeypatch.setattr(it.cupy.cuda.runtime, "free", lambda x: freed.append(free(x)))

    def drop():
        held.clear()
        gc.collect()

    with ThreadPoolExecutor(1) as other:
        endings = {
            "dropped": drop,
            "dropped on another thread": lambda: other.submit(drop).result(),
            "closed": lambda: held[0].close(),
        }
        assert survives(mode, endings[how]) and len(freed) == 1


def test_a_recording_of_a_sweep_is_collected_during_a_capture(backend):
    device = backend.device
    span = device.allocate(512)
    held = [device.record(lambda: device.copy(span.address + 256, Span(span.address, 256)))]
    assert survives("global", held.clear)
    device.free(span)
