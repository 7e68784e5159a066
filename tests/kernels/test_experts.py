"""Experts layers on the emulator: both families and the default, from C++ and from Python."""

from dataclasses import replace

import numpy as np
import pytest

from tests import cpp
from tests.kernels.experts import WORKSPACE, build_caller, case_for, generate_experts, run_in_cpp
from tests.kernels.variety import compile_varied
from tests.standins.arithmetic import numbers
from tests.standins.emulator import FLAGS, emulated, emulated_kernels
from tests.standins.gpu import Array, make_backend
from tuner import InputError, Runtime, backends
from tuner.backends.runner import default_kernels
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.tuning.measure.bench import open_bench


def aligned(array):
    copy = numbers(*array.shape, dtype=array.dtype)
    copy[...] = array
    return Array(copy)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("experts")


@pytest.fixture(scope="module")
def plans(folder):
    return generate_experts(folder)


@pytest.fixture(scope="module")
def backend(folder, plans):
    """All of the config's kernels are compiled at once."""
    emulator = emulated(make_backend(), folder)
    every = ([*kernels_of(plan), *default_kernels(p, WORKSPACE)] for p, (_, plan) in plans.items())
    emulator.compiler.take_rendered(x for kernels in every for x in kernels)
    return emulator


@pytest.fixture
def module(backend, folder, import_file, monkeypatch):
    monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
    return import_file(folder / "model.py")


def test_the_config_has_shares_and_both_kinds_of_product(plans):
    assert any(0 < plan.sharing.tokens < p.n for p, (_, plan) in plans.items())
    assert {x.kernel.specific for _, plan in plans.values() for x in plan.launches} == {True, False}


def test_each_plan_and_default_passes_the_full_check(backend, folder, plans):
    conditions = load_config(folder / "model.yaml").conditions
    for p, (_, plan) in plans.items():
        with open_bench(backend, p, conditions) as bench:
            assert (bench.check.full(plan), bench.check.exact(DEFAULT)) == (None, None), p


def test_python_runs_them_and_the_default_at_another_count(module, plans):
    rt = Runtime(module)
    for p, (layer, _) in [*plans.items()][::2]:
        for tokens, words in ((p.n, "the generated steps ran"), (p.n + 17, "the default ran")):
            case = case_for(layer, replace(p, n=tokens))
            y = case.run(rt, case.routings[1], aligned, out=aligned(case.x), stream=0)
            assert case.is_right(case.routings[1], y.host) and words in rt.last_call().reason, p


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: {"x": c.x[:, 8:]}, r"needs x to be contiguous bf16 \(\d+, \d+\), not bf16"),
        (
            lambda c: {"weights": c.weights.astype(np.float16)},
            "expert_weights to be contiguous fp32",
        ),
        (lambda c: {"routings": [c.routings[0][:, :0]]}, "needs expert_ids to be contiguous int32"),
        (lambda c: {"routings": [c.routings[0].astype(np.int64)]}, "int32 .*, not int64"),
        (lambda c: {"stacks": c.stacks[::-1]}, "needs gate_up to be contiguous bf16"),
        (lambda c: {"stacks": [(*x[:3], c.x) for x in c.stacks]}, "takes no gate_up_bias"),
        (lambda c: {"layer": "other"}, "no experts layer is named 'other'"),
    ],
)
def test_python_names_what_is_wrong(module, plans, change, words):
    p, (layer, _) = next(iter(plans.items()))
    case = case_for(layer, p)
    case = case._replace(**change(case))
    with pytest.raises(InputError, match=words):
        case.run(Runtime(module), case.routings[0], aligned, out=aligned(case.x), stream=0)


def test_python_refuses_an_output_that_is_an_input_or_misaligned(module, plans):
    p, (layer, _) = next(iter(plans.items()))
    case, rt = case_for(layer, p), Runtime(module)
    x, ids, weights = map(aligned, (case.x, case.routings[0], case.weights))
    up, down = (aligned(stack[0]) for stack in case.stacks)
    last = down.host.reshape(-1)[-x.host.size :].reshape(x.shape)
    shifted = numbers(*x.shape, offset=1, dtype=x.dtype)
    for out, words in ((x.host, "an input"), (last, "an expert's array"), (shifted, "not aligned")):
        with pytest.raises(InputError, match=words):
            rt.experts(layer, x, ids, weights, up, down, out=Array(out), stream=0)


def test_cpp_runs_them(folder, plans, standin_cuda):
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = [*FLAGS, *cuda.compile_flags], ["-rdynamic", *cuda.link_flags]
    program = build_caller(folder, plans, emulated_kernels(folder), *flags)
    cases = [case_for(layer, p) for p, (layer, _) in plans.items()]
    for mode, some, words in (("insist", cases, "generated steps"), ("off", cases[::3], "default")):
        assert [words in why for why in run_in_cpp(folder, some, program, mode)] == [True] * len(
            some
        )


@pytest.mark.parametrize("architecture", ["80", "90a"])
def test_nvcc_compiles_them(folder, plans, architecture):
    compile_varied(folder, architecture)
