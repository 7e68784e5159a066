"""The card's limits as measured, since a datasheet's are out of any kernel's reach."""

import time
from contextlib import suppress
from functools import cache

from tuner.backends.interface import Backend
from tuner.core.dtypes import DType
from tuner.core.errors import PlanError
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.core.results.result import Rates
from tuner.core.target import Conditions
from tuner.kernels.prologues.byte_inputs import rated_type
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.memory import UNIFORM

_READ_BYTES = 2 << 30
_SECONDS = 0.5


def measure_card(backend: Backend, problem: Problem) -> Card:
    return Card(
        sm_count=backend.target.sm_count,
        l2_bytes=backend.device.l2_bytes,
        flop_per_us=_flop_per_us(backend, rated_type(problem, backend.compiler.architecture)),
        bytes_per_us=_bytes_per_us(backend),
    )


def rates(problem: Problem, conditions: Conditions, card: Card, microseconds: float) -> Rates:
    """The ceiling is the longer of the arithmetic and of the traffic that L2 cannot absorb."""
    moved = problem.weight_bytes + problem.activation_bytes
    cacheable = moved if conditions.cache == "warm" else problem.activation_bytes
    from_memory = moved - min(cacheable, card.l2_bytes)
    arithmetic_us, memory_us = problem.flops / card.flop_per_us, from_memory / card.bytes_per_us
    return Rates(
        tflop_per_s=round(problem.flops / microseconds / 1e6, 3),
        gb_per_s=round(moved / microseconds / 1e3, 1),
        share_of_ceiling=round(max(arithmetic_us, memory_us) / microseconds, 3),
        bound="memory" if memory_us > arithmetic_us else "arithmetic",
        ceiling_tflop_per_s=round(card.flop_per_us / 1e6, 3),
        ceiling_gb_per_s=round(card.bytes_per_us / 1e3, 1),
    )


@cache
def _flop_per_us(backend: Backend, dtype: DType) -> float:
    """Measures the library's best on a large product whose usual tiles fill whole waves."""
    problem = Problem.of(64 * backend.target.sm_count, 4096, 4096, "T", dtype=dtype)
    with open_bench(backend, problem, Conditions(cache="warm")) as bench:
        best, deadline = bench.rough_us, time.monotonic() + _SECONDS
        for plan in bench.gemm.heuristics(4):
            if time.monotonic() < deadline:
                with suppress(PlanError):
                    best = min(best, bench.screen(plan))
    return problem.flops / best


@cache
def _bytes_per_us(backend: Backend) -> float:
    """Measures the rate of a kernel that only reads."""
    device, probes = backend.device, backend.probes
    with device.current():
        span = device.allocate(min(_READ_BYTES, device.free_bytes() // 512 * 256))
        try:
            probes.fill(span, DType.FP32, UNIFORM)
            probes.read(span)  # compiles the kernel, which a capture must not
            recording = device.record(lambda: probes.read(span))
            return span.size / min(device.time([recording] * 3, lambda _: recording.replay()))
        finally:
            device.free(span)
