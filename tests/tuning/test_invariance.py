"""The order of a layer's sums, the check that plans keep it, and tuning under it."""

import json
from dataclasses import replace

import pytest

from tests.kernels.by_warps import IN_FP8, KINDS
from tests.standins.emulator import emulated
from tests.standins.gpu import make_backend
from tests.standins.library import SPLIT, request_for
from tuner import backends
from tuner.config import read_layer
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import MAX_SIZE
from tuner.core.results.lending import may_serve
from tuner.core.target import Conditions
from tuner.kernels import bands
from tuner.kernels.cards import ANY_CARD, HOPPER
from tuner.kernels.invariant import linear, pairs, rounded
from tuner.kernels.invariant.order import Order, order_of
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.results.store import Store
from tuner.tuning.families import BREADTH, FamilyBreadth, families_for
from tuner.tuning.measure.bench import open_bench, open_benches

pytestmark = pytest.mark.usefixtures("with_bands")
CONDITIONS = Conditions(workspace_bytes=1 << 20, cache="warm", batch_invariant=True)
LAYER = {"in_features": 1024, "out_features": 16, "dtype": "bf16"}


@pytest.mark.parametrize(
    ("quantization", "k", "m", "on_hopper", "elsewhere"),
    [
        ("none", 8192, 1280, Order(), Order()),
        ("int4", 8192, 1536, Order(4), Order(2)),
        ("int4", 4096, 4096, Order(2, 2), Order(2)),
        ("nvfp4", 11008, 4096, Order(2), Order(2)),
        ("int4", 4096, 8192, Order(2), Order(2)),
        ("int4", 4096, 8200, Order(), Order()),
        ("mxfp4", 2880, 2880, Order(), Order()),
        ("fp8_block", 8192, 1536, Order(4, 1, True), Order(2)),
        ("fp8_block", 2048, 2048, Order(2, 1, True), Order(2)),
        ("fp8_channel", 4096, 4096, Order(1, 1, True), Order(2)),
        ("int8_channel", 4096, 4096, Order(1, 1, True), Order(1, 1, True)),
    ],
)
def test_the_orders_are_those_that_stored_results_have(quantization, k, m, on_hopper, elsewhere):
    layer = read_layer(LAYER | {"in_features": k, "out_features": m, "quantization": quantization})
    for p in map(layer.problem, (1, 5000)):
        assert order_of(p, HOPPER) == on_hopper
        assert {order_of(p, x) for x in (80, 86, 89, 100, 120)} == {elsewhere}


@pytest.mark.parametrize("kind", [*KINDS, IN_FP8[1]], ids=lambda x: "-".join(map(str, x.values())))
def test_bands_reach_every_count(kind):
    for k, m in ((8192, 1280), (2048, 2048), (11008, 4096), (384, 40000), (128, 8)):
        p = read_layer(LAYER | {"in_features": k, "out_features": m} | kind).problem(1)
        for architecture in (HOPPER, ANY_CARD):
            found = bands.bands_of(p, 32 << 20, architecture, True)
            assert found and found[-1].counts.last == MAX_SIZE, (p, architecture)


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


@pytest.mark.parametrize("quantization", ["none", "int4"])
def test_the_check_catches_a_right_plan_that_splits_k_otherwise(emulator, quantization):
    p = read_layer(LAYER | {"quantization": quantization}).problem(9)
    request, own = replace(request_for(p), conditions=CONDITIONS), order_of(p, HOPPER)
    kept, other = (linear.built(request, linear.ranked(request, x)[-1], x) for x in (own, Order(4)))
    with open_bench(emulator, p, CONDITIONS) as bench:
        assert bench.check.full(DEFAULT) is bench.check.full(kept) is None
        assert bench.check_values.full(other) is None
        assert "other bits than that has alone" in bench.check.full(other)
        assert "splits k" in bench.check.full(SPLIT)


@pytest.fixture
def config(write_config):
    def write(**keys):
        layer = LAYER | {"name": "up", "tokens": "1..4"} | keys
        top = {"batch_invariant": True, "cache": "warm", "workspace": 1 << 20}
        return write_config(json.dumps(top | {"layers": [layer]}))

    return write


