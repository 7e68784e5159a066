"""Ranges, on a stand-in library whose times step up with the token count."""

import json
from itertools import count

import pytest

from tests.standins.library import FIRST, MEDIUM, NARROW, SPLIT, WIDE, Library, TiledLibrary
from tuner.core.dtypes import DType
from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, is_ours
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.tuning.measure.referee import Referee
from tuner.tuning.ranges import screen, sweep_range
from tuner.tuning.ranges.default import DefaultMap
from tuner.tuning.verify import verify_count

RANGE = TokenRange(Problem.of(16, 80, 32, "T"), first=1)
CONFIG = "{workspace: 4KiB, layers: [{name: up, in_features: 32, out_features: 16, tokens: 1..80}]}"


@pytest.fixture
def run(use_backend):
    def run(library, tokens=RANGE, noise=0.0, **keywords):
        backend = use_backend(library, noise)
        result = sweep_range(tokens, backend, Conditions(workspace_bytes=64 << 10), **keywords)
        assert not backend.device.buffers
        return result

    return run


def winners(result):
    return [(x.first, x.last, x.winner.plan) for x in result.intervals]


def test_each_count_gets_its_best_plan_in_few_intervals(run):
    assert winners(run(TiledLibrary())) == [
        (1, 8, NARROW),
        (9, 18, MEDIUM),
        (19, 20, DEFAULT),
        (21, 24, MEDIUM),
        (25, 64, DEFAULT),
        (65, 72, MEDIUM),
        (73, 80, DEFAULT),
    ]


@pytest.mark.parametrize("effort", [Effort.QUICK, Effort.NORMAL])
def test_under_noise_no_count_loses_and_every_step_has_evidence(run, effort):
    library = TiledLibrary(times={NARROW: 2.45, MEDIUM: 7.3, WIDE: 20.0}, lucky=(67, 141))
    tokens = TokenRange(Problem.of(16, 300, 32, "T"), first=50)
    result = run(library, tokens, noise=0.004, effort=effort)
    assert result.speedup > 1.1
    for interval in result.intervals:
        plan, timed = interval.winner.plan, {point.tokens for point in interval.evidence}
        if plan == DEFAULT:
            continue
        assert {interval.first, interval.last} <= timed
        for n in range(interval.first, interval.last + 1):
            p = tokens.at(n)
            assert library.time(plan, p) < library.time(library.resolve(DEFAULT, p), p)
            assert n in timed or n % plan.tile not in (0, 1)


@pytest.mark.parametrize(
    ("fault", "where"), [("skips the last row", 9), ("invalid", 11), ("refuses", 11)]
)
def test_a_plan_that_fails_at_one_count_loses_its_cell(run, fault, where):
    result = run(TiledLibrary(faults={MEDIUM: lambda p: fault if p.n == where else None}))
    assert result.interval_of(where).winner.plan == DEFAULT
    # One that is wrong, and not just refused, is trusted nowhere.
    assert (result.interval_of(17).winner.plan == MEDIUM) == (where != 9)
    assert [x.reason[:12] for x in result.rejects] == ["at 9 tokens,"] * (where == 9)


def test_where_calls_are_long_narrow_cells_keep_the_default(run, monkeypatch):
    """The default cuts 65..72 into four cells, and the last and the widest are raced."""
    library, tokens = TiledLibrary(), TokenRange(RANGE.problem, first=65)
    monkeypatch.setattr(DefaultMap, "changes", lambda _: [65, 66, 70])
    assert winners(run(library, tokens))[0] == (65, 72, MEDIUM)
    monkeypatch.setattr(screen, "RACED_US", 0)
    assert winners(run(library, tokens))[:2] == [(65, 66, DEFAULT), (67, 72, MEDIUM)]


def test_a_winner_meets_random_data_once_in_each_stretch(run, monkeypatch):
    checked, is_right = [], Referee.is_right

    def note(referee, plan):
        checked.append((plan, referee.bench.problem.n))
        return is_right(referee, plan)

    monkeypatch.setattr(Referee, "is_right", note)
    monkeypatch.setattr(DefaultMap, "changes", lambda _: [66, 70])
    assert winners(run(TiledLibrary(), TokenRange(RANGE.problem, first=65)))[0] == (65, 72, MEDIUM)
    assert [n for plan, n in checked if plan == MEDIUM and n <= 72] == [66]


