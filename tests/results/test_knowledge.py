"""What was once known survives any merge, prune or retune."""

import random
import shutil

import pytest

from tests.standins.gpu import TARGET
from tests.standins.library import MEDIUM, NARROW, WIDE, TiledLibrary
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT, Lt
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import Result
from tuner.core.tokens import Counts
from tuner.results.store import Store
from tuner.tuning.measure.referee import Referee

CONFIG = "{workspace: 4KiB, layers: [{name: up, in_features: 32, out_features: 16, tokens: %s}]}"
QUICK = "--effort", "quick"
BRIEF = "--budget", 1e-6
SAFE = Lt(algo=66, tile=32, cluster=2)


def library(*wrong, default_at=()):
    """The default is WIDE under another name, and can be wrong at some counts by itself."""

    class Faulty(TiledLibrary):
        def resolve(self, plan, problem):
            is_wrong = not isinstance(plan, Lt) and problem.n in default_at
            return Lt(algo=1, tile=64) if is_wrong else super().resolve(plan, problem)

        def accepts(self, plan):
            return super().accepts(plan) and plan.algo != 1

    times = {NARROW: 10.0, MEDIUM: 13.0, SAFE: 19.0, WIDE: 20.0, Lt(algo=1, tile=64): 20.0}
    faults = dict.fromkeys([*wrong, Lt(algo=1, tile=64)], "skips the last row")
    tiles = {width: (64, width) for width in (8, 24, 32, 64)}
    return Faulty(times=times, faults=faults, tiles=tiles, lucky=())


@pytest.fixture
def team(command, write_config, use_backend, tmp_path, import_file):
    class Team:
        def config(self, tokens, name="model"):
            return write_config(CONFIG % tokens, f"{name}.yaml")

        def run(self, *words, code=0):
            done = command(*words)
            assert done.code == code, done.err
            return done

        def tune(self, tokens, out, *flags, card=None, code=0):
            use_backend(card or library())
            return self.run("tune", self.config(tokens), "--out", out, *QUICK, *flags, code=code)

        def table(self, tokens, out):
            self.run("render", self.config(tokens), "--out", out, "--allow-untuned")
            return import_file(tmp_path / out / "model.py")

        def tiles(self, tokens, out):
            """Returns the tile that runs at each count, with 0 for the default."""
            rows = [row for table in self.table(tokens, out).tables for row in table.rows]
            return {n: x.plan.tile for x in rows for n in range(x.first_tokens, x.last_tokens + 1)}

        def copy(self, source, to):
            shutil.copytree(tmp_path / source, tmp_path / to)

    return Team()


@pytest.mark.parametrize("tokens", ["4", "1..16"])
@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_plan_that_either_side_found_wrong_never_wins(team, tokens, order):
    team.tune(tokens, "old")
    assert team.tiles(tokens, "old")[4] == NARROW.tile
    team.copy("old", "new")
    assert "withdrawn" in team.tune(tokens, "new", "--retune", card=library(NARROW)).err
    team.run("merge", order[0], "--out", order[1])
    assert {*team.tiles(tokens, order[1]).values()} == {MEDIUM.tile}


def test_it_stays_barred_though_it_passes_later_or_its_result_is_pruned(team):
    team.tune("4", "old")
    team.tune("4", "new", card=library(NARROW))
    team.tune("4", "new", "--retune")
    assert team.tiles("4", "new") == {4: MEDIUM.tile}
    assert (
        "tile 8: on fp16 TN 16x4x32" in team.run("explain", "model.yaml", "up", "--out", "new").out
    )
    team.run("prune", "--forget", "model", "--out", "new")
    team.run("merge", "old", "--out", "new")
    assert team.tiles("4", "new") == {}


def test_a_retune_that_finds_no_right_plan_withdraws_the_stored_one(team):
    team.tune("4", "out")
    team.tune("4", "out", "--retune", card=library(NARROW, MEDIUM, SAFE, WIDE), code=1)
    table = team.table("4", "out")
    assert not table.tables and [(x.m, x.k) for x in table.suspects] == [(16, 32)]


def test_what_verify_finds_wrong_is_withdrawn(team, use_backend):
    team.tune("4", "out")
    use_backend(library(NARROW))
    assert "withdrawn" in team.run("verify", "model.yaml", "--out", "out", code=1).err
    team.tune("4", "out")
    assert team.tiles("4", "out") == {4: MEDIUM.tile}


def test_a_plan_that_only_would_not_run_is_tried_again(team):
    card = library()
    card.faults[NARROW] = "refuses"
    team.tune("4", "out", card=card)
    team.tune("4", "out", "--retune")
    assert team.tiles("4", "out") == {4: NARROW.tile}


