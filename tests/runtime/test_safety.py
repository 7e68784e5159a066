"""Memory that a graph or another stream may use, overlapping buffers, and wrong defaults."""

import gc
import random
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests import cpp
from tests.standins.arithmetic import numbers
from tests.standins.gpu import Array
from tests.standins.library import FIRST, H100, Library, request_for
from tests.standins.results import beaten, generate, make_result
from tuner import InputError, NotTunedError, Runtime, TunerError
from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.plans.launch import Kernel
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.kernels.linear import small_batch
from tuner.runtime.aliasing import aliased_input

CONFIG = """
    dtype: fp32
    layers:
      - {name: up, in_features: 8, out_features: 8, tokens: 6}
      - {name: fused, in_features: 8, out_features: 8, tokens: 6, epilogue: bias, residual: true}
      - {name: learns, in_features: 4, out_features: 12, tokens: 1..40, passes: backward_weights}
      - {name: kernel, in_features: 32, out_features: 8, tokens: 2, dtype: fp16}
"""


def result_of(call):
    p = call.problem
    if call.layer == "kernel":
        return beaten(
            p, small_batch.plan(request_for(p), small_batch.ranked_shapes(p, H100, 80)[0]), FIRST
        )
    return make_result(p, default_is_wrong=call.layer == "learns")


@pytest.fixture
def module(write_config, tmp_path, import_file):
    generate(write_config(CONFIG), tmp_path, result_of)
    return import_file(tmp_path / "model.py")


@pytest.fixture
def backend(use_backend):
    return use_backend(Library(kernel_us=lambda _: 1))


def up(rt, stream=1):
    x, w, y = (Array(numbers(rows, 8)) for rows in (6, 8, 6))
    rt.linear("up", x, w, out=y, stream=stream)


@pytest.mark.parametrize("captured", [False, True])
def test_a_dropped_runtime_frees_its_memory_unless_a_graph_may_use_it(module, backend, captured):
    rt = Runtime(module)
    backend.device.record(lambda: up(rt)) if captured else up(rt)  # noqa: F821
    del rt
    gc.collect()
    assert len(backend.device.buffers) == captured


def test_closing_frees_what_a_graph_used(module, backend):
    with Runtime(module) as rt:
        backend.device.record(lambda: up(rt))
    assert not backend.device.buffers


@pytest.mark.parametrize(("stream", "workspaces"), [(2, 2), (7, 1)])
def test_per_thread_default_streams_share_a_handle_but_no_workspace(
    module, backend, stream, workspaces
):
    up(rt := Runtime(module), stream)
    (other := threading.Thread(target=up, args=(rt, stream))).start()
    other.join()
    assert len({call.workspace for _, call in backend.blas.launched}) == workspaces


@pytest.mark.parametrize("name", ["x", "weight", "bias", "residual"])
def test_an_output_over_part_of_an_input_is_refused(module, backend, name):
    memory, rt = numbers(16, 8), Runtime(module)
    given = {
        "x": numbers(6, 8),
        "weight": numbers(8, 8),
        "bias": numbers(8),
        "residual": numbers(6, 8),
    }
    given[name] = memory[5] if name == "bias" else memory[1 : 1 + len(given[name])]
    arrays = {key: Array(value) for key, value in given.items()}
    with pytest.raises(InputError, match="give it memory of its own"):
        rt.linear("fused", out=Array(memory[:6]), stream=0, **arrays)
    with pytest.raises(InputError, match="give it memory of its own"):
        rt.gemm("N", "N", 1, Array(memory[1:7]), Array(numbers(8, 8)), 0, Array(memory[:6]), 0)
    assert not backend.blas.launched


def test_views_that_interleave_are_not_refused(module, backend):
    memory, w = numbers(6, 16), numbers(8, 8)
    Runtime(module).linear("up", Array(memory[:, :8]), Array(w), out=Array(memory[:, 8:]), stream=0)
    assert np.array_equal(memory[:, 8:], memory[:, :8] @ w.T)


def test_both_languages_find_just_the_overlaps_that_there_are(module, tmp_path, standin_cuda):
    def elements(start, x):
        cells = ((i, j, b) for i in range(x.rows) for j in range(x.cols) for b in range(x.batch))
        return {start + i + j * x.ld + b * x.stride for i, j, b in cells}

    rng, lines, truths = random.Random(0), [], []
    while len(lines) < 2000:
        m, n, k, batch = (rng.randint(1, most) for most in (4, 4, 4, 3))
        ldc, ldb = (rng.choice([size, 8, 8, 11]) for size in (m, k))
        strides = {"stride_b": rng.choice([0, 4, 40]), "stride_c": ldc * n + rng.randint(0, 3)}
        p = Problem.of(m, n, k, dtype=DType.FP32, batch=batch, ldb=ldb, ldc=ldc, **strides)
        b, c = (rng.randint(100, 140) for _ in "bc")
        truths.append(bool(elements(b, p.b) & elements(c, p.c)))
        assert bool(aliased_input(p, Arguments(8000, 4 * b, 4 * c, 1, 0, 0, 0))) == truths[-1]
        lines.append(" ".join(map(str, (m, n, k, ldb, ldc, batch, p.stride_b, p.stride_c, b, c))))
    (tmp_path / "calls.txt").write_text("\n".join(lines))
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = "-I", tmp_path, *cuda.compile_flags
    cpp.gxx(*flags, cpp.HERE / "safety.cpp", "-o", tmp_path / "safety", *cuda.link_flags)
    printed = cpp.run(tmp_path / "safety", tmp_path / "calls.txt").splitlines()[-1]
    assert printed == "".join("01"[x] for x in truths) and 500 < sum(truths) < 1500


