"""One worker process, and plans that take it down."""

from functools import partial

import pytest

from tests.standins.library import FAST, FIRST, Library
from tests.standins.workers import Fleet
from tuner.core.errors import NoGpuError, TunerError
from tuner.core.plans.plan import DEFAULT, Lt, Solution
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.tuning.job import Job
from tuner.workers.blame import Blame, CrashError
from tuner.workers.process import ProcessWorker

PROBLEM = Problem.of(24, 5, 16, "T")
SECOND = Lt(algo=66, tile=18, cluster=2)


@pytest.fixture
def run(request):
    def sweep(subject=PROBLEM, **keywords):
        worker = ProcessWorker("device 0", partial(Fleet(**keywords), 0))
        request.addfinalizer(worker.close)
        worker.start()
        return worker.run(
            Job((subject, Conditions(workspace_bytes=4096)), "", Effort.NORMAL)
        ).result

    return sweep


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        ("faults", "the GPU faulted: illegal address"),
        ("hangs", "it hung"),
        ("aborts", "its worker died of Aborted"),
        ("exits", "its worker died with status 7"),
        ("is killed", "its worker died of Killed"),
        ("raises", "ZeroDivisionError"),
    ],
)
def test_the_plan_is_rejected_and_the_next_best_wins(run, monkeypatch, mishap, reason):
    if mishap == "hangs":
        monkeypatch.setattr("tuner.workers.journal.PATIENCE_S", 2)
    result = run(mishaps={FAST: mishap})
    assert result.winner.plan == SECOND and [x.plan for x in result.rejects] == [FAST]
    assert reason in result.rejects[0].reason and "after a crash" in result.warnings[0].text


def test_a_plan_that_faults_in_its_check(run):
    result = run(library=Library(faults={FIRST: "crashes"}))
    assert result.winner.plan == FAST and [x.plan for x in result.rejects] == [FIRST]


@pytest.mark.parametrize(("culprit", "winner"), [(FAST, SECOND), (FIRST, FAST)])
def test_of_plans_that_crash_together_only_the_culprit_is_rejected(run, culprit, winner):
    result = run(mishaps={culprit: "faults"}, only_in_races=True)
    assert result.winner.plan == winner and [x.plan for x in result.rejects] == [culprit]
    assert len(result.warnings) == 1


def test_if_such_a_crash_never_comes_back_none_of_them_may_win():
    blame, plans = Blame(), [FAST, SECOND, FIRST]
    blame.learn(CrashError("it hung"), [DEFAULT, *plans])
    held_out = []
    while not blame.banned:
        held_out.append([*blame.left_out])
        assert not blame.accepts_a_finished_sweep()
    assert held_out == [[FIRST], []] and blame.accepts_a_finished_sweep()
    assert blame.banned == dict.fromkeys(plans, "it hung, among 3 plans that ran together")


def test_a_range_goes_on_too(run):
    result = run(TokenRange(PROBLEM, 2), mishaps={FAST: "faults"})
    assert {x.winner.plan for x in result.intervals} == {SECOND} and result.rejects[0].plan == FAST


def test_a_family_that_keeps_crashing_is_given_up(run):
    bad = {Lt(algo=21, tile=15, cluster=2, option=i): 1.0 for i in range(40)}
    library = Library(Library().times | bad, [FIRST, *bad])
    result = run(library=library, mishaps=dict.fromkeys(bad, "faults"))
    assert result.winner.plan == FAST and "other plans of its kind" in result.rejects[-1].reason


@pytest.mark.parametrize(("count", "survives"), [(6, True), (40, False)])
def test_a_whole_library_is_given_up_later_than_a_family(run, count, survives):
    bad, good = [Solution(algo=i) for i in range(count)], Solution(algo=99)
    library = Library(Library().times | dict.fromkeys([*bad, good], 1.0), [*bad, good])
    result = run(library=library, mishaps=dict.fromkeys(bad, "faults"))
    assert result.winner.plan == (good if survives else FAST)


def test_a_default_that_faults_is_an_error(run):
    with pytest.raises(TunerError, match="the default cannot run it: the GPU faulted"):
        run(mishaps={DEFAULT: "faults"})


def test_a_card_that_does_not_open(run):
    with pytest.raises(NoGpuError, match="fallen off the bus"):
        run(cards=(None,))
