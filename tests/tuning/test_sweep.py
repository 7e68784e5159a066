from dataclasses import replace
from itertools import count

import pytest

from tests.standins.library import FAST, FIRST, RECORDED, SPLIT, Library, recorded
from tests.standins.results import make_result
from tuner.core.dtypes import DType
from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.tuning.race import RACES
from tuner.tuning.sweep import sweep
from tuner.tuning.verify import verify

PROBLEM = Problem.of(24, 5, 700, "T", dtype=DType.BF16)
SECOND = Lt(algo=66, tile=18, cluster=2)


@pytest.fixture
def run(use_backend):
    def run(library, problem=PROBLEM, noise=0.0, **keywords):
        backend = use_backend(library, noise)
        result = sweep(problem, backend, Conditions(workspace_bytes=4096), **keywords)
        assert not backend.device.buffers
        return result

    return run


def with_times(changes, **keywords):
    return Library(Library().times | changes, **keywords)


def test_a_recorded_sweep_replayed_with_noise(run):
    problem, library = recorded(RECORDED[-1])
    result = run(library, problem, noise=0.005, effort=Effort.QUICK)
    assert library.times[result.winner.plan] <= 1.02 * min(library.times.values())
    assert result.winner.microseconds == pytest.approx(library.times[result.winner.plan], 0.01)
    assert result.speedup == pytest.approx(1.14, abs=0.02)
    assert result.winner.kernels and len(result.runners_up) >= 2 and not result.warnings


def test_the_default_stays_when_others_differ_by_noise(run):
    library = Library(dict.fromkeys(Library().times, 10.0))
    result = run(library, noise=0.03)
    assert (result.winner.plan, result.speedup) == (DEFAULT, 1)


@pytest.mark.parametrize(
    "fault", ["refuses", "does nothing", "skips the last row", "ignores alpha"]
)
def test_a_fast_wrong_plan_is_rejected_with_a_reason(run, fault):
    library = Library(faults={FAST: fault})
    result = run(library)
    assert result.winner.plan == SECOND
    assert [reject.plan for reject in result.rejects] == [FAST] and result.rejects[0].reason


def test_a_wrong_default_gives_way_to_a_slower_right_plan(run):
    wrong = dict.fromkeys([DEFAULT, FIRST, FAST, SECOND], "drops the tail of K")
    result = run(Library(faults=wrong))
    assert (result.winner.plan, result.default_is_wrong) == (SPLIT, True)
    assert result.speedup < 1 and result.classic_id == -1
    assert [
        "default is wrong" in result.warnings[0].text,
        "heuristic" in result.warnings[1].text,
    ] == [1, 1]


def test_no_right_plan_is_an_error(run):
    with pytest.raises(TunerError, match="no plan is right"):
        run(Library(faults=dict.fromkeys(Library().times, "does nothing")))


def test_a_stored_winner_stays_unless_it_is_beaten_or_wrong(run):
    assert (
        run(with_times({SECOND: 8.05}), stored=make_result(PROBLEM, SECOND)).winner.plan == SECOND
    )
    assert run(with_times({SECOND: 8.2}), stored=make_result(PROBLEM, SECOND)).winner.plan == FAST
    assert (
        run(Library(faults={FAST: "does nothing"}), stored=make_result(PROBLEM, FAST)).winner.plan
        == SECOND
    )


def test_classic_ids_compete_where_they_launch_different_kernels(run):
    assert run(Library()).classic_id == 99
    result = run(with_times({Classic(algo=104): 7.0, Classic(algo=110): 12.0}))
    assert (result.winner.plan, result.classic_id) == (Classic(algo=104), 104)


def test_a_budget_cuts_the_search_short_but_not_the_check(run, monkeypatch):
    problem, library = recorded(RECORDED[-1])
    library.faults[library.suggestions[0]] = "does nothing"
    ticks = count(step=0.1)
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    result = run(library, problem, budget=2)
    assert result.plans_tried <= 12 and result.rejects[0].plan == library.suggestions[0]


@pytest.mark.parametrize(
    ("library", "status"),
    [
        (Library(), "ok"),
        (with_times({FAST: 10.2}), "ok"),
        (with_times({FAST: 10.4}), "slower"),
        (with_times({FAST: 15}, faults={DEFAULT: "sums in 16 bits"}), "ok"),
        (Library(faults={FAST: "skips the last row"}), "wrong"),
    ],
)
def test_verify_on_a_library_that_has_changed(run, use_backend, library, status):
    assert verify(run(Library()), use_backend(library)).status == status


def test_verify_times_each_peer_at_its_best(run, use_backend):
    library = with_times({SPLIT: 9.5, Classic(algo=101): 9.0, Classic(algo=999): 9.8})
    times = {"winner": 8, "default": 10, "classic": 9, "autotune": 9.8, "heuristics": 9.5}
    times |= {"library": 8, "reading": 2}
    assert verify(run(Library()), use_backend(library)).microseconds == times


def test_a_residual_is_timed_in_place_too(run, use_backend):
    problem, slow = replace(PROBLEM, residual=True, accumulate=True), {FAST: "is slow in place"}
    assert run(Library(faults=slow), problem).winner.plan == SECOND
    verdict = verify(run(Library(), problem), use_backend(Library(faults=slow)))
    assert verdict.status == "slower" and verdict.microseconds["winner_in_place"] == 24


def test_retuning_drops_a_stored_plan_that_is_slow_in_place(run):
    problem = replace(PROBLEM, residual=True, accumulate=True)
    assert (stored := run(Library(), problem)).winner.plan == FAST
    slow = Library(faults={FAST: "is slow in place"})
    assert run(slow, problem, stored=stored).winner.plan == SECOND


@pytest.mark.parametrize("places", [RACES[Effort.NORMAL].finalists, RACES[Effort.NORMAL].entrants])
def test_plans_that_are_slow_in_place_do_not_crowd_out_the_rest(run, places):
    problem = replace(PROBLEM, residual=True, accumulate=True)
    leaders = {replace(FAST, tile=15, option=x): 7 + x / 100 for x in range(places)}
    library = with_times(leaders, faults=dict.fromkeys(leaders, "is slow in place"))
    assert run(library).winner.plan in leaders
    assert run(library, problem).winner.plan == FAST
