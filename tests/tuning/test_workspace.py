"""A config that names no workspace: its sizes, what `tune` measures, and what is lent to it."""

import json
from dataclasses import replace

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tests.standins.library import request_for
from tests.standins.results import beaten, make_result, results_for
from tuner.cli.common.configs import select
from tuner.cli.common.outcomes import print_outcomes
from tuner.config import load_config, read_layer
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import UNFINISHED
from tuner.core.tokens import as_range
from tuner.kernels.defaults import default_plan
from tuner.kernels.experts import tiles
from tuner.kernels.linear import scale_modes, widened
from tuner.kernels.workspace import Fitted
from tuner.render.defaults import defaults_of
from tuner.render.tables import build_tables
from tuner.results.store import Store
from tuner.tuning.agenda import Agenda, TuneOptions
from tuner.tuning.families import families_for

MIB = 1 << 20
MOE = {"name": "moe", "experts": 128, "top_k": 8, "hidden_size": 2048, "intermediate_size": 768}
PLAIN = {"name": "plain", "in_features": 4096, "out_features": 28672}
GATED = PLAIN | {"name": "gated", "epilogue": "swiglu"}
DOWN = {"name": "down", "in_features": 14336, "out_features": 4096, "quantization": "fp8_block"}
SHAPES = tiles.Shapes(16, tiles.DEFAULT_SHAPE, tiles.DEFAULT_SHAPE)


@pytest.fixture
def config(tmp_path):
    def write(tokens, *layers, name="model", **top):
        content = {"dtype": "bf16", "tokens": tokens, "layers": layers} | top
        (path := tmp_path / f"{name}.yaml").write_text(json.dumps(content))
        return load_config(path)

    return write


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "generated")


def jobs_for(store, *models, budget=None):
    agenda = Agenda(store.read(TARGET), TuneOptions(None, budget, False, False), 90)
    return agenda.jobs(models, select(models, []))


