"""The routings that experts are timed and checked on, and the averages that stand for them."""

from itertools import chain
from statistics import mean

import pytest

from tuner.core.routing import ELSEWHERE, Router, Routing, rows_of

WHOLE, EIGHTH, FEW = Router(128, 8, 128), Router(16, 8, 128), Router(4, 8, 32)


def calls(router, tokens, routing=Routing.BALANCED):
    """Returns the ids of this GPU's experts in each launch."""
    rows = rows_of(routing, router, 2048)
    ids = (chain(*rows[i : i + tokens]) for i in range(0, len(rows), tokens))
    return [[x for x in each if x != ELSEWHERE] for each in ids]


@pytest.mark.parametrize("router", [WHOLE, EIGHTH, FEW])
@pytest.mark.parametrize("tokens", [1, 4, 16, 64])
def test_the_averages_are_those_of_the_routing(router, tokens):
    each, error = calls(router, tokens), 0.03 if router == WHOLE else 0.1
    assert mean(map(len, each)) == pytest.approx(router.pairs(tokens), rel=error)
    assert mean(len({*x}) for x in each) == pytest.approx(router.touched(tokens), rel=error)
    assert mean(map(bool, each)) == pytest.approx(router.chance_of_work(tokens), rel=error)
    assert {*chain(*each)} == {*range(router.experts)}


@pytest.mark.parametrize("router", [EIGHTH, FEW, Router(32, 8, 256), Router(16, 4, 64)])
@pytest.mark.parametrize("launches", [4, 8, 16])
def test_a_few_launches_of_one_token_differ_and_have_the_share(router, launches):
    work = [len(x) for x in calls(router, 1)[:launches]]
    assert len({*work}) > 1 and mean(work) == pytest.approx(router.pairs(1), rel=0.15)


@pytest.mark.parametrize("router", [FEW, Router(2, 4, 128), Router(1, 1, 1 << 16)])
@pytest.mark.parametrize("routing", [Routing.BALANCED, Routing.SKEWED])
def test_the_first_launch_has_work_however_small_the_share(router, routing):
    assert max(rows_of(routing, router, 1)[0]) >= 0


def test_under_skew_this_gpu_has_the_busiest_expert():
    whole, own = ([*chain(*calls(x, 64, Routing.SKEWED))] for x in (WHOLE, EIGHTH))
    busiest = [max(map(ids.count, {*ids})) for ids in (whole, own)]
    assert busiest[1] == pytest.approx(busiest[0], rel=0.05) and len(own) < len(whole) / 4


@pytest.mark.parametrize("routing", [Routing.ALL_HERE, Routing.AWKWARD, Routing.ONE_EXPERT])
def test_a_check_gives_a_gpu_as_much_work_as_if_it_were_alone(routing):
    assert rows_of(routing, EIGHTH, 64) == rows_of(routing, Router(16, 8, 16), 64)
    ids = [*chain(*rows_of(routing, FEW, 64))]
    assert len(ids) == 64 * 8 and mean(x in range(4) for x in ids) > 0.95


@pytest.mark.parametrize("routing", Routing)
def test_fewer_rows_are_the_start_of_more(routing):
    assert rows_of(routing, FEW, 1500)[:70] == rows_of(routing, FEW, 70)


def test_an_awkward_routing_has_repeats_and_ids_out_of_range():
    rows = rows_of(Routing.AWKWARD, Router(8, 2, 8), 16)
    assert any(a == b for a, b in rows) and {-1, 8, -(2**31), 2**31 - 1} <= {*chain(*rows)}
    assert sorted(x in range(8) for x in rows[0]) == [False, True]
