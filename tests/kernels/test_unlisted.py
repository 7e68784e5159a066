"""What a quantised layer runs at a count that was not tuned, from C++ and from Python."""

from dataclasses import replace

import pytest

from tests import cpp, matrix
from tests.kernels.test_quantised import ON_HOST
from tests.kernels.unlisted import LISTED, REACH, generate_unlisted
from tests.standins.emulator import build_driver, emulated
from tests.standins.gpu import make_backend
from tuner import NotTunedError, Runtime, backends
from tuner.kernels.linear.ring_shape import RingShape
from tuner.runtime.tables import load

pytestmark = pytest.mark.usefixtures("with_bands")
NEIGHBOUR, BAND = "a neighbouring count's plan", "the default's band"
OURS = {"pipeline", "finish", "fp8_inputs"}
# One in each band, and on both sides of the neighbour's first.
COUNTS = {3: BAND, REACH - 1: BAND, REACH: NEIGHBOUR, LISTED + 1: BAND, 131: BAND}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, with_bands):
    """The int4 layer's winner splits k through the workspace, and has two columns of blocks."""
    ring = RingShape(rows=64, width=32, blocks_k=2, depth=64, stages=1, tiles=1)
    generate_unlisted(folder := tmp_path_factory.mktemp("unlisted"), ring=ring)
    return folder


@pytest.fixture(scope="module")
def program(folder, standin_cuda):
    return build_driver(folder, standin_cuda)


@pytest.fixture(scope="module")
def drive(program):
    return lambda *flags, **environment: cpp.outcomes(cpp.run(program, *flags, **environment))


@pytest.fixture(scope="module")
def emulator(folder):
    return emulated(make_backend(), folder)


@pytest.fixture
def run(emulator, folder, import_file, monkeypatch):
    """Calls each layer, and returns the explanations and the stems of the kernels that ran."""
    module = import_file(folder / "model.py")

    def call(tokens, mode="prefer", offset=0, **target):
        backend = replace(emulator, target=replace(emulator.target, **target))
        monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
        rt, reasons = Runtime(module, mode=mode), []
        backend.blas.launched.clear()
        for row, p in matrix.rows_and_problems(module):
            own = replace(p, n=tokens)
            assert matrix.is_right(rt, module, row, own, *ON_HOST, offset=offset, stream=0)
            reasons.append(rt.last_call().reason)
        return reasons, {getattr(x, "stem", "library") for x, _ in backend.blas.launched}

    return call


@pytest.mark.parametrize(("tokens", "what"), COUNTS.items())
def test_python_takes_a_neighbour_or_a_band(run, tokens, what):
    reasons, stems = run(tokens)
    assert reasons == [f"no row has this problem; {what} ran"] * 2
    assert ("library" in stems) == (what == NEIGHBOUR) and not {"widen", "widen_groups"} & stems


@pytest.mark.parametrize(("tokens", "what"), COUNTS.items())
def test_cpp_does_the_same(drive, tokens, what):
    for layer, *outcome, why, ran in drive(f"tokens={tokens}"):
        assert outcome == ["ok", "right"] and why == f"no row has this problem; {what} runs"
        assert ran == "kernel" or (layer, what) == ("bytes", NEIGHBOUR)


@pytest.mark.parametrize("capability", [86, 90])
@pytest.mark.parametrize("tokens", [LISTED, 520])
def test_a_card_with_no_table_runs_the_bands(drive, capability, tokens):
    card = {"STANDIN_DEVICE": "Another GPU", "STANDIN_CAPABILITY": capability}
    for _, *outcome, why, ran in drive(f"tokens={tokens}", **card):
        assert (*outcome, ran) == ("ok", "right", "kernel") and why.endswith(f"{BAND} runs")


def test_each_card_has_bands_that_it_can_run(folder, import_file):
    tables = load(import_file(folder / "model.py"))
    others = [x for row in tables.bands for x in row.steps.launches]
    assert {x.kernel.built_for for x in others} == {"sm_80"}
    assert max(x.shared_bytes for x in others) <= 99 << 10
    assert any(x.kernel.specific for row in tables.hopper_bands for x in row.steps.launches)
    assert "// Architectures: sm_80 sm_90a\n" in (folder / "model_kernels.cu").read_text()


@pytest.mark.filterwarnings("ignore:no library plan is tuned")
def test_after_a_change_of_cublas_x_is_still_rounded_for_the_library(run, drive):
    for tokens in (LISTED, LISTED - 4):
        assert run(tokens, version="13.9.9")[1] == {*OURS, "library"}
        *_, (_, *outcome, _, ran) = drive(f"tokens={tokens}", STANDIN_VERSION=130909)
        assert outcome == ["ok", "right"] and ran != "kernel"


@pytest.mark.filterwarnings("ignore:no library plan is tuned")
def test_a_cublas_with_no_scale_modes_leaves_it_to_the_band(run, drive, emulator, monkeypatch):
    monkeypatch.setattr(emulator.blas.library, "has_scale_modes", False)
    assert run(LISTED, version="12.8.0")[1] == OURS
    assert {x[1:3] + x[4:] for x in drive(STANDIN_VERSION=120800)} == {("ok", "right", "kernel")}


def test_a_table_that_steps_aside_for_invariance_keeps_its_bands(run, drive, monkeypatch):
    """cuBLAS has nothing for these layers, and the general form would be no more invariant."""
    for _, *outcome, why, ran in drive(VLLM_BATCH_INVARIANT=1):
        assert (*outcome, ran) == ("ok", "right", "kernel") and why.endswith(f"{BAND} runs")
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    with pytest.warns(UserWarning, match="steps aside"):
        reasons, stems = run(LISTED)
    assert all(x.endswith(f"steps aside; {BAND} ran") for x in reasons) and stems <= OURS


def test_a_misaligned_call_is_told_why_it_is_slow(run, drive):
    reasons, stems = run(3, offset=1)
    assert all("misaligned" in x for x in reasons) and {"widen", "widen_groups"} <= stems
    assert all(x[2] == "right" and "misaligned" in x[3] for x in drive("tokens=3", "offset=1"))


def test_a_neighbour_is_still_a_miss(run, drive):
    with pytest.raises(NotTunedError):
        run(REACH, mode="require")
    assert all("nothing runs" in why for *_, why, _ in drive(f"tokens={REACH}", "require"))
    assert run(REACH, mode="off")[0] == [f"the mode is off; {BAND} ran"] * 2


def test_a_build_that_lacks_hoppers_bands_says_so(program):
    card = {"STANDIN_DEVICE": "Another GPU", "STANDIN_PTX": 80}
    match, *rest = cpp.run(program, "match", "tokens=50", **card).splitlines()
    assert "a count that is not tuned is slower: a kernel was not compiled" in match
    assert {x[1:3] + x[4:] for x in cpp.outcomes("\n".join(rest))} == {("ok", "right", "kernel")}
