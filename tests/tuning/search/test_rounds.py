import pytest

from tuner.core.plans.plan import DEFAULT, Lt
from tuner.tuning.search.rounds import beats, settle, standings

NEW, OLD = Lt(algo=1), Lt(algo=2)


@pytest.mark.parametrize(
    ("new", "default", "expected"),
    [
        ([9.8] * 8, [10] * 8, True),
        ([9.95] * 8, [10] * 8, False),  # under 1%
        ([9, 9, 9, 9, 9, 11, 11, 11], [10] * 8, False),  # inside the spread
        ([9.8, 11.8] * 4, [10, 12] * 4, True),  # drift that both share is not noise
    ],
)
def test_beyond_noise(new, default, expected):
    assert beats({NEW: new, DEFAULT: default}, NEW, DEFAULT) == expected


def test_ties_break_alike_in_any_order():
    rounds = {OLD: [1, 1], NEW: [1, 1], DEFAULT: [1, 1]}
    assert standings(rounds) == standings(dict(reversed(rounds.items()))) == [DEFAULT, NEW, OLD]


@pytest.mark.parametrize(
    ("new", "old", "stored", "default_is_right", "winner"),
    [
        (9, 9.05, OLD, True, OLD),
        (9, 9.5, OLD, True, NEW),
        (9.95, 11, OLD, True, DEFAULT),
        (9.95, 10.05, OLD, True, OLD),
        (9.95, 11, None, True, DEFAULT),
        (12, 13, None, False, NEW),
    ],
)
def test_who_keeps_the_title(new, old, stored, default_is_right, winner):
    rounds = {NEW: [new] * 5, OLD: [old] * 5, DEFAULT: [10] * 5}
    assert settle(rounds, NEW, DEFAULT if default_is_right else None, stored) == winner
