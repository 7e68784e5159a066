"""Batch invariance on the card: at every count, in each format, from Python and from C++."""

import json
import random
import shutil
from dataclasses import replace

import pytest

from tests import cpp

cpp.need_extra("torch")

from benchmarks.older_cards import posing_as  # noqa: E402
from tests.kernels import invariant  # noqa: E402
from tests.kernels.by_warps import IN_FP8, KINDS  # noqa: E402
from tests.standins.library import request_for  # noqa: E402
from tuner import Runtime  # noqa: E402
from tuner.config import load_config, read_layer  # noqa: E402
from tuner.core.plans.plan import DEFAULT, kernels_of  # noqa: E402
from tuner.core.target import Conditions  # noqa: E402
from tuner.kernels.cards import HOPPER  # noqa: E402
from tuner.kernels.invariant import linear  # noqa: E402
from tuner.kernels.invariant.order import order_of  # noqa: E402
from tuner.tuning.measure.bench import open_benches  # noqa: E402

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("with_bands")]
MOST = 8192
COUNTS = [*range(1, 513), *random.Random(0).sample(range(513, MOST), 24), MOST]
LISTED = [3, "17..40", 200, "300..330", 500]
SIZES = (4096, 1296), (2048, 2112), (1024, 4608)  # Each has another order of sums.
IN_BYTES = "fp8_block", "fp8_channel", "int8_channel"
CONDITIONS = Conditions(cache="warm", batch_invariant=True)


def words(kind):
    return "-".join(map(str, kind.values()))


@pytest.fixture(autouse=True)
def on_hopper(backend):
    if backend.compiler.architecture != HOPPER:
        pytest.skip("only Hopper can run every card's kernels")


def assert_same_bits(backend, folder, import_file):
    with Runtime(import_file(folder / "model.py")) as rt:
        assert rt.match().complete
        for layer in (layers := load_config(folder / "model.yaml").layers):
            case = invariant.Case(layer, MOST, "cuda")
            case.save(folder, alone := case.alone(rt))
            assert not case.counts_with_other_bits(rt, alone, COUNTS), layer
    cuda, kernels = cpp.toolkit(int(backend.target.version.split(".")[0])), folder / "kernels.o"
    target = "-gencode=arch=compute_90a,code=sm_90a"
    cpp.nvcc(target, "-c", folder / "model_kernels.cu", "-o", kernels)
    program = invariant.build_program(folder, cuda.compile_flags, cuda.link_flags, kernels)
    path = backend.blas.path.parent
    lines = cpp.outcomes(cpp.run(program, folder, "0", *map(str, COUNTS), LD_LIBRARY_PATH=path))
    assert len(lines) == len(layers) * len(COUNTS) and not [x for x in lines if x[2] != "same"]


@pytest.mark.parametrize("kind", [*KINDS, IN_FP8[0] | {"quantize_inputs": False}], ids=words)
def test_a_linear_layer_keeps_its_bits(backend, tmp_path, import_file, kind):
    layers = invariant.linear_layers(SIZES, [kind])
    invariant.generate_invariant(tmp_path, backend.target, layers, LISTED)
    assert_same_bits(backend, tmp_path, import_file)


@pytest.mark.parametrize(
    ("kind", "rounds"),
    [*((x, False) for x in invariant.OF_EXPERTS), *((x, True) for x in IN_BYTES)],
)
def test_experts_keep_theirs(backend, tmp_path, import_file, kind, rounds):
    (layer,) = invariant.experts_layers(1152, 896, 24, [kind])
    layer |= {"quantize_inputs": rounds} if kind in IN_BYTES else {}
    invariant.generate_invariant(tmp_path, backend.target, [layer], LISTED)
    assert_same_bits(backend, tmp_path, import_file)
    plan = "with x rounded" if rounds else "unsorted pairs"
    assert plan in (tmp_path / "model.py").read_text()
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    for tool in ("memcheck", "racecheck"):
        checked = sanitizer, "--tool", tool, "--error-exitcode", "1", tmp_path / "invariant"
        cpp.run(*checked, tmp_path, "0", "3", LD_LIBRARY_PATH=backend.blas.path.parent)


def test_so_does_what_tuning_picks(backend, command, tmp_path, import_file):
    """Here the library's plans take part."""
    layers = [*invariant.linear_layers([(2048, 3072), (1024, 512)], KINDS[:1])]
    layers += invariant.experts_layers(512, 256, 8, ["int4", "fp8_block"])
    config = {"batch_invariant": True, "tokens": [4, "480..512", 2048], "layers": layers}
    (tmp_path / "model.yaml").write_text(json.dumps(config))
    for arguments in (("tune", "--effort", "quick"), ("verify", "--samples", 2)):
        done = command(*arguments, "model.yaml", "--out", ".")
        assert done.code == 0 or "slower" in done.out, done.err
        assert "wrong" not in done.out
    assert_same_bits(backend, tmp_path, import_file)


@pytest.mark.parametrize("architecture", [HOPPER, 86])
@pytest.mark.parametrize("kind", [*KINDS, IN_FP8[1]], ids=words)
def test_the_check_passes_the_order_and_catches_another(backend, architecture, kind):
    if architecture != HOPPER and kind is IN_FP8[1]:
        pytest.skip("this card has no FP8")
    own = backend if architecture == HOPPER else posing_as(backend, architecture)
    keys = {"in_features": 4096, "out_features": 2112, "dtype": "bf16", "residual": True}
    p = read_layer(keys | {"epilogue": "bias"} | kind).problem(333)
    order, request = order_of(p, architecture), request_for(p, architecture, ragged=True)
    another = order._replace(outer=1 if order.parts > 1 else 2, inner=1)
    kept, other = (
        [linear.built(request, shape, x) for shape in linear.ranked(request, x)[:count]]
        for x, count in ((order, 3), (another, 1))
    )
    own.compiler.start(x for plan in (*kept, *other) for x in kernels_of(plan))
    with open_benches(own, p, CONDITIONS) as benches:
        for tokens in (333, 70, 9):
            with benches(replace(p, n=tokens)) as bench:
                assert [bench.check.full(x) for x in (DEFAULT, *kept)] == [None] * 4
                assert bench.check_values.full(other[0]) is None
                # Sums of integers are exact in any order.
                if not (order.rounds_x and p.a_dtype == "int8"):
                    assert "other bits than that has alone" in bench.check.full(other[0])
