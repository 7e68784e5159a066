"""Batch-invariant tables on the emulator: the same bits or a refusal, from Python and C++."""

from dataclasses import replace

import pytest

from tests import cpp

torch = cpp.need_extra("torch")

import tuner  # noqa: E402
from tests.kernels import invariant  # noqa: E402
from tests.kernels.by_warps import KINDS  # noqa: E402
from tests.standins.emulator import FLAGS, build_driver, emulated, emulated_kernels  # noqa: E402
from tests.standins.gpu import TARGET, make_backend  # noqa: E402
from tests.standins.results import generate  # noqa: E402
from tuner import InputError, NotTunedError, Runtime, backends  # noqa: E402
from tuner.config import load_config  # noqa: E402

pytestmark = pytest.mark.usefixtures("with_bands")
LISTED, COUNTS = 9, (2, 9, 20, 70)
VARIABLES = "CUBLAS_BATCH_INVARIANCE_FLAGS", "VLLM_BATCH_INVARIANT"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, with_bands):
    folder = tmp_path_factory.mktemp("invariant")
    layers = (
        *invariant.linear_layers([(1024, 24)], [KINDS[0], KINDS[4]]),
        *invariant.experts_layers(64, 32, 4, ["none"]),
    )
    invariant.generate_invariant(folder, TARGET, layers, LISTED)
    return folder


@pytest.fixture(scope="module")
def emulator(folder):
    return emulated(make_backend(), folder)


@pytest.fixture(scope="module")
def cases(folder):
    return [
        invariant.Case(x, max(COUNTS), "cpu") for x in load_config(folder / "model.yaml").layers
    ]


@pytest.fixture
def module(folder, import_file, emulator, monkeypatch, torch_on_cpu):
    monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    monkeypatch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
    return import_file(folder / "model.py")


def test_python_and_cpp_keep_the_bits_or_refuse(module, cases, folder, standin_cuda):
    rt = Runtime(module)
    for case in cases:
        case.save(folder, alone := case.alone(rt))
        assert not case.counts_with_other_bits(rt, alone, COUNTS)
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = [*FLAGS, *cuda.compile_flags], ["-rdynamic", *cuda.link_flags]
    program = invariant.build_program(folder, *flags, emulated_kernels(folder))

    def run(offset, *counts, **environment):
        return cpp.outcomes(cpp.run(program, folder, *map(str, (offset, *counts)), **environment))

    lines = run(0, *COUNTS, VLLM_BATCH_INVARIANT=1)
    assert len(lines) == len(cases) * len(COUNTS) and {x[2] for x in lines} == {"same"}
    assert "band" in lines[0][3] and "band" not in lines[1][3]
    for changed in ({"STANDIN_VERSION": 130909}, {"STANDIN_DEVICE": "Another GPU"}):
        assert {x[2] for x in run(0, LISTED, **changed)} == {"same"}
    assert all("aligned" in x[2] for x in run(2, 2, LISTED))


@pytest.mark.filterwarnings("ignore:no library plan is tuned")
def test_a_change_of_cublas_keeps_them_too(module, cases, emulator, monkeypatch):
    before = [x.call(Runtime(module), 0, LISTED) for x in cases]
    other = replace(emulator, target=replace(TARGET, version="13.9.9"))
    monkeypatch.setattr(backends, "open_backend", lambda *_: other)
    for mode in ("prefer", "off"):
        after = [x.call(Runtime(module, mode=mode), 0, LISTED) for x in cases]
        assert all(map(torch.equal, before, after))


@pytest.mark.filterwarnings("ignore:no tuned", "ignore:no library", "ignore:a switched layer")
def test_a_card_with_no_results_still_switches(module, cases, emulator, monkeypatch):
    case, model = cases[0], torch.nn.Linear(1024, 24, bias=False).bfloat16().requires_grad_(False)
    model.weight.data, wanted = case.products[0][0], case.call(Runtime(module), 0, LISTED)
    other = replace(emulator, target=replace(TARGET, device="Another GPU"))
    monkeypatch.setattr(backends, "open_backend", lambda *_: other)
    assert not tuner.switch_linears(model, module).left
    assert torch.equal(model(case.inputs[0][:LISTED]).view(torch.int16), wanted)


@pytest.mark.parametrize("tokens", [2, LISTED])
def test_python_refuses_what_no_plan_with_those_bits_can_read(module, cases, emulator, tokens):
    rt, (weight, *_), k = Runtime(module), cases[0].products[0], cases[0].p.k
    misaligned = torch.zeros(tokens * k + 1).bfloat16()[1:].view(tokens, k)
    emulator.blas.launched.clear()
    for x in (misaligned, torch.zeros(tokens, 2 * k).bfloat16()[:, :k]):
        with pytest.raises(NotTunedError, match="no plan that keeps its bits"):
            rt.linear("linear0", x, weight)
    assert not emulator.blas.launched


@pytest.mark.filterwarnings("ignore:a switched layer was run untuned")
def test_a_switched_layer_never_goes_to_pytorch(module, cases):
    case, model = cases[0], torch.nn.Linear(1024, 24, bias=False).bfloat16()
    model.weight.data = case.products[0][0]
    tuner.switch_linears(model, module)
    x, wanted = case.inputs[0][:20], case.call(Runtime(module), 0, 20)
    with torch.no_grad():
        for own in (x, x[:LISTED], torch.cat([x, x], 1)[:, :1024]):
            assert torch.equal(model(own).view(torch.int16), wanted[: len(own)])
    with pytest.raises(NotTunedError, match="needs a gradient"):
        model(x)
    with pytest.raises(InputError, match="cannot keep `batch_invariant`"), tuner.use_tables(module):
        pass


@pytest.fixture
def usual(write_config, tmp_path, import_file):
    generate(write_config("- {name: up, in_features: 8, out_features: 8, tokens: 4}"), tmp_path)
    return import_file(tmp_path / "model.py")


def test_tables_with_and_without_the_key_are_not_mixed(module, usual):
    with pytest.raises(InputError, match="need the same `batch_invariant`"):
        tuner.switch_linears(torch.nn.Linear(8, 8), module, usual)


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_table_without_the_key_steps_aside(module, usual, monkeypatch, variable):
    x, weight = torch.ones(4, 8).half(), torch.ones(8, 8).half()
    monkeypatch.setenv(variable, "0")
    assert Runtime(usual).match().complete
    monkeypatch.setenv(variable, "1")
    with pytest.warns(UserWarning, match=f"{variable} is set, so a table without"):
        rt = Runtime(usual)
    assert rt.linear("up", x, weight).eq(8).all() and not rt.last_call()
    assert Runtime(module).match().complete


def test_in_cpp_too(usual, tmp_path, standin_cuda):
    program = build_driver(tmp_path, standin_cuda, with_kernels=False)
    for variable in VARIABLES:
        assert "steps aside" not in cpp.run(program, **{variable: 0})
        ((_, *outcome, why, _),) = cpp.outcomes(cpp.run(program, **{variable: 1}))
        assert outcome == ["ok", "right"] and f"{variable} is set" in why
