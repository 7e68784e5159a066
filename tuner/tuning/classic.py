"""`GemmTest` and `StridedGemmTest`: one shape's three passes, swept from Python."""

import operator
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self, SupportsIndex

from tuner import backends
from tuner.core.dtypes import parse_dtype
from tuner.core.errors import InputError, PlanError, TunerError
from tuner.core.plans.plan import Classic
from tuner.core.problem import Pass, Problem, parse_op
from tuner.core.results.result import Effort, Result
from tuner.core.target import Conditions
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.sweep import sweep

WARM_UPS = 5


@dataclass(frozen=True)
class Tuned:
    """The outcome of the full search for one pass."""

    plan: str
    microseconds: float
    default_microseconds: float
    speedup: float
    tflop_per_s: float
    warnings: tuple[str, ...]


class StridedGemmTest:
    """`batch` packed, column-major products C[m, n] = op(A) · op(B)."""

    def __init__(
        self,
        batch: int,
        m: int,
        n: int,
        k: int,
        transa: str = "N",
        transb: str = "N",
        *,
        dtype: object = "fp16",
        out_dtype: object = None,
        device: int | None = None,
        cublas: str | Path | None = None,
    ) -> None:
        forward = Problem.of(
            *(_whole("m", m), _whole("n", n), _whole("k", k)),
            *(parse_op(transa), parse_op(transb)),
            batch=_whole("batch", batch),
            dtype=parse_dtype(dtype),
            out_dtype=None if out_dtype is None else parse_dtype(out_dtype),
        )
        self._problems = {which: forward.for_pass(which) for which in Pass}
        self._backend = backends.open_backend(device, cublas)
        self._closed = False

    def test_algo(self, loops: int = 100) -> tuple[int, int, int]:
        """Runs the classic sweep. Returns the best id for forward, bw1 and bw2.

        An id is a `cublasGemmAlgo_t`, or on ROCm the index of a rocBLAS solution.
        """
        loops = _whole("loops", loops)
        forward, weights, activations = (self._test_pass(which, loops) for which in Pass)
        return forward, weights, activations

    def run(self, loops: int, f: Callable[[int], object]) -> int:
        """Times `f(id)` by the host's clock for each id of the forward pass. Returns the best."""
        self._require_open()
        loops, device = _whole("loops", loops), self._backend.device

        def mean_us(algo: int) -> float:
            for _ in range(WARM_UPS):
                f(algo)
            device.synchronize()
            start = time.perf_counter()
            for _ in range(loops):
                f(algo)
            device.synchronize()
            return 1e6 * (time.perf_counter() - start) / loops

        forward, workspace = self._problems[Pass.FORWARD], Conditions().workspace_bytes
        with device.current(), closing(self._backend.blas.bind(forward, workspace)) as gemm:
            times = _time_ids(gemm.classic_ids(), mean_us)
        return _announce(min(times, key=times.__getitem__), times)

    def tune(
        self, effort: str = "normal", budget: float | None = None, *, library_only: bool = False
    ) -> tuple[Tuned, ...]:
        """Searches as `gemm-tuner tune` does, for forward, bw1 and bw2. Stores nothing."""
        self._require_open()
        if effort not in list(Effort):
            raise InputError(f"effort must be one of {', '.join(Effort)}, not {effort!r}")
        if budget is not None and not (isinstance(budget, int | float) and budget > 0):
            raise InputError(f"budget must be a positive number of seconds, not {budget!r}")
        return tuple(
            _tuned(
                sweep(
                    problem,
                    self._backend,
                    Conditions(),
                    effort=Effort(effort),
                    budget=budget,
                    library_only=library_only,
                )
            )
            for problem in self._problems.values()
        )

    def close(self) -> None:
        """Ends the test. Buffers are freed as each sweep ends, so none outlives this."""
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _test_pass(self, which: Pass, loops: int) -> int:
        self._require_open()
        problem, blas = self._problems[which], self._backend.blas
        print(f"{which}: {problem}")
        with open_bench(self._backend, problem, Conditions()) as bench:
            times = _time_ids(
                bench.gemm.classic_ids(),
                lambda algo: bench.loop(Classic(algo=algo), WARM_UPS, loops),
            )
            distinct = [plan for plan in bench.classic_plans() if plan.algo in times]
            if len(distinct) == 1 < len(times):
                print("all ids launch the same kernel, so their times differ by noise; try tune()")
            faults = {plan.algo: bench.check.full(plan) for plan in distinct}
        for algo, fault in faults.items():
            if fault:
                print(f"warning: algo-{algo} fails the check: {fault}")
        right = [algo for algo in faults if not faults[algo]]
        if not right:
            print(f"no id is right, so use {blas.default_id}, the library's default, or tune()")
            return blas.default_id
        return _announce(min(right, key=times.__getitem__), times)

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("this test is closed; make a new one")


class GemmTest(StridedGemmTest):
    """One packed, column-major product C[m, n] = op(A) · op(B)."""

    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        transa: str = "N",
        transb: str = "N",
        *,
        dtype: object = "fp16",
        out_dtype: object = None,
        device: int | None = None,
        cublas: str | Path | None = None,
    ) -> None:
        shape = 1, m, n, k, transa, transb
        super().__init__(*shape, dtype=dtype, out_dtype=out_dtype, device=device, cublas=cublas)


def _whole(name: str, value: object) -> int:
    if not isinstance(value, SupportsIndex) or operator.index(value) < 1:
        raise InputError(f"{name} must be a positive whole number, not {value!r}")
    return operator.index(value)


def _time_ids(ids: Iterable[int], mean_us: Callable[[int], float]) -> dict[int, float]:
    times = {}
    for algo in ids:
        try:
            times[algo] = mean_us(algo)
        except PlanError as error:
            print(f"algo-{algo}: {error}")
        else:
            print(f"algo-{algo}: {times[algo] / 1000:.3f}ms")
    if not times:
        raise TunerError("the library refused every classic id")
    return times


def _announce(algo: int, times: dict[int, float]) -> int:
    print(f"fast_algo {algo}: {times[algo] / 1000:.3f} ms")
    return algo


def _tuned(result: Result) -> Tuned:
    return Tuned(
        plan=result.winner.summary,
        microseconds=result.winner.microseconds,
        default_microseconds=result.default.microseconds,
        speedup=result.speedup,
        tflop_per_s=round(result.problem.flops / result.winner.microseconds / 1e6, 3),
        warnings=tuple(map(str, result.warnings)),
    )
