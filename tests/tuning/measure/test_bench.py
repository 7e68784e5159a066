import pytest

from tests.standins.gpu import make_backend
from tests.standins.library import FAST, H100
from tuner.core.dtypes import DType
from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.ceiling import rates

PROBLEM = Problem.of(64, 8, 128)


@pytest.mark.parametrize(("cache", "copies"), [("cold", 8), ("warm", 1)])
def test_cold_weights_rotate_through_twice_the_cache(cache, copies):
    backend = make_backend()
    assert 8 * PROBLEM.weight_bytes == 2 * backend.device.l2_bytes
    with open_bench(backend, PROBLEM, Conditions(cache=cache)) as bench:
        assert bench.rounds([FAST], 3) == {FAST: [8.0] * 3}
    weights = [call.a for _, _, call in backend.device.timed[-1].launches]
    assert len(set(weights)) == copies and weights[:copies] == weights[copies : 2 * copies]


def test_rounds_interleave_in_changing_order():
    backend = make_backend()
    with open_bench(backend, PROBLEM, Conditions()) as bench:
        bench.rounds([DEFAULT, FAST], 20)
    order = [recording.launches[0][0] for recording in backend.device.timed[-40:]]
    assert set(zip(order[::2], order[1::2], strict=True)) == {(DEFAULT, FAST), (FAST, DEFAULT)}


def test_a_problem_too_large_for_the_card_says_so_and_leaks_nothing():
    backend = make_backend()
    with (
        pytest.raises(TunerError, match=r"needs 8\.0\d GiB of GPU memory, and 1\.00 GiB is free"),
        open_bench(backend, Problem.of(65536, 1, 65536), Conditions()),
    ):
        pass
    assert not backend.device.buffers


def test_rates_name_the_nearer_ceiling():
    square = rates(Problem.of(4000, 4000, 4000, dtype=DType.BF16), Conditions(), H100, 200)
    assert (square.tflop_per_s, square.gb_per_s, square.share_of_ceiling) == (640, 480, 0.8)
    skinny = rates(Problem.of(3000, 1, 5000, dtype=DType.BF16), Conditions(), H100, 20)
    assert skinny.share_of_ceiling == 0.5
    assert (square.bound, skinny.bound) == ("arithmetic", "memory")
    assert (square.ceiling_tflop_per_s, square.ceiling_gb_per_s) == (800, 3000)