def test_a_plan_that_is_wrong_in_one_part_loses_the_others_in_the_same_run(team):
    card = library()
    card.faults[MEDIUM] = lambda p: "skips the last row" if p.n > 64 else None
    assert "measured again" in team.tune("1..72", "out", card=card).err
    tiles = team.tiles("1..72", "out")
    assert [*tiles] == [*range(1, 73)] and MEDIUM.tile not in tiles.values()


def test_a_wrong_default_outlives_a_retune_that_does_not_see_it(team):
    team.tune("49..64", "old")
    assert team.tiles("49..64", "old")[60] == 0
    team.tune("60", "new", card=library(default_at={60}))
    team.run("merge", "new", "--out", "old")
    assert 60 not in team.tiles("49..64", "old") and team.table("49..64", "old").suspects
    team.tune("49..64", "old", "--retune")
    tiles = team.tiles("49..64", "old")
    assert tiles[60] != 0 and tiles[49] == 0


@pytest.mark.parametrize("brief", ["1..70", "1..64", "3..100", "12"])
def test_a_complete_search_beats_one_that_was_cut_short(team, brief):
    team.tune("1..70", "out")
    good = team.tiles("1..70", "out")
    team.tune(brief, "other", *BRIEF)
    team.run("merge", "other", "--out", "out")
    team.run("prune", team.config("1..70"), "--out", "out")
    assert team.tiles("1..70", "out") == good and len({*good.values()}) > 2
    assert team.tiles("12", "out") == {12: good[12]}


def complete_counts(tmp_path, out, config):
    """Returns the plan at each count that a complete search serves."""
    model, coverage = load_config(config), Coverage(Store(tmp_path / out).load(TARGET))
    (call,) = model.calls
    if isinstance(own := coverage.whole(call, model.conditions), Result):
        return {} if own.cut_short else {own.problem.n: own.winner.plan}
    parts = (x.result for x in coverage.portions(call.token_range, model.conditions))
    intervals = (x for part in parts if part and not part.cut_short for x in part.intervals)
    return {n: x.winner.plan for x in intervals for n in Counts(x.first, x.last).each}


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_no_rejected_plan_is_rendered_and_no_complete_result_is_lost(
    team, tmp_path, monkeypatch, seed
):
    rng, folders = random.Random(seed), ["a", "b", "c"]
    # What each folder has been told is kept here, apart from the product's own record.
    rejected, seen = {x: set() for x in folders}, set()

    def noting(referee, plan, reason, usual=Referee._reject):
        seen.add(plan if plan != DEFAULT else referee.bench.problem.n)
        usual(referee, plan, reason)

    monkeypatch.setattr(Referee, "_reject", noting)

    def complete(out, tokens="1..72"):
        return complete_counts(tmp_path, out, team.config(tokens, "looking"))

    for out, wrong in zip(folders, [(), (), (rng.choice([NARROW, MEDIUM]),)], strict=True):
        team.tune(rng.choice(["1..16", "1..72"]), out, card=library(*wrong))
        rejected[out] |= seen
    for _ in range(14):
        out, other = rng.sample(folders, 2)
        tokens = rng.choice(["1..72", "1..16", "9..40", "33..72", "4", "60"])
        wanted, step = [complete(out)], rng.choice(["merge", "merge", "prune", "tune", "tune"])
        if step == "merge":
            wanted.append(complete(other))
            team.run("merge", other, "--out", out)
            rejected[out] |= rejected[other]
        elif step == "prune":
            ends = [*map(int, tokens.split(".."))]
            used = range(ends[0], ends[-1] + 1) if len(ends) > 1 else ()
            wanted = [{n: plan for n, plan in wanted[0].items() if n in used}]
            team.run("prune", team.config(tokens), "--out", out)
        else:
            wrong = rng.choice([(), (), (NARROW,), (MEDIUM,)])
            card = library(*wrong, default_at=rng.choice([(), (), range(57, 65)]))
            seen.clear()
            team.tune(
                tokens, out, *rng.choice([(), ("--retune",)]), *rng.choice([(), BRIEF]), card=card
            )
            rejected[out] |= seen

        def is_rejected(n, plan, out=out):
            return (n if plan == DEFAULT else plan) in rejected[out]

        barred_tiles = {x.tile for x in rejected[out] if isinstance(x, Lt) and x.algo == 66}
        for shown in ("1..72", "4", "60"):
            tiles = team.tiles(shown, out)
            assert not barred_tiles & {*tiles.values()}
            assert not any(tile == 0 and n in rejected[out] for n, tile in tiles.items())
        # An interval stands or falls as a whole, so a wrong default takes its neighbours along.
        has_wrong_default = any(isinstance(x, int) for x in rejected[out])
        kept = (
            n
            for each in wanted
            for n, plan in each.items()
            if not is_rejected(n, plan) and not (plan == DEFAULT and has_wrong_default)
        )
        assert {*kept} <= complete(out).keys(), step
    assert any(rejected.values())
