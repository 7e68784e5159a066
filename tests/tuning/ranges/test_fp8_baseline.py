"""Ranges in which cuBLASLt's FP8 product races the bands, on the emulator."""

from dataclasses import replace

import pytest

from tests.conftest import BANDS_OF
from tests.standins.emulator import mutated
from tests.standins.library import FIRST, SPLIT
from tests.tuning.fp8 import FORMAT, KERNEL_US, SMALL
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.tokens import TokenRange
from tuner.formats.fp8 import FP8_CHANNEL
from tuner.kernels import bands
from tuner.tuning.ranges import sweep_range
from tuner.tuning.verify import verify_count

pytestmark = pytest.mark.usefixtures("with_bands")
# A band takes 512 tokens at once in this.
CRAMPED = replace(SMALL, workspace_bytes=96 << 10)


@pytest.fixture
def tune(fp8_backend):
    def run(first, last, conditions=SMALL, keys=FORMAT, **more):
        tokens = TokenRange(Problem.of(136, last, 144, "T", **keys), first=first)
        return sweep_range(tokens, fp8_backend, conditions, effort=Effort.QUICK, **more)

    return run


@pytest.fixture
def slow_copies(monkeypatch):
    monkeypatch.setitem(KERNEL_US, "finish", 99)


@pytest.mark.parametrize(("copy_us", "tail"), [(1, "finish"), (20, "finish"), (40, "byte_tiles")])
def test_a_slow_tail_does_not_cost_the_library_the_counts_that_need_none(
    tune, fp8_backend, monkeypatch, copy_us, tail
):
    """The band takes 31 µs, and so with the middle copy, the library's own choice ties with it."""
    monkeypatch.setitem(KERNEL_US, "finish", copy_us)
    result = tune(258, 264)
    (interval,) = result.intervals
    assert (interval.winner.microseconds, interval.default.microseconds) == (9, 31)
    assert interval.winner.plan.launches[-1].kernel.stem == tail
    for count in (259, 260):
        verdict = verify_count(result, count, fp8_backend)
        assert verdict.status == "ok" and verdict.speedup("default") >= 1


@pytest.mark.usefixtures("slow_copies")
def test_a_range_that_ends_on_a_tail_keeps_the_library_when_tuned_again(tune, fp8_backend):
    first = tune(258, 263)
    for result in (first, tune(258, 263, stored=first, budget=1e-9)):
        assert verify_count(result, 260, fp8_backend).speedup("default") > 2


@pytest.mark.usefixtures("slow_copies")
def test_beyond_what_a_band_takes_at_once_the_tail_is_short(tune, fp8_backend):
    result = tune(773, 776, CRAMPED)
    (interval,) = result.intervals
    assert interval.winner.plan.library_calls and interval.winner.plan.sharing.tail_tokens <= 256
    assert [x.tokens for x in interval.evidence] == [773, 775, 776]
    assert verify_count(result, 775, fp8_backend).speedup("default") > 1


@pytest.mark.usefixtures("slow_copies")
def test_a_tail_meets_random_data(tune, fp8_backend, monkeypatch):
    """The short band serves no count of this range by itself, and whole numbers miss its fault."""

    def spoiled(band):
        if 128 not in band.counts.each:
            return band
        rounding, product = band.steps.steps
        rounding = mutated(rounding, "factor = Format::most / largest", "factor = 440 / largest")
        return band._replace(steps=replace(band.steps, steps=(rounding, product)))

    monkeypatch.setattr(bands, "bands_of", lambda *x: [*map(spoiled, BANDS_OF(*x))])
    result = tune(773, 776, CRAMPED)
    assert "random data" in result.rejects[0].reason
    assert verify_count(result, 775, fp8_backend).status == "ok"


@pytest.mark.parametrize(
    ("odd_us", "fault", "kind"),
    [(11, None, "default"), (99, None, "lt"), (10, "drops the tail of K", "lt")],
)
def test_the_librarys_choice_is_tested_wherever_it_takes_another_kernel(
    tune, fp8_backend, odd_us, fault, kind
):
    library = fp8_backend.blas.library
    library.resolve = lambda plan, p: SPLIT if plan == FIRST and p.n % 8 == 3 else plan
    library.time = lambda plan, p: {FIRST: 10, SPLIT: odd_us}.get(plan, 12)
    library.faults[SPLIT] = fault
    (interval,) = tune(258, 288, keys=FORMAT | {"quantization": FP8_CHANNEL}).intervals
    assert interval.winner.plan.library_calls[0].plan.kind == kind
    assert [x.tokens for x in interval.evidence] == [258, 259, 283, 288]
