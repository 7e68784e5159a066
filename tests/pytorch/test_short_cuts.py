"""Inductor's code vouches for its tensors, and so reaches a kernel without their being read."""

import logging
import math

import pytest

from tests.cpp import need_extra
from tests.standins.library import request_for
from tests.standins.results import beaten, generate, make_result
from tuner import InputError, backends, switch_linears
from tuner.core.errors import PlanError
from tuner.core.plans.launch import Kernel
from tuner.kernels.linear import small_batch
from tuner.runtime import arrays
from tuner.runtime.layer import CallPath
from tuner.runtime.tables import load

torch = need_extra("torch")
from tuner.engines.finder import Finder  # noqa: E402

KEYS = {"dtype": "fp16", "in_features": 256, "out_features": 64}
OURS, ALSO_OURS, LIBRARYS = 4, 7, 6  # token counts, by whose plan won


@pytest.fixture
def table(emulator, torch_on_cpu, monkeypatch, write_config, tmp_path, import_file):
    def result_of(call):
        if (p := call.problem).n == LIBRARYS:
            return make_result(p)
        request = request_for(p, emulator.compiler.architecture)
        return beaten(p, small_batch.plan(request, small_batch.variants(request)[0]))

    monkeypatch.setattr(backends, "open_backend", lambda *_, **__: emulator)
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", math.inf)
    layer = KEYS | {"name": "up", "tokens": [OURS, LIBRARYS, ALSO_OURS]}
    generate(write_config(f"layers: [{layer}]"), tmp_path, result_of, [emulator.target])
    torch.compiler.reset()
    with torch.no_grad():
        yield import_file(tmp_path / "model.py")


@pytest.fixture
def layer(table, monkeypatch):
    monkeypatch.setattr(arrays, "gpu_of", lambda _: 0)
    found = Finder(load(table), True, False, logging.getLogger()).find(KEYS, ALSO_OURS)
    return lambda x, weight: found(x, weight, None, None, None)


@pytest.fixture
def paths(emulator, monkeypatch):
    """Returns how many kernels of ours a product launches, and how many whole paths it takes."""
    whole, run, launched = [], CallPath.run, emulator.blas.launched
    monkeypatch.setattr(CallPath, "run", lambda *x: (whole.append(x), run(*x))[1])

    def count(product, x, weight):
        whole.clear(), launched.clear()
        assert torch.equal(product(x, weight), (x.float() @ weight.float().T).half())
        return sum(isinstance(what, Kernel) for what, _ in launched), len(whole)

    return count


def numbers(*shape):
    return torch.randint(-2, 3, shape).half()


def test_an_engines_call_has_a_short_cut_for_each_count_and_layout(layer, paths):
    product = torch.compile(layer)
    for tokens in (OURS, ALSO_OURS):
        assert paths(product, numbers(tokens, 256), numbers(64, 256)) == (1, 0)
    for tokens in (LIBRARYS, LIBRARYS, 12, 12):
        assert paths(product, numbers(tokens, 256), numbers(64, 256)) == (0, 1)
    torch.compiler.reset()
    assert paths(torch.compile(layer), numbers(OURS, 256), numbers(64, 320)[:, :256]) == (0, 1)


def test_a_size_that_can_vary_is_checked_at_every_call(layer, paths):
    product = torch.compile(layer, dynamic=True)
    assert paths(product, numbers(OURS, 256), numbers(64, 256)) == (1, 1)
    with pytest.raises(InputError, match=r"needs x to be fp16 \(4, 256\), not fp16 \(4, 320\)"):
        product(numbers(OURS, 320), numbers(64, 320))


def refuse(*_):
    raise PlanError("refused")


def test_a_misaligned_weight_or_a_failed_launch_takes_the_whole_path(layer, paths, monkeypatch):
    product, x, weight = torch.compile(layer), numbers(OURS, 256), numbers(64, 256)
    assert paths(product, x, weight) == (1, 0)
    assert paths(product, x, numbers(1 + 64 * 256)[1:].view(64, 256)) == (0, 1)
    monkeypatch.setattr("tuner.backends.runner.Runner.launch", refuse)
    assert paths(product, x, weight) == (0, 1)


def test_an_engines_log_names_a_failed_plan_once(layer, paths, monkeypatch, caplog):
    monkeypatch.setattr("tuner.backends.runner.Runner.launch", refuse)
    said = []
    for tokens in (12, OURS, OURS):
        assert paths(layer, numbers(tokens, 256), numbers(64, 256)) == (0, 1)
        said.append(len(caplog.messages))
    assert said == [0, 1, 1] and "is left to PyTorch, since" in caplog.text
    assert "refused" in caplog.text


@pytest.fixture
def model():
    linear = torch.nn.Linear(256, 64, bias=False, dtype=torch.float16)
    linear.weight.data.copy_(numbers(64, 256))
    return linear


def test_a_switched_layer_runs_a_kernel_outside_a_graph_but_no_library_plan(table, paths, model):
    switched, compiled = switch_linears(model, table), torch.compile(model)
    each = [
        paths(lambda x, _: compiled(x), numbers(tokens, 256), model.weight)
        for tokens in (OURS, OURS, LIBRARYS, ALSO_OURS, 12)
    ]
    assert each == [(1, 0), (1, 0), (0, 0), (1, 0), (0, 0)]
    assert switched.usage.ran == 3
    assert paths(lambda x, _: model(x), numbers(OURS, 256), model.weight) == (0, 0)


@pytest.mark.parametrize("how", ["transposed", "misaligned"])
def test_a_weight_that_our_kernel_cannot_read_goes_straight_to_pytorch(
    table, paths, model, how, monkeypatch
):
    switched = switch_linears(model, table)
    x, compiled = numbers(OURS, 256), torch.compile(model)
    assert paths(lambda x, _: compiled(x), x, model.weight) == (1, 0)
    unfit = numbers(256, 64).T if how == "transposed" else numbers(1 + 64 * 256)[1:].view(64, 256)
    model.weight = torch.nn.Parameter(unfit)
    assert paths(lambda x, _: compiled(x), x, unfit) == (0, 0)
    (reason,) = switched.usage.left
    assert "not as they were tuned" in reason
    monkeypatch.setattr("tuner.pytorch.launch.is_capturing", lambda _: True)
    with pytest.warns(UserWarning, match="not as they were tuned"):
        assert paths(lambda x, _: compiled(x), x, unfit) == (0, 1)


def test_a_compiled_call_that_is_captured_with_another_product_warns(
    table, paths, model, monkeypatch
):
    switch_linears(model, table)
    x, compiled = numbers(OURS, 256), torch.compile(model)
    assert paths(lambda x, _: compiled(x), x, model.weight) == (1, 0)
    monkeypatch.setattr("tuner.pytorch.launch.is_replaced", lambda: True)
    monkeypatch.setattr("tuner.pytorch.launch.is_capturing", lambda _: True)
    with pytest.warns(UserWarning, match="captured untuned: .*replaced"):
        assert paths(lambda x, _: compiled(x), x, model.weight) == (0, 0)