def measured(store, *models, **options):
    """Each search's label, with its workspace in MiB."""
    jobs = jobs_for(store, *models, **options)
    return {x.label.split(":")[0]: x.key[1].workspace_bytes // MIB for x in jobs if x.searches}


def tune(store, model, whole=False):
    """Stores a result for each job, or as a release did for each call. Experts get real plans."""
    calls = [(x.subject, model.conditions) for x in model.calls]
    for subject, conditions in calls if whole else [x.key for x in jobs_for(store, model)]:

        def result_of(call, conditions=conditions):
            result = make_result(call.problem)
            if call.problem.experts:
                request = replace(request_for(call.problem), conditions=conditions)
                result = beaten(call.problem, tiles.plan(request, SHAPES))
            return replace(result, conditions=conditions)

        tokens = as_range(subject)
        call = replace(model.calls[0], tokens=tokens.counts, problem=tokens.problem)
        alone = replace(model, layers=(replace(model.layers[0], calls=(call,)),))
        (result,) = results_for(alone, result_of).values()
        turns = {x.name: "0" * 8 for x in families_for(subject, 90)}
        store.save(TARGET, replace(result, families=turns))


def sizes_of_rows(store, model):
    (table,) = build_tables(model, store.load_all(), allow_untuned=False)
    return {(x.layer, x.last_tokens): x.workspace_bytes // MIB for x in table.rows}


@pytest.mark.parametrize(
    ("layer", "tokens", "size"),
    [
        (PLAIN, 100_000, 32),
        (PLAIN | {"quantization": "int4"}, 100_000, 32),
        *((MOE, n, size) for n, size in ((736, 32), (737, 64), (4096, 256), (10**6, 1024))),
        *((GATED, n, size) for n, size in ((512, 32), (513, 64), (8192, 512))),
        *((DOWN, n, size) for n, size in ((1024, 32), (2048, 64))),
        (GATED | {"quantization": "int4"}, 8192, 64),
        # These could not run at all in 32 MiB, nor the last within the limit.
        (DOWN | {"in_features": 131200, "quantization": "int4"}, 1, 64),
        (MOE | {"hidden_size": 1 << 22}, 1, 2048),
    ],
)
def test_the_table_has_the_least_size_that_its_largest_count_needs(config, layer, tokens, size):
    assert (
        config([1, tokens], layer, PLAIN | {"name": "x"}).conditions.workspace_bytes == size << 20
    )


@pytest.mark.parametrize(
    "layer",
    [
        MOE,
        GATED,
        DOWN,
        DOWN | {"dtype": "fp8_e4m3"},
        DOWN | {"residual": True},
        GATED | {"quantization": "fp8_channel"},
        GATED | {"quantization": "int4"},
    ],
)
def test_no_plan_or_default_has_a_second_share(layer):
    kind = read_layer({"dtype": "bf16"} | layer)
    *edges, _ = Fitted().sizes(kind.problem(1))
    for tokens in (x + more for x in (700, 4096, *edges[:5]) for more in (0, 4)):
        conditions = Fitted().at(p := kind.problem(tokens))
        request = replace(request_for(p), conditions=conditions)
        plans = [default_plan(p, conditions.workspace_bytes)]
        if p.experts:
            plans.append(tiles.plan(request, SHAPES))
        elif p.is_quantised:
            kin = (x for x in (widened.FAMILY, scale_modes.FAMILY) if x.applies(p, 90))
            plans += [x.build(request, variant) for x in kin for variant in x.variants(request)]
        for plan in plans:
            assert not 0 < plan.sharing.tokens < tokens, (p, plan.summary)
            assert plan.scratch_bytes <= conditions.workspace_bytes


def test_render_says_what_is_beyond_the_limit(config, command):
    def said(tokens, **top):
        return command("render", config(tokens, MOE, PLAIN, **top).path, "--allow-untuned").err

    assert "beyond 23728 tokens, moe runs in shares" in said([1, 30_000])
    assert "shares" not in said(23_728) + said(30_000, workspace="1GiB")
    advice = "`workspace: 3GiB` holds all 60000, but every problem is tuned anew"
    assert advice in said([60_000, 30_000])
    assert "No `workspace` holds all 2000000" in said(2_000_000)


def test_render_says_how_large_the_workspace_has_grown(config, command):
    def said(tokens, **top):
        return command("render", config(tokens, PLAIN, GATED, **top).path, "--allow-untuned").err

    assert said("1..8192").count("a workspace of 512MiB, for gated at 8192 tokens") == 1
    assert "workspace of" not in said(512) + said(8192, workspace="512MiB")


def test_the_error_names_results_of_another_workspace(config, store, command):
    def error(tokens, **top):
        done = command("render", config(tokens, GATED, **top).path)
        assert done.code == 1
        return done.err

    tune(store, config([16, "500..600"], GATED))
    for top in ({}, {"targets": [TARGET.name]}):
        said = error([16, "500..600"], workspace="2GiB", **top)
        assert "name it as `workspace`" in said
        assert "tuned with 32MiB, 64MiB, and this config has 2GiB" in said and "resolve" not in said
    assert "tuned with 64MiB, and this config has 32MiB" in error("500..600", workspace="32MiB")
    for said in (error(17, workspace="2GiB"), error("500..700")):
        assert "`workspace`" not in said and "resolve" in said


def test_lent_rows_that_run_in_shares_are_named(config, store, command):
    # One has too few tokens for a second share, and one has a default for its winner.
    few, packed = GATED | {"name": "few", "tokens": 512}, DOWN | {"tokens": 2048}
    layers = GATED | {"tokens": "500..520"}, MOE | {"tokens": 800}, few, packed, PLAIN
    tune(store, named := config(520, *layers, workspace="32MiB"), whole=True)
    assert "shares" not in command("render", named.path).err
    model = config(520, *layers)
    done = command("render", model.path)
    assert done.code == 0 and done.err.count("rows of gated, moe still run in shares") == 1

    def explained(tokens):
        return command("explain", model.path, "gated", "--tokens", tokens).err

    assert "rows of gated still run in shares" in explained(513) and "shares" not in explained(512)
    tune(store, model)
    assert "shares" not in command("render", model.path).err + explained(513)


def test_explain_says_that_a_winner_runs_in_shares(config, store, command):
    tune(store, model := config([512, 520], GATED, workspace="32MiB"))
    few, many = (command("explain", model.path, "gated", "--tokens", n).out for n in (512, 520))
    assert "takes 520 tokens in shares" in many and "shares" not in few


@pytest.mark.parametrize("tokens", [520, "513..520"])
def test_a_plan_with_more_room_is_not_called_kept(config, store, capsys, tokens):
    tune(store, config(tokens, GATED, workspace="32MiB"))
    model, before = config(tokens, GATED), Coverage(store.load(TARGET))
    tune(store, model)
    chosen = select([model], [])
    print_outcomes(chosen, before, Coverage(store.load(TARGET)).served(chosen))
    assert "more room" in (printed := capsys.readouterr().out) and "kept" not in printed


@pytest.mark.parametrize(
    ("layer", "ends", "kernels"),
    [
        (MOE, [736, 1024, 2048, 4096, 8192, 20_000], 24),
        (GATED | {"quantization": "fp8_block"}, [384, 20_000], 8),
        (GATED | {"quantization": "int4"}, [2048, 20_000], 8),
    ],
)
def test_a_few_defaults_run_every_listed_count_in_one_share(config, layer, ends, kernels):
    model = config(["1..8192", 20_000], layer)
    defaults = defaults_of(model, [])
    assert [min(x.problem.n, 20_000) for x in defaults] == ends
    assert len({y for x in defaults for y in kernels_of(x.steps)}) <= kernels
    assert all(x.steps.sharing.tokens >= n for x, n in zip(defaults, ends, strict=True))
    assert max(x.workspace_bytes for x in defaults) == model.conditions.workspace_bytes


@pytest.mark.parametrize("top", [{}, {"workspace": "32MiB"}, {"workspace": "1GiB"}])
@pytest.mark.parametrize(
    "layer", [MOE, DOWN, DOWN | {"dtype": "fp8_e4m3"}, GATED | {"quantization": "int4"}]
)
def test_python_makes_the_defaults_that_cpp_is_given(config, layer, top):
    for x in defaults_of(config([1, 700, 3000, 100_000], layer, **top), []):
        assert x.problem.n <= x.steps.sharing.tokens
        assert default_plan(x.problem, x.workspace_bytes) == x.steps


@pytest.mark.parametrize("layer", [DOWN, GATED | {"quantization": "fp8_block"}])
def test_a_default_that_won_runs_as_it_was_checked(config, store, layer):
    model = config([512, 2048, 8192], layer)
    for call in model.calls:
        store.save(TARGET, make_result(call.problem, DEFAULT, model.conditions.at(call.problem)))
    (table,) = build_tables(model, store.load_all(), allow_untuned=False)
    defaults = defaults_of(model, [table])
    for row in table.rows:
        fitting = (x for x in defaults if x.problem.n >= row.problem.n)
        runs = min(fitting, key=lambda x: x.problem.n)
        assert runs.workspace_bytes == row.workspace_bytes
        assert runs.steps == default_plan(row.problem, row.workspace_bytes)


def test_a_named_workspace_is_every_key_and_borrows_no_other(config, store):
    tune(store, config([16, 4096], MOE))
    named = config([16, 4096], MOE, workspace="48MiB")
    assert measured(store, named) == {"moe @16": 48, "moe @4096": 48}


def test_a_new_layer_or_count_leaves_the_others_as_they_are(config, store, command):
    tune(store, config([16, 1024], GATED, PLAIN))
    larger = config([16, 1024, 4096], GATED, PLAIN, MOE)
    new = {"gated @4096": 256, "plain @4096": 32, "moe @16": 32, "moe @1024": 64, "moe @4096": 256}
    assert measured(store, larger) == new
    assert "every result is in use" in command("prune", larger.path).err


def test_a_range_is_cut_where_its_size_changes(config, store):
    tune(store, config("500..600", MOE))
    wider = config("500..1100", MOE)
    assert measured(store, wider) == {
        "moe @601..736": 32,
        "moe @737..1024": 64,
        "moe @1025..1100": 64,
    }
    assert measured(store, wider, budget=10) == {"moe @601..736": 32, "moe @737..1100": 64}
    tune(store, wider)
    assert not measured(store, wider)
    assert {(n > 736, size) for (_, n), size in sizes_of_rows(store, wider).items()} == {
        (False, 32),
        (True, 64),
    }
    narrower = config("500..700", MOE)
    assert narrower.conditions.workspace_bytes == 32 * MIB and not measured(store, narrower)


def test_tables_of_two_sizes_share_their_jobs(config, store):
    small = config([16, "20..30"], PLAIN, name="a")
    large = config([16, "20..30"], PLAIN, MOE | {"tokens": 4096}, name="b")
    assert len(jobs_for(store, small, large)) == 3


def test_released_results_serve_until_more_room_has_been_tried(config, store, command):
    tokens = [16, "500..800", 2048]
    tune(store, config(tokens, MOE, GATED, PLAIN, workspace="32MiB"), whole=True)
    model, before = config(tokens, MOE, GATED, PLAIN), store.load(TARGET)
    done = command("render", model.path)
    assert done.code == 0 and "take the default" not in done.err and "warning" not in done.err
    assert {*sizes_of_rows(store, model).values()} == {32}
    assert command("prune", model.path).code == 0 and store.load(TARGET) == before

    gains = {"moe @737..800": 64, "moe @2048": 128, "gated @513..800": 64, "gated @2048": 128}
    assert measured(store, model) == gains
    # A search that a budget cuts short, or that has only the library, must not pass for whole.
    searches = (x for x in jobs_for(store, model) if x.searches)
    assert {y for x in searches for y in x.stored.families.values()} == {UNFINISHED}

    tune(store, model)
    rows = sizes_of_rows(store, model)
    assert not measured(store, model) and "pruned 2 results" in command("prune", model.path).err
    assert sizes_of_rows(store, model) == rows
    assert [rows["gated", n] for n in (16, 512, 800, 2048)] == [32, 32, 64, 128]


def test_results_outlive_the_key_if_the_table_holds_them(config, store, command):
    tune(store, config([16, 4096], MOE, PLAIN, workspace="256MiB"))
    model = config([16, 4096], MOE, PLAIN)
    assert not measured(store, model) and {*sizes_of_rows(store, model).values()} == {256}
    assert "every result is in use" in command("prune", model.path).err
    # In a smaller table, only a plan of ours is known to fit.
    assert measured(store, config(16, MOE, PLAIN)) == {"plain @16": 32}
    assert sizes_of_rows(store, config(16, MOE)) == {("moe", 16): 32}


def test_a_plan_that_does_not_fit_or_had_less_than_any_table_is_not_lent(config, store):
    tune(store, config("700..1024", MOE, workspace="256MiB"))
    tune(store, config(16, PLAIN, workspace="4MiB"))
    model = config("700..720", MOE, PLAIN | {"tokens": 16})
    assert measured(store, model) == {"moe @700..720": 32, "plain @16": 32}


def test_the_experts_suite_is_tuned():
    model = load_config(cpp.ROOT / "benchmarks/configs/experts_suite.yaml")
    stored = Store(cpp.ROOT / "benchmarks/generated").load_all()
    (table,) = build_tables(model, stored, allow_untuned=False)
    assert model.conditions.is_fitted and DEFAULT not in {x.outcome.winner.plan for x in table.rows}
