from dataclasses import replace

from tests.standins.library import FAST, FIRST
from tests.standins.results import make_result
from tuner.core.problem import Problem
from tuner.core.results.coverage import parts_of
from tuner.core.results.result import Effort, Interval, RangeResult
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.review.changes import changes


def range_of(*spans):
    def interval(first, last, plan):
        single = make_result(Problem.of(8, last, 8), plan, summary=f"tile {plan.tile}")
        return Interval(
            first=first, last=last, winner=single.winner, default=single.default, rates=None
        )

    return RangeResult(
        range=TokenRange(Problem.of(8, spans[-1][1], 8), spans[0][0]),
        conditions=Conditions(),
        effort=Effort.NORMAL,
        plans_tried=1,
        intervals=tuple(interval(*span) for span in spans),
    )


def found(old, new):
    sides = ({x.key: x for x in each} for each in (old, new))
    return [(x.kind, str(x.subject.counts)) for x in changes(*sides)]


def test_ranges_are_compared_count_by_count():
    old, new = range_of((1, 8, FAST), (9, 32, FIRST)), range_of((5, 16, FAST), (17, 64, FIRST))
    assert found([old], [new]) == [("gone", "1..4"), ("winner", "9..16"), ("new", "33..64")]


def test_cutting_a_range_into_parts_changes_nothing():
    whole = range_of((1, 8, FAST), (9, 32, FIRST))
    parts = [part for x in whole.intervals for part in parts_of(replace(whole, plans_tried=2), [x])]
    assert found([whole], parts) == []


def test_a_result_with_more_room_is_compared_with_the_one_that_it_displaces():
    old, roomy = range_of((1, 8, FAST), (9, 32, FIRST)), Conditions(workspace_bytes=64 << 20)
    new = replace(range_of((1, 64, FAST)), conditions=roomy)
    assert found([old], [old, new]) == [("new", "1..8"), ("winner", "9..32"), ("new", "33..64")]

    old = make_result(Problem.of(8, 8, 8), FAST)
    slow = replace(old.winner, microseconds=2 * old.winner.microseconds)
    new = replace(old, conditions=roomy, winner=slow)
    (change,) = changes({old.key: old}, {old.key: old, new.key: new})
    assert change.kind == "slower" and change.words.endswith("with another workspace")
