import math
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.standins.library import MEDIUM, NARROW
from tuner.core.plans.plan import DEFAULT, Lt
from tuner.core.plans.space import Algorithm
from tuner.core.results.result import Effort
from tuner.core.tokens import Counts
from tuner.tuning.search.cells import anchors, stretches, witnesses
from tuner.tuning.search.intervals import INTERVAL_PRICE, cheapest
from tuner.tuning.search.retile import retiled
from tuner.tuning.verify import draw

COUNT = st.integers(1, 70000)


@given(COUNT, COUNT, st.lists(COUNT), st.sampled_from(Effort))
def test_cells_cover_a_range_once_and_end_where_asked(a, b, ends, effort):
    counts = Counts(*sorted((a, b)))
    found = [cell for stretch in stretches(counts, effort) for cell in stretch.cut_after(ends)]
    assert (found[0].first, found[-1].last) == counts and all(x.each for x in found)
    assert all(x.last + 1 == y.first for x, y in pairwise(found))
    assert {end for end in ends if end in counts.each} <= {x.last for x in found}
    searched = anchors(counts, effort)
    assert searched == sorted(set(searched)) and searched[0] >= counts.first
    assert {1 << i for i in range(17) if 1 << i in counts.each} | {counts.last} <= set(searched)


def test_witnesses_stand_on_both_sides_of_each_step():
    assert witnesses(Counts(193, 320).each, 104) == [193, 208, 209, 312, 313, 320]
    assert witnesses(Counts(7, 7).each, 8) == [7]


PLANS = DEFAULT, NARROW, MEDIUM


@given(
    st.lists(
        st.dictionaries(st.sampled_from(PLANS), st.floats(0.98, 1.02), min_size=1),
        min_size=1,
        max_size=5,
    )
)
def test_the_cheapest_choice_is_the_best_of_all(times):
    grid = [Counts(100 + 10 * i, 109 + 10 * i) for i in range(len(times))]

    def cost(plans):
        each = zip(grid, times, plans, strict=True)
        speed = sum(math.log2((x.last + 1) / x.first) * math.log(t[p]) for x, t, p in each)
        return speed + INTERVAL_PRICE * sum(x != y for x, y in pairwise(plans))

    assert cost(cheapest(grid, times)) == pytest.approx(min(map(cost, product(*times))))


def test_retiling_keeps_the_number_of_columns():
    tiles = {1: (64, 96), 2: (64, 104), 3: (64, 112), 4: (128, 104), 5: None}
    algorithm = Algorithm(
        algo=66,
        tiles=tiles,
        stages=(0,),
        options=2,
        inner_shapes=(0,),
        clusters={},
        splits_k=False,
        swizzles=False,
    )
    plan = Lt(algo=66, tile=1, option=1, cluster=3)
    assert {(x.tile, x.option, x.cluster) for x in retiled(plan, algorithm, 192, 200)} == {
        (2, 1, 3),
        (2, 0, 3),
    }
    assert not [*retiled(plan, algorithm, 192, 225)]


def test_draws_are_log_uniform_and_reach_both_ends():
    drawn = draw(Counts(1, 1023), 10000, seed=0)
    assert sum(drawn.values()) == 10000 and min(drawn) == 1 and 1000 < max(drawn) <= 1023
    assert sum(times for n, times in drawn.items() if n < 32) == pytest.approx(5000, abs=200)
    assert set(draw(Counts(7, 8), 100, seed=0)) == {7, 8}
