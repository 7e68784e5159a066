import time
from collections import Counter

import pytest

from tests.standins.library import Library
from tuner import GemmTest, InputError, StridedGemmTest
from tuner.core.plans.plan import Classic


def test_ids_that_launch_one_kernel_give_99_and_say_so(use_backend, capsys):
    use_backend(noise=0.05)
    assert GemmTest(24, 16, 8, "N", "T").test_algo(loops=10) == (99, 99, 99)
    printed = capsys.readouterr().out
    assert printed.count("the same kernel") == printed.count("algo-115: 0.0") == 3
    for problem in (
        "forward: fp16 NT 24x16x8",
        "weights: fp16 NN 24x8x16",
        "ions: fp16 TN 16x8x24",
    ):
        assert problem in printed


def test_the_fastest_right_id_wins(use_backend, capsys):
    ids = {Classic(algo=103): 4.0, Classic(algo=107): 2.0, Classic(algo=108): 1.0}
    faults = {Classic(algo=107): "does nothing", Classic(algo=108): "refuses"}
    use_backend(Library(Library().times | ids, faults=faults))
    assert StridedGemmTest(3, 24, 16, 8, "T", "N").test_algo(loops=600) == (103, 103, 103)
    printed = capsys.readouterr().out
    assert "algo-99: 0.010ms\n" in printed and "fast_algo 103: 0.004 ms" in printed
    assert "algo-107 fails the check" in printed and "algo-108: not supported" in printed


def test_run_sweeps_any_callable(use_backend, monkeypatch):
    use_backend()
    calls = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(1 + abs(algo - 110) for algo in calls))
    assert GemmTest(8, 8, 8).run(7, calls.append) == 110
    assert Counter(calls) == dict.fromkeys(range(99, 116), 5 + 7)


def test_tune_runs_the_full_search_on_each_pass(use_backend):
    backend = use_backend()
    with GemmTest(24, 16, 8, dtype="bf16") as test:
        assert [tuned.speedup for tuned in test.tune()] == [1.25] * 3
    assert not backend.device.buffers
    with pytest.raises(InputError, match="closed"):
        test.test_algo()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: GemmTest(0, 1, 1), "m must be a positive whole number"),
        (lambda: GemmTest(1, 1.5, 1), "n must be"),
        (lambda: GemmTest(1, 1, 1, "X"), "not a transpose"),
        (lambda: GemmTest(1, 1, 1).test_algo(0), "loops must be"),
        (lambda: GemmTest(1, 1, 1).tune("fast"), "effort must be"),
    ],
)
def test_bad_arguments(use_backend, call, reason):
    use_backend()
    with pytest.raises(InputError, match=reason):
        call()