@pytest.mark.parametrize("tokens", [19, 20, 30, 41])
def test_a_wrong_default_of_a_weights_gradient_is_suspected_at_every_count(
    module, use_backend, tokens
):
    backend, rt = use_backend(), Runtime(module, mode="off")
    dy, x = numbers(tokens, 12), numbers(tokens, 4)
    rt.gemm("T", "N", 1, Array(dy), Array(x), 0, Array(numbers(12, 4)), stream=0)
    assert backend.blas.launched[-1][0] == FIRST and "K was not split" in rt.last_call().reason


def test_under_overlap_x_is_never_read_as_the_weights(write_config, tmp_path, import_file, backend):
    def early(call):
        p = call.problem
        plan = small_batch.plan(
            request_for(p, overlap=True), small_batch.ranked_shapes(p, H100, 80)[0]
        )
        return replace(beaten(p, plan, FIRST), conditions=Conditions(overlap=True))

    layer = "{name: up, in_features: 32, out_features: 8, tokens: 8}"
    generate(write_config(f"overlap: true\nlayers: [{layer}]"), tmp_path, early)
    rt = Runtime(import_file(tmp_path / "model.py"))
    x, w, y = (Array(numbers(8, width, dtype="f2")) for width in (32, 32, 8))
    for out, words in ((y, "the generated kernel ran"), (y.T, "would take x for the weights")):
        rt.linear("up", x, w, out=out, stream=0)
        assert words in rt.last_call().reason


def call_kernel(rt):
    x, w, y = (Array(numbers(*shape, dtype="f2")) for shape in ((2, 32), (8, 32), (2, 8)))
    rt.linear("kernel", x, w, out=y, stream=0)


@pytest.mark.parametrize("closed", [False, True])
def test_an_ending_runtime_unloads_no_kernel(module, backend, monkeypatch, closed):
    """That waits for the device, which would spoil any graph that is being captured."""
    load, unloaded = backend.compiler.load, []

    def watched(kernel):
        return SimpleNamespace(launch=load(kernel).launch, close=lambda: unloaded.append(kernel))

    monkeypatch.setattr(backend.compiler, "load", watched)
    call_kernel(rt := Runtime(module))
    up(rt)
    assert backend.device.buffers and isinstance(backend.blas.launched[0][0], Kernel)
    if closed:
        rt.close()
    del rt
    gc.collect()
    assert not unloaded and not backend.device.buffers


def test_match_says_whether_all_will_run_and_a_program_can_insist(module, backend):
    assert Runtime(module).match().complete and not Runtime(module, mode="off").match().complete
    backend.blas.library.faults["kernels"] = "does not compile"
    with pytest.warns(UserWarning, match="1 of 5 rows cannot run their winner: .* not compile"):
        match = Runtime(module).match()
    assert match and not match.complete and "(kernel)" in match.reason
    with pytest.warns(UserWarning, match="cannot run their winner"):
        call_kernel(Runtime(module, mode="require"))
    with pytest.warns(UserWarning), pytest.raises(NotTunedError, match="does not compile"):
        call_kernel(Runtime(module, mode="insist"))


def test_match_learns_of_refused_plans_and_failed_launches(module, backend):
    backend.blas.library.faults["kernels"] = "fails to launch"
    call_kernel(rt := Runtime(module))
    assert "a launch failed" in rt.match().reason and not rt.match().complete
    backend.blas.library.times.clear()
    with pytest.warns(UserWarning, match="4 of 5 rows"):
        assert "4 of 5 rows" in Runtime(module).match().reason


@pytest.mark.parametrize("junk", [None, "x", [], 10**400, -1.5, object(), {}])
def test_no_argument_ends_in_anything_but_our_error(module, backend, junk):
    a, b, c = (Array(numbers(*shape)) for shape in ((6, 8), (8, 8), (6, 8)))
    gemm = {
        "transa": "N",
        "transb": "N",
        "alpha": 1,
        "a": a,
        "b": b,
        "beta": 0,
        "c": c,
        "stream": 0,
    }
    gemm |= {"epilogue": "none", "bias": None, "residual": None, "scale_a": None}
    linear = {
        "name": "up",
        "x": a,
        "weight": b,
        "out": c,
        "bias": None,
        "scale_x": None,
        "stream": 0,
    }
    rt = Runtime(module)
    for method, valid in ((rt.gemm, gemm), (rt.linear, linear)):
        for key, value in valid.items():
            harmless = junk is None and key in ("stream", "out", "transa", "transb")
            if not (harmless or junk is value or (junk == -1.5 and key in ("alpha", "beta"))):
                with pytest.raises(TunerError):
                    method(**valid | {key: junk})


def test_torch_compile_goes_round_a_call(module, backend, monkeypatch):
    torch = cpp.need_extra("torch")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True))
    monkeypatch.setattr(backend.device, "index", None)  # as a tensor in host memory has
    rt, graphs = Runtime(module), []
    x, w = (torch.from_numpy(numbers(rows, 8)) for rows in (6, 8))

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step(x):
        return rt.linear("up", x + 1, w, out=torch.empty(6, 8), stream=0) * 2

    assert torch.equal(step(x), (x + 1) @ w.T * 2) and len(graphs) == 2