def test_a_plan_that_wins_only_until_the_clock_drops_is_not_kept(use_backend):
    backend = use_backend(TiledLibrary())
    backend.device.throttled = {MEDIUM: 1.6}
    result = sweep_range(RANGE, backend, Conditions(workspace_bytes=4096))
    assert winners(result)[:2] == [(1, 8, NARROW), (9, 80, DEFAULT)]


def test_a_plan_that_is_slow_with_the_residual_in_place_is_not_kept(run):
    tokens = TokenRange(Problem.of(16, 24, 32, "T", residual=True), first=1)
    result = run(TiledLibrary(faults={NARROW: "is slow in place"}), tokens)
    assert winners(result)[0] == (1, 18, MEDIUM)


def test_where_the_default_is_wrong_a_right_plan_is_pinned_even_if_slower(run):
    wrong = {WIDE: lambda p: "drops the tail of K" if 32 < p.n <= 48 else None}
    result = run(TiledLibrary(faults=wrong))
    pinned = result.interval_of(40)
    assert (pinned.first, pinned.last, pinned.winner.plan) == (33, 48, MEDIUM)
    assert pinned.default_is_wrong and pinned.speedup < 1
    assert "wrong at 33..48 tokens" in result.warnings[0].text

    wrong = {
        plan: lambda p: "does nothing" if 48 < p.n <= 56 else None
        for plan in (NARROW, MEDIUM, WIDE)
    }
    with pytest.raises(TunerError, match=r"no plan is right at 49\.\.56 tokens"):
        run(TiledLibrary(faults=wrong))


def splits_badly(p):
    """As a library does that drops what is left of K after its even splits."""
    return "drops the tail of K" if p.k % 3 and p.k // 3 % 16 == 0 else None


def test_a_gradients_default_is_probed_at_every_count(run):
    times = {DEFAULT: 8.0, SPLIT: 7.0, FIRST: 10.0}
    library = Library(times, faults=dict.fromkeys([DEFAULT, SPLIT], splits_badly))
    tokens = TokenRange(Problem.of(16, 24, 64, "N", "T"), first=33, axis="k")
    result = run(library, tokens)
    assert winners(result) == [(33, 48, DEFAULT), (49, 56, FIRST), (57, 64, DEFAULT)]
    assert [x.default_is_wrong for x in result.intervals] == [False, True, False]


def test_a_gradients_winner_is_probed_at_every_count(run):
    wrong_inside = {SPLIT: lambda p: "drops the tail of K" if p.k == 52 else None}
    library = Library({DEFAULT: 10.0, SPLIT: 7.0, FIRST: 10.0}, faults=wrong_inside)
    tokens = TokenRange(Problem.of(16, 24, 64, "N", "T"), first=33, axis="k")
    assert winners(run(library, tokens)) == [(33, 64, DEFAULT)]


def test_a_default_that_only_random_data_shows_wrong_is_replaced_too(run):
    tokens = TokenRange(Problem.of(16, 64, 32, "T", dtype=DType.FP32), first=33)
    result = run(TiledLibrary(faults={WIDE: "rounds its inputs"}), tokens)
    assert all(x.default_is_wrong and x.winner.plan != DEFAULT for x in result.intervals)
    assert (
        "33..64" in result.warnings[0].text
        and "first heuristic is wrong" in result.warnings[1].text
    )


def test_verify_spares_a_plan_that_is_pinned_for_other_counts(run, use_backend):
    library = TiledLibrary(faults={WIDE: lambda p: "does nothing" if p.n == 40 else None})
    verdict = verify_count(run(library), 39, use_backend(library))
    assert verdict.status == "ok" and verdict.speedup("default") < 1


def test_verify_finds_a_plan_that_loses_only_under_load(run, use_backend):
    result, backend = run(TiledLibrary()), use_backend(TiledLibrary())
    backend.device.throttled = {MEDIUM: 2}
    assert verify_count(result, 12, backend).status == "slower"


def test_retuning_on_a_budget_loses_no_stored_plan(run):
    library = TiledLibrary(kernel_us=lambda x: 5 if x.n <= 16 else 50)
    first = run(library, effort=Effort.QUICK)
    again = run(library, effort=Effort.QUICK, stored=first, budget=1e-9)
    assert winners(again) == winners(first) and again.powers_of_two == first.powers_of_two


