from dataclasses import replace
from textwrap import dedent

import numpy as np
import pytest

from tests import cpp
from tests.dispatch import CASES, CONFIG, FAILING, REFUSED, plan_for, result_of
from tests.standins.arithmetic import numbers
from tests.standins.gpu import TARGET, Array
from tests.standins.library import Library
from tests.standins.results import generate, results_for
from tuner import Runtime, TunerError, switch_linears
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import DEFAULT
from tuner.core.results.faults import Faults
from tuner.results.store import Store
from tuner.results.target_folder import Knowledge

pytestmark = pytest.mark.filterwarnings(
    "ignore:no library plan is tuned", "ignore:0 of 1 linear", "ignore:.*cannot run their winner"
)
PLAIN = [case for case in CASES if not case.when]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda x: f"{x.layer}-{x.tokens}-{x.when}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dispatch")
    (folder / "model.yaml").write_text(dedent(CONFIG))
    model = generate(folder / "model.yaml", folder, result_of)
    # `save` would cut its overlaps.
    Store(folder).replace(TARGET, Knowledge(results_for(model, result_of), Faults()))
    return folder


@pytest.fixture(scope="module")
def program(folder, standin_cuda):
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = "-I", folder, *cuda.compile_flags
    cpp.gxx(*flags, cpp.HERE / "dispatch.cpp", "-o", folder / "dispatch", *cuda.link_flags)
    return folder / "dispatch"


@pytest.fixture
def module(folder, import_file):
    return import_file(folder / "model.py")


@pytest.fixture
def backend(case, use_backend):
    library = Library(kernel_us=lambda _: 1, faults={REFUSED: "invalid", FAILING: "refuses"})
    library.times |= dict.fromkeys([FAILING, *(plan_for(*x.row[1:]) for x in CASES if x.row)], 1)
    for word, fault in (("unbuilt", "does not compile"), ("launch_fails", "fails to launch")):
        library.faults |= {"kernels": fault} if word in case.when else {}
    return use_backend(library, version="13.2.0" if "upgraded" in case.when else TARGET.version)


def what_ran(backend, case):
    plan = backend.blas.launched[-1][0]
    if isinstance(plan, Kernel):
        return "steps"
    return "default" if plan == DEFAULT else plan == plan_for(*case.row[1:]) and "plan"


def counts_of(row):
    return row and (row.first_tokens, row.last_tokens)


@each(CASES)
def test_the_context_and_the_header(program, case):
    settings = {"STANDIN_VERSION": 130200} if "upgraded" in case.when else {}
    settings |= {"STANDIN_LAUNCH_FAILS": 1} if "launch_fails" in case.when else {}
    printed = cpp.run(program, case.layer, str(case.tokens), *case.when.split(), **settings)
    *ran, status, explained, found = printed.splitlines()
    row = " ".join(map(str, case.row or ()))
    assert found.split()[1:] == row.split()[1:]
    assert (status == "error") == (case.runs == "error")
    if case.runs == "default":
        assert ran[-1].startswith("ran gemm_ex -1")
    elif case.runs != "error":
        plan = f"ran lt 66 0 1 0 0 {plan_for(*case.row[1:]).option} 0 0 0"
        assert (explained, ran[-1]) == (row, plan if case.runs == "plan" else "ran kernel")


@each(CASES)
def test_the_runtime_and_the_table(module, backend, case):
    layer = module.linear_layers[case.layer]
    found = module.find(module.tables[0], layer.problem(case.tokens))
    assert counts_of(found) == (case.row and case.row[1:])

    rt = Runtime(module, mode="require" if "require" in case.when else "prefer")
    x = numbers(case.tokens, 16, offset=int("misaligned" in case.when), dtype="f2")
    w, y = numbers(layer.out_features, 16, dtype="f2"), numbers(case.tokens, layer.ldy, dtype="f2")
    if case.runs == "error":
        with pytest.raises(TunerError):
            rt.linear(case.layer, Array(x), Array(w), out=Array(y), stream=0)
        return
    rt.linear(case.layer, Array(x), Array(w), out=Array(y), stream=0)
    assert np.array_equal(y, x @ w.T) and what_ran(backend, case) == case.runs
    row = rt.last_call().row
    assert (row and (row.layer, *counts_of(row))) == (None if case.runs == "default" else case.row)


@each([case for case in CASES if "require" not in case.when])
def test_a_switched_layer(module, backend, case, torch_on_cpu):
    """Its default is PyTorch's own product, which also follows a failure, into a new output."""
    torch = torch_on_cpu
    layer = torch.nn.Linear(16, module.linear_layers[case.layer].out_features, bias=False).half()
    layer.weight.data.copy_(torch.randint(-4, 5, layer.weight.shape))
    x = torch.from_numpy(
        numbers(case.tokens, 16, offset=int("misaligned" in case.when), dtype="f2")
    )
    switch_linears(layer, module)
    with torch.no_grad():
        assert torch.equal(layer(x), x @ layer.weight.T)
    if case.runs != "error":
        assert (what_ran(backend, case) if backend.blas.launched else "default") == case.runs


@each([x for x in PLAIN if x.runs == "plan" and (x.layer, x.tokens) != ("single", 6)])
def test_explain(folder, command, case):
    flags = "--out", folder, "--tokens", case.tokens
    _, first, last = case.row
    counts = f"{first}..{last}" if first < last else last
    assert (
        f"the plan of {counts}" in command("explain", folder / "model.yaml", case.layer, *flags).out
    )
