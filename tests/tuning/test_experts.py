"""An experts layer from its config to a range's table, and the faults that its check must find."""

import json
from dataclasses import replace

import pytest

from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tuner import backends
from tuner.core.dtypes import DType
from tuner.core.model import Experts
from tuner.core.plans.plan import DEFAULT
from tuner.core.routing import Routing
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, TokenRange
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes, crossed
from tuner.kernels.experts.sorted_pairs import layout_of
from tuner.tuning.families import BREADTH, FamilyBreadth
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.routings import Routings
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.search.cells import witnesses
from tuner.tuning.sweep import sweep

SIZES = {"experts": 6, "top_k": 2, "hidden_size": 32, "intermediate_size": 72}
LAYER = Experts(dtype=DType.BF16, **SIZES)
SMALL = Conditions(workspace_bytes=64 << 10, cache="warm")
SHAPES = Shapes(16, tiles.DEFAULT_SHAPE, tiles.DEFAULT_SHAPE)


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


@pytest.fixture
def backend(emulator, use_backend, monkeypatch):
    """Each family has one variant. The default's launches are the slow ones, as none overlap."""
    use_backend()
    monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    monkeypatch.setattr(emulator.compiler, "microseconds", lambda x: 1 if x.overlap else 5)
    for effort in BREADTH:
        monkeypatch.setitem(BREADTH, effort, FamilyBreadth(shortlist=1, reserves=0, neighbours=0))
    return emulator


def tuned_range(command, tmp_path, **keys):
    """The times that `verify` finds."""
    config = tmp_path / "model.yaml"
    layer = SIZES | {"name": "moe", "tokens": "1..2", "dtype": "bf16"} | keys
    config.write_text(json.dumps({"workspace": 64 << 10, "cache": "warm", "layers": [layer]}))
    command("tune", config, "--effort", "quick", "--out", tmp_path)
    verdicts = json.loads(command("verify", config, "--out", tmp_path, "--json").out)["problems"]
    return verdicts[0]["microseconds"]


def test_a_range_is_tuned_stored_rendered_and_verified(backend, command, tmp_path):
    times = tuned_range(command, tmp_path)
    assert 'expert_layers["moe"].problem(2)' in (tmp_path / "model.py").read_text()
    assert (times["winner"], times["default"], times["winner_skewed"]) == (6, 20, 6)


def test_so_is_one_with_fewer_experts_than_a_token_chooses(backend, command, tmp_path):
    times = tuned_range(command, tmp_path, experts=2, total_experts=8, top_k=4)
    assert times["winner"] < times["default"]
    assert [*tmp_path.glob("results/*/*top-4-of-8-with-2-here*.json")]


@pytest.fixture
def slow_if_skewed(backend, monkeypatch):
    seen, ids = [], Routings.ids
    monkeypatch.setattr(Routings, "ids", lambda *x: seen.append(x[1]) or ids(*x))

    def microseconds(launch):
        return 5 if not launch.overlap else 50 if seen[-1] is Routing.SKEWED else 1

    monkeypatch.setattr(backend.compiler, "microseconds", microseconds)


def test_a_plan_that_loses_on_skewed_routing_does_not_win(backend, slow_if_skewed):
    assert sweep(LAYER.problem(2), backend, SMALL).winner.plan == DEFAULT


def test_nor_does_it_win_a_range(slow_if_skewed, command, tmp_path):
    assert tuned_range(command, tmp_path)["winner"] == 20


def test_a_plan_is_tried_on_both_sides_of_a_further_share():
    p = LAYER.problem(256)
    plan = tiles.plan(replace(request_for(p, 90), conditions=SMALL), SHAPES)
    width = RangeBench(TokenRange(p, 1, "n"), None, None).tile_width(plan)
    assert plan.sharing.tokens == 128 and witnesses(Counts(100, 256).each, width) == [
        100,
        128,
        129,
        256,
    ]


@pytest.mark.parametrize(
    ("step", "old", "new", "words"),
    [
        (0, "u32(id) < P::experts", "u32(id) < P::experts - 1", "outputs are wrong"),
        (2, "P::k - k;", "P::k - k - 8;", "outputs are wrong on the exact probe"),
        (3, "place < 0 ? 0 : weights[pair]", "place < 0 ? 0 : weights[pair] * 1.01f", "are wrong"),
        (
            3,
            "if (token >= tokens) return;",
            "if (token >= tokens) return void(y[i] = {});",
            "outside",
        ),
    ],
)
def test_the_check_finds_a_fault(backend, step, old, new, words):
    p = LAYER.problem(9)
    plan = tiles.plan(replace(request_for(p, 90), conditions=SMALL), SHAPES)
    steps = [*plan.steps]
    steps[step] = mutated(steps[step], old, new)
    with open_bench(backend, p, SMALL) as bench:
        assert bench.check.full(plan) is None
        assert words in bench.check.full(replace(plan, steps=tuple(steps)))


def test_the_check_finds_a_plan_that_holds_only_a_gpus_share(backend):
    p = replace(LAYER, experts=2, total_experts=16, top_k=4).problem(24)
    plan = tiles.plan(replace(request_for(p, 90), conditions=SMALL), SHAPES)
    sort, up, *rest = plan.steps
    # The share is 12 pairs, which two tiles would hold.
    few = replace(up, blocks=up.blocks // layout_of(p, SHAPES.width).most_tiles * 2)
    with open_bench(backend, p, SMALL) as bench:
        assert "outputs are wrong" in bench.check.exact(replace(plan, steps=(sort, few, *rest)))
        assert bench.check.full(plan) is None


def test_a_sort_in_several_blocks(backend):
    p, roomy = LAYER.problem(530), replace(SMALL, workspace_bytes=1 << 20)
    plan = tiles.plan(replace(request_for(p, 90), conditions=roomy), SHAPES)
    with open_bench(backend, p, roomy) as bench:
        assert plan.launches[0].blocks == 2 and bench.check.exact(plan) is None


def test_the_fastest_of_each_product_are_joined():
    times = {
        (8, "a", "x"): 10,
        (8, "b", "x"): 8,
        (8, "a", "y"): 11,
        (8, "a", "z"): 9,
        (4, "c", "x"): 12,
    }
    assert [*crossed({Shapes(*x): t for x, t in times.items()})] == [(8, "b", "z"), (4, "c", "x")]