def test_one_kernel_serves_many_counts_and_the_library_stays_beneath_it(run):
    library = TiledLibrary(kernel_us=lambda x: 5 if x.n <= 16 else 50)
    result = run(library, effort=Effort.QUICK)
    ours = [x for x in result.intervals if is_ours(x.winner.plan)]
    assert [(x.last, x.library.plan) for x in ours[-2:]] == [(8, NARROW), (16, MEDIUM)]
    assert [point.tokens for x in ours for point in x.evidence] == [*range(1, 17)]
    assert ours[-1].evidence[0] == (9, 4.0, 1.538)
    assert winners(result.without_ours())[:2] == [(1, 8, NARROW), (9, 18, MEDIUM)]
    assert not run(library, effort=Effort.QUICK, library_only=True).intervals[0].library


def test_pieces_serve_intervals(run):
    tokens = TokenRange(Problem.of(301, 100, 16, "T"), first=70)
    result = run(TiledLibrary(kernel_us=lambda x: 1), tokens, effort=Effort.QUICK)
    assert all(x.winner.plan.family == "pieces" for x in result.intervals)


def test_retuning_keeps_what_is_not_beaten(run):
    library = TiledLibrary(times={NARROW: 6.5, MEDIUM: 13.0, WIDE: 20.0})  # a tie from 9 to 16
    first = run(library, noise=0.003)
    for noise in (0.002, 0.004):
        assert winners(run(library, noise=noise, stored=first)) == winners(first)
    slower = TiledLibrary(times={NARROW: 30.0, MEDIUM: 13.0, WIDE: 20.0})
    assert winners(run(slower, stored=first))[0] == (1, 18, MEDIUM)


def test_a_budget_leaves_the_default_wherever_there_is_no_evidence(run, monkeypatch):
    ticks = count(step=0.01)
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    result = run(TiledLibrary(), budget=1)
    assert result.cut_short
    assert all(x.evidence or x.winner.plan == DEFAULT for x in result.intervals)


def test_tune_and_verify(command, write_config, use_backend, tmp_path):
    use_backend(TiledLibrary())
    config = write_config(CONFIG)
    first = command("tune", config)
    assert first.code == 0 and "up @9..18" in first.out and "in 7 intervals" in first.out
    header = (tmp_path / "generated/model.hpp").read_text()
    assert "up.problem(20), {Kind::library_default}" in header  # the heuristic differs there
    assert "up.problem(64), {Kind::heuristic}" in header
    path = min(tmp_path.glob("generated/results/*/*.json"))
    stored = path.read_text()
    assert "measured 0 problems" in command("tune", config).err
    assert command("tune", config, "--retune").code == 0 and path.read_text() == stored

    report = json.loads(command("verify", config, "--json", "--samples", 40, "--seed", 3).out)
    assert sum(x["draws"] for x in report["problems"]) == 40 and report["seed"] == 3
    times = {x["tokens"]: x["microseconds"] for x in report["problems"]}
    assert times[1] == {"winner": 10, "library": 10, "default": 20, "rounded_up": 10}
    assert report["speedup"]["default"] > 1.3 and report["speedup"]["rounded_up"] > 1

    use_backend(TiledLibrary(times={NARROW: 21.0, MEDIUM: 13.0, WIDE: 20.0}))
    changed = command("verify", config, "--samples", 40, "--seed", 3)
    assert changed.code == 1 and "up @1: algo 66, tile 8 is slower" in changed.err

    path.write_text(stored.replace('"tokens": "9..', '"tokens": "10..'))
    assert "do not cover 1..64" in command("render", config).err


def test_what_the_card_cannot_do_is_refused_while_the_rest_finish(
    command, write_config, use_backend
):
    use_backend(TiledLibrary())
    done = command(
        "tune",
        write_config("""
        in_features: 32
        out_features: 16
        dtype: fp8_e4m3
        layers:
          - {name: flipped, tokens: 1..4, weight_layout: in_out}
          - {name: coarse, tokens: 2, dtype: fp8_e5m2}
          - {name: fine, tokens: 2}
        """),
    )
    assert done.code == 1 and "measured 1 problem" in done.err and "fine @2" in done.out
    assert "FP8 needs transa T" in done.err and "weight_dtype: fp8_e4m3" in done.err
