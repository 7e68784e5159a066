"""FP8 experts that round their inputs: the key, their check, and the results that they borrow."""

import json
from dataclasses import replace

import pytest

from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import TARGET, make_backend
from tests.standins.library import request_for
from tests.standins.results import beaten, results_for
from tuner.config import load_config, read_layer
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Fault
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.kernels.experts import rounded, tiles
from tuner.kernels.experts.products import Shapes
from tuner.results import subjects
from tuner.results.store import Store
from tuner.review.changes import changes
from tuner.tuning.agenda import Agenda, TuneOptions
from tuner.tuning.families import families_for
from tuner.tuning.measure.bench import open_bench

KEYS = {"experts": 3, "top_k": 2, "hidden_size": 144, "intermediate_size": 256}
KEYS |= {"dtype": "bf16", "quantization": "fp8_block"}
SMALL = Conditions(workspace_bytes=256 << 10, cache="warm")
WIDENING = Shapes(16, tiles.DEFAULT_SHAPE, tiles.DEFAULT_SHAPE)


def has_a_turn(tokens, architecture=90, **keys):
    return rounded.FAMILY in families_for(read_layer(KEYS | keys).problem(tokens), architecture)


def test_they_are_tried_unless_the_key_forbids_it_or_they_cannot_gain():
    assert has_a_turn(12) and has_a_turn(4096, quantization="fp8_channel")
    assert not has_a_turn(4096, quantize_inputs=False)
    assert not has_a_turn(11) and not has_a_turn(12, 89)
    assert not has_a_turn(12, intermediate_size=144) and not has_a_turn(12, quantization="none")
    assert has_a_turn(12, intermediate_size=144, quantization="fp8_channel")
    assert not has_a_turn(12, intermediate_size=136, quantization="fp8_channel")


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


@pytest.mark.parametrize(
    ("step", "old", "new"),
    [
        (2, "rows[first / copiers];", "rows[first / copiers] ^ 1;"),  # another token's scale
        (2, "largest_among<4>", "largest_among<2>"),
        (2, "= largest / Tokens::most;", "= largest / 440;"),
        (3, "[token + i % 2 * 8]", "[(token + i % 2 * 8) ^ 1]"),
        (3, "first_token = first + skipped", "first_token = skipped"),
    ],
)
def test_the_check_finds_a_fault(backend, step, old, new):
    p = read_layer(KEYS).problem(12)
    request = replace(request_for(p), conditions=SMALL)
    plan = rounded.plan(request, rounded.variants(request)[0])
    steps = [mutated(x, old, new) if i == step else x for i, x in enumerate(plan.steps)]
    with open_bench(backend, p, SMALL) as bench:
        assert bench.check.exact(plan) is None
        assert "wrong on the exact probe" in bench.check.exact(replace(plan, steps=tuple(steps)))


@pytest.fixture
def config(tmp_path):
    """It may round x, and its folder has only results for layers that may not."""

    def write(**keys):
        layers = [KEYS | keys | {"name": "moe", "tokens": [2, 40, "60..70"]}]
        (path := tmp_path / "model.yaml").write_text(json.dumps({"layers": layers}))
        return path

    def result_of(call):
        return beaten(call.problem, tiles.plan(request_for(call.problem), WIDENING))

    for result in results_for(load_config(write(quantize_inputs=False)), result_of).values():
        turns = {x.name: "0" * 8 for x in families_for(result.key[0], 90)}
        Store(tmp_path).save(TARGET, replace(result, families=turns))
    return write()


def test_results_that_do_not_round_are_rendered_and_kept(config, command, tmp_path, import_file):
    before = Store(tmp_path).load(TARGET)
    command("prune", config, "--out", tmp_path)
    command("render", config, "--out", tmp_path)
    rows = import_file(tmp_path / "model.py").tables[0].rows
    assert len(rows) == 4 and all(x.steps and x.problem.quantize_inputs for x in rows)
    assert Store(tmp_path).load(TARGET) == before


def test_tune_measures_again_only_where_rounding_may_gain(config, tmp_path):
    model, options = load_config(config), TuneOptions(None, None, False, False)
    chosen = {(x.subject, model.conditions): [x] for x in model.calls}
    jobs = Agenda(Store(tmp_path).read(TARGET), options, 90).jobs([model], chosen)
    assert [x.label.split(":")[0] for x in jobs] == ["moe @60..64", "moe @65..70", "moe @40"]


def test_the_words_of_a_released_result_still_mean_that_it_does_not_round():
    problem, _ = subjects.read("fp8_block*bf16 TN 512x40x144 swiglu top 2 of 3", {})
    assert problem == read_layer(KEYS | {"quantize_inputs": False}).problem(40)


def rounding(model, **changed):
    """Results of their own for the calls that can round."""

    def result_of(call):
        request = request_for(call.problem)
        return beaten(call.problem, rounded.plan(request, rounded.variants(request)[0]))

    layers = [replace(x, calls=tuple(y for y in x.calls if y.problem.n > 2)) for x in model.layers]
    found = results_for(replace(model, layers=tuple(layers)), result_of)
    turns = {x.name: "0" * 8 for x in (tiles.FAMILY, rounded.FAMILY)}
    fields = {"effort": Effort.QUICK, "families": turns} | changed
    return {key: replace(result, **fields) for key, result in found.items()}


@pytest.mark.parametrize(
    ("changed", "family"),
    [
        ({}, "rounded_experts"),
        ({"cut_short": True}, "expert_tiles"),
        ({"families": {}}, "expert_tiles"),
    ],
)
def test_only_a_whole_search_of_its_own_takes_over(config, command, tmp_path, changed, family):
    model, store = load_config(config), Store(tmp_path)
    store.save(TARGET, *rounding(model, **changed).values())
    assert "pruned 2 results" in command("prune", config, "--out", tmp_path).err
    found = [Coverage(store.load(TARGET)).whole(x, model.conditions) for x in model.calls[1:]]
    assert {y.winner.plan.family for x in found for y in x.outcomes} == {family}


def test_a_range_of_its_own_takes_over_a_borrowed_count(config, tmp_path):
    single = load_config(config)
    config.write_text(json.dumps({"layers": [KEYS | {"tokens": "30..50"}]}))
    results = Store(tmp_path).load(TARGET) | rounding(load_config(config))
    (outcome,) = Coverage(results).whole(single.calls[1], single.conditions).outcomes
    assert outcome.winner.plan.family == "rounded_experts"


def test_a_diff_compares_with_what_was_borrowed(config, tmp_path):
    old = Store(tmp_path).load(TARGET)
    assert {x.kind for x in changes(old, old | rounding(load_config(config)))} == {"winner"}


def test_a_borrowed_plan_that_is_found_wrong_is_withdrawn(config, tmp_path):
    model, store = load_config(config), Store(tmp_path)
    call = model.calls[1]
    plan = Coverage(store.load(TARGET)).whole(call, model.conditions).winner.plan
    store.save(TARGET, faults=[Fault(call.problem, plan, "tiles", "it is wrong")])
    assert not Coverage(store.load(TARGET)).whole(call, model.conditions)
