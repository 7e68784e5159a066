"""One problem on one GPU, ready to be timed and checked."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from statistics import median
from typing import NamedTuple

from tuner.backends.interface import Backend, Recording
from tuner.backends.runner import Kernels, Runner
from tuner.core.errors import PlanError, TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Plan, kernels_of
from tuner.core.problem import Problem
from tuner.core.results.faults import Fault
from tuner.core.results.result import Timing, Trace
from tuner.core.routing import Routing
from tuner.core.target import Conditions
from tuner.kernels.bands import band_plan
from tuner.tuning.measure.check import Checker, Rig
from tuner.tuning.measure.check_experts import ExpertsChecker
from tuner.tuning.measure.check_invariance import Batch, InvariantChecker
from tuner.tuning.measure.memory import UNIFORM, Memory
from tuner.tuning.measure.operands import Operands

# How long one replay lasts, in microseconds. Starting a replay costs a few, whatever it holds.
SCREEN_US = 150
SHORT_ROUND_US, ROUND_US = 350, 1500
MAX_SCREEN_LAUNCHES = 16
# A plan whose first replay is this far behind the best gets no second.
HOPELESS = 1.7
# A card at rest runs at its top clock. After about 60 ms of hard work its power limit has lowered
# that, and plans may then rank differently.
WARM_UP_US = 80_000


class _Recorded(NamedTuple):
    plan: Plan | None  # None for a kernel of the bench's own
    recording: Recording
    nominal_us: float


class LineUp(NamedTuple):
    """Plans that are ready to be timed side by side."""

    recordings: dict[Plan, _Recorded]
    launches: int  # in each recording
    replay_us: float  # roughly


Benches = Callable[[Problem], AbstractContextManager["Bench"]]


@contextmanager
def open_bench(backend: Backend, problem: Problem, conditions: Conditions) -> Iterator["Bench"]:
    with open_benches(backend, problem, conditions) as benches, benches(problem) as bench:
        yield bench


@contextmanager
def open_benches(backend: Backend, largest: Problem, conditions: Conditions) -> Iterator[Benches]:
    """Opens benches for a problem at fewer tokens, cheaply, since they share its memory."""
    with (
        backend.device.current(),
        closing(Memory(backend, largest, conditions)) as memory,
        closing(Kernels(backend)) as kernels,
    ):

        @contextmanager
        def rig_for(problem: Problem) -> Iterator[Rig]:
            size, architecture = conditions.workspace_bytes, backend.compiler.architecture
            band = None
            if backend.has_bands:
                band = band_plan(problem, size, architecture, conditions.batch_invariant)
            if conditions.batch_invariant and not band:
                raise TunerError(
                    "this card has no kernel of ours for it, as `batch_invariant` needs"
                )
            runner = Runner(backend, problem, size, kernels, band=band)
            with closing(runner):
                yield Rig(backend, problem, runner, Operands(backend, problem, memory))

        batch = Batch(backend, largest, memory, rig_for) if conditions.batch_invariant else None

        @contextmanager
        def bench_for(problem: Problem) -> Iterator[Bench]:
            with rig_for(problem) as rig:
                yield Bench(rig, conditions, batch)

        yield bench_for


class Bench:
    """Times are microseconds a call."""

    def __init__(self, rig: Rig, conditions: Conditions, batch: Batch | None = None) -> None:
        self.problem = problem = rig.problem
        self.runner, self.gemm = rig.runner, rig.runner.library
        self._backend, self._operands = rig.backend, rig.operands
        # The first asks only whether a plan is right, and the second all that the conditions do.
        self.check_values = (ExpertsChecker if problem.experts else Checker)(**vars(rig))
        self.check = InvariantChecker(self.check_values, batch) if batch else self.check_values
        self.is_invariant = bool(batch)
        self._cold = conditions.cache == "cold"
        self._best_screen, self._nominal_us = math.inf, problem.nominal_us

    @cached_property
    def rough_us(self) -> float:
        """Returns the default's time, near enough to size the recordings."""
        try:
            once = min(self._time([self._record(DEFAULT, 1)] * 2))
            launches = min(self._launches(SCREEN_US, once), MAX_SCREEN_LAUNCHES)
            return min(self._time([self._record(DEFAULT, launches)] * 2)) / launches
        except PlanError as error:
            raise self.refusal(error) from error

    def refusal(self, error: PlanError, where: str = "") -> TunerError:
        """Says why a problem cannot be tuned, given that the default failed on it."""
        reason = self.gemm.limits() or error
        return TunerError(f"{where}the default cannot run it: {reason}")

    def screen(self, plan: Plan) -> float:
        """Takes a brief look, good to a few percent. Raises `PlanError`."""
        launches = self._screen_launches()
        recording = self._record(plan, launches)
        (time,) = self._time([recording])
        if time < HOPELESS * self._best_screen:
            time = min(time, *self._time([recording] * 2))
        self._best_screen = min(self._best_screen, time)
        return time / launches

    def screen_reading(self) -> float:
        """Returns `reading_us`, but timed as a screening is."""
        launches = self._screen_launches()
        return min(self._time([self._record_reading(launches)] * 3)) / launches

    def rounds(
        self,
        plans: Iterable[Plan],
        count: int,
        round_us: float = ROUND_US,
        *,
        warm_up_us: float = 0,
        unusual: bool = False,
    ) -> dict[Plan, list[float]]:
        return self.run([self.line_up(plans, round_us, unusual=unusual)], count, warm_up_us)[0]

    def line_up(
        self, plans: Iterable[Plan], round_us: float = ROUND_US, *, unusual: bool = False
    ) -> LineUp:
        """A line-up outlives this bench, and any other on the same memory can run it.

        With `unusual` the residual is the output itself, or routing is skewed.
        """
        launches = self._launches(round_us, self.rough_us)
        recordings = {plan: self._record(plan, launches, unusual) for plan in dict.fromkeys(plans)}
        return LineUp(recordings, launches, launches * self.rough_us)

    def run(
        self, line_ups: Sequence[LineUp], count: int, warm_up_us: float
    ) -> list[dict[Plan, list[float]]]:
        """Times each line-up's plans once a round, in a shuffled order, so that drift favours none.

        The GPU gets no rest from the warm-up to the end of the last line-up.
        """
        shuffle = random.Random(0)
        turns: list[tuple[int, Plan]] = []
        for index, (recordings, _, replay_us) in enumerate(line_ups):
            # At least one round is thrown away, since it uploads the graphs.
            spare = 1 if index else 1 + int(warm_up_us / (replay_us * len(recordings)))
            for _ in range(spare + count):
                turns += [(index, plan) for plan in shuffle.sample([*recordings], len(recordings))]
        replays = self._time([line_ups[index].recordings[plan] for index, plan in turns])
        times: list[dict[Plan, list[float]]] = [
            {x: [] for x in each.recordings} for each in line_ups
        ]
        for (index, plan), time in zip(turns, replays, strict=True):
            times[index][plan].append(time / line_ups[index].launches)
        return [{plan: series[-count:] for plan, series in each.items()} for each in times]

    def loop(self, plan: Plan, warm_ups: int, loops: int) -> float:
        """Returns the mean of so many calls in a row, after some that are not timed."""
        launches = min(loops, self._operands.max_launches)
        whole, rest = divmod(loops, launches)
        recordings = [self._record(plan, warm_ups), *[self._record(plan, launches)] * whole]
        if rest:
            recordings.append(self._record(plan, rest))
        return sum(self._time(recordings)[1:]) / loops

    def reading_us(self) -> float:
        """Times a kernel that only reads the weights, which few tokens cannot much beat."""
        launches = self._launches(ROUND_US, self.rough_us)
        return median(self._time([self._record_reading(launches)] * 7)) / launches

    def kernels(self, plan: Plan) -> tuple[Trace, ...]:
        return self._record(plan, 1).recording.kernels()

    def timing(self, plan: Plan, times: Sequence[float], with_kernels: bool = True) -> Timing:
        kernels = self.kernels(plan) if with_kernels else ()
        return Timing(plan, self.runner.describe(plan), round(median(times), 3), kernels)

    def stored_as(self, plan: Plan) -> Plan:
        """A band is stored as any plan of ours is, since a later release may pick another."""
        return self.runner.band if plan == DEFAULT and self.runner.band else plan

    def fault(self, plan: Plan, reason: str) -> Fault:
        return Fault(self.problem, self.stored_as(plan), self.runner.describe(plan), str(reason))

    def runs(self, plan: Plan) -> bool:
        """Says whether a plan passes the library's check, and can then be launched."""
        try:
            return self.runner.accepts(plan) and bool(self._record(plan, 1))
        except PlanError:
            return False

    def classic_plans(self) -> list[Classic]:
        """Returns an id for each way in which the ids are known to run: from sm_80 on, just one."""
        plans = [Classic(algo=algo) for algo in self.gemm.classic_ids()]
        distinct: dict[tuple[Trace, ...], Classic] = {}
        for plan in plans:
            try:
                kernels = self.kernels(plan)
            except PlanError:
                continue
            if not kernels:  # launching the rest, which may be hundreds, would tell nothing
                return plans
            distinct.setdefault(kernels, plan)
        return list(distinct.values())

    def _launches(self, span_us: float, call_us: float) -> int:
        return max(1, min(round(span_us / call_us), self._operands.max_launches))

    def _screen_launches(self) -> int:
        # A default of ours is too slow to say how long our plans take.
        call_us = self._nominal_us if self.problem.is_beyond_library else self.rough_us
        return min(self._launches(SCREEN_US, call_us), MAX_SCREEN_LAUNCHES)

    def _record_reading(self, launches: int) -> _Recorded:
        spans = [self._operands.weights(i) for i in range(launches)]
        recording = self._backend.device.record(lambda: [*map(self._backend.probes.read, spans)])
        return _Recorded(None, recording, 0)

    def _record(self, plan: Plan, launches: int, unusual: bool = False) -> _Recorded:
        routing = Routing.SKEWED if unusual else Routing.BALANCED

        def launch() -> None:
            for i in range(launches):
                self.runner.launch(plan, self._operands.arguments(1, 1, i, unusual, routing))

        if kernels_of(plan):
            self.runner.prepare(plan)
        self.runner.load_kernels(plan)  # waits for the compiler outside the capture
        with self._backend.guard.running([plan], 0):
            recording = self._backend.device.record(launch)
        return _Recorded(plan, recording, launches * self._nominal_us)

    def _time(self, turns: Sequence[_Recorded]) -> list[float]:
        self._operands.memory.load(UNIFORM)
        if self.problem.accumulate:
            self._operands.reset_output(UNIFORM)
        device, probes = self._backend.device, self._backend.probes
        recordings, plans = [x.recording for x in turns], [x.plan for x in turns if x.plan]
        with self._backend.guard.running(plans, sum(x.nominal_us for x in turns)):
            # Either lead-in also keeps the GPU busy while the host queues what is timed.
            if self._cold:
                return device.time(recordings, lambda _: probes.read(self._operands.memory.scratch))
            return device.time(recordings, lambda recording: recording.replay())