def test_it_is_tuned_apart_and_verified(
    emulator, use_backend, monkeypatch, command, config, tmp_path
):
    use_backend()
    monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    for effort in BREADTH:
        monkeypatch.setitem(BREADTH, effort, FamilyBreadth(shortlist=1, reserves=0, neighbours=0))
    done = command("tune", path := config(), "--effort", "quick")
    assert done.code == 0 and "is a plan of ours" in done.err, done.err
    (result,) = Store(tmp_path / "generated").load(emulator.target).values()
    assert result.conditions.batch_invariant
    assert DEFAULT not in {x.winner.plan for x in result.outcomes}  # A band that wins is stored.
    assert {x.peer.runs for x in result.outcomes} == {"cuBLAS on bf16 weights"}
    assert command("verify", path).code == 0
    path.write_text(path.read_text().replace("true", "false"))
    assert command("render", path).code != 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dtype": "fp32"}, "takes 16-bit or quantised weights"),
        ({"in_features": 1023}, "multiples of 16 bytes"),
        ({"passes": "all"}, "is for forward passes"),
    ],
)
def test_a_layer_that_cannot_be_invariant_is_refused(command, config, keys, words):
    done = command("shapes", config(**keys))
    assert done.code == 2 and words in done.err


@pytest.mark.parametrize("word", ["tune", "render"])
def test_the_library_alone_is_refused(command, config, word):
    done = command(word, config(), "--library-only")
    assert done.code == 2 and "drop --library-only" in done.err


@pytest.mark.parametrize("keys", [{}, {"quantization": "mxfp4", "total_experts": 32}])
def test_unsorted_pairs_have_the_bits_of_sorted_tiles(emulator, keys):
    sizes = {"experts": 8, "top_k": 2, "hidden_size": 128, "intermediate_size": 64}
    p = read_layer(sizes | {"dtype": "bf16", "epilogue": "bias_swiglu"} | keys).problem(3)
    request = replace(request_for(p, ragged=True), conditions=CONDITIONS)
    plan = pairs.plan(request, pairs.variants(request)[0])
    with open_benches(emulator, p, CONDITIONS) as benches:
        for tokens in (3, 1):
            with benches(replace(p, n=tokens)) as bench:
                assert bench.check.full(plan) is None


BYTE_EXPERTS = {"experts": 2, "top_k": 2, "hidden_size": 128, "intermediate_size": 128}


@pytest.mark.parametrize("architecture", [HOPPER, 89])
@pytest.mark.parametrize("may_round", [True, False])
@pytest.mark.parametrize("quantization", ["fp8_block", "int8_channel"])
def test_experts_round_at_every_count_or_at_none(quantization, may_round, architecture):
    layer = read_layer(BYTE_EXPERTS | {"quantization": quantization, "quantize_inputs": may_round})
    for p in map(layer.problem, (1, 7, 500)):
        request = replace(request_for(p, architecture), conditions=CONDITIONS)
        families = families_for(p, architecture, is_invariant=True)
        plans = [x.build(request, shapes) for x in families for shapes in x.variants(request)[:3]]
        band = bands.band_plan(p, CONDITIONS.workspace_bytes, architecture, is_invariant=True)
        assert plans
        assert {rounds_x(p, x) for x in (band, *plans)} == {may_round and architecture == HOPPER}


def test_the_narrowest_tiles_of_bytes_have_the_bits_of_the_band(emulator):
    p = read_layer(BYTE_EXPERTS | {"dtype": "bf16", "quantization": "fp8_block"}).problem(2)
    request = replace(request_for(p, ragged=True), conditions=CONDITIONS)
    shapes = min(rounded.FAMILY.variants(request), key=lambda x: x.down.rows)
    with open_bench(emulator, p, CONDITIONS) as bench:
        assert shapes.down.rows == 64 and bench.check.full(rounded.plan(request, shapes)) is None


@pytest.mark.parametrize("is_invariant", [True, False])
def test_experts_that_do_not_round_lend_nothing_to_those_that_must(is_invariant):
    rounding = read_layer(BYTE_EXPERTS | {"quantization": "fp8_block"}).problem(4)
    conditions = replace(CONDITIONS, batch_invariant=is_invariant)
    stored = replace(rounding, quantize_inputs=False), conditions
    assert may_serve(stored, (rounding, conditions)) is not is_invariant
