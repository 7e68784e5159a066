"""One problem on one GPU, ready to be timed and checked."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from statistics import median

from tuner.backends.interface import Backend, Recording
from tuner.backends.runner import Runner
from tuner.errors import PlanError, TunerError
from tuner.measure.check import Checker
from tuner.measure.operands import UNIFORM, Operands
from tuner.plan import DEFAULT, Classic, Plan, kernels_of
from tuner.problem import Problem
from tuner.result import Kernel
from tuner.target import Conditions

# How long one replay lasts, in microseconds. Starting a replay costs a few, whatever it holds.
SCREEN_US = 150
ROUND_US = 1500
MAX_SCREEN_LAUNCHES = 16
# A plan whose first replay is this far behind the best gets no second.
HOPELESS = 1.7


@contextmanager
def open_bench(backend: Backend, problem: Problem, conditions: Conditions) -> Iterator["Bench"]:
    with (
        backend.device.current(),
        closing(Operands(backend, problem, conditions)) as operands,
        closing(Runner(backend, problem, conditions.workspace_bytes)) as runner,
    ):
        yield Bench(backend, problem, conditions, operands, runner)


class Bench:
    """Times are microseconds a call."""

    def __init__(
        self,
        backend: Backend,
        problem: Problem,
        conditions: Conditions,
        operands: Operands,
        runner: Runner,
    ) -> None:
        self.runner, self.gemm = runner, runner.library
        self.check = Checker(backend, problem, runner, operands)
        self._backend, self._operands = backend, operands
        self._cold = conditions.cache == "cold"
        self._accumulates = problem.accumulate
        self._best_screen = math.inf

    @cached_property
    def rough_us(self) -> float:
        """The default's time, near enough to size the recordings."""
        try:
            once = min(self._time([self._record(DEFAULT, 1)] * 2))
            launches = min(self._launches(SCREEN_US, once), MAX_SCREEN_LAUNCHES)
            return min(self._time([self._record(DEFAULT, launches)] * 2)) / launches
        except PlanError as error:
            raise TunerError(f"the default cannot run it: {error}") from error

    def screen(self, plan: Plan) -> float:
        """A brief look, good to a few percent. Raises `PlanError`."""
        launches = min(self._launches(SCREEN_US, self.rough_us), MAX_SCREEN_LAUNCHES)
        recording = self._record(plan, launches)
        (time,) = self._time([recording])
        if time < HOPELESS * self._best_screen:
            time = min(time, *self._time([recording] * 2))
        self._best_screen = min(self._best_screen, time)
        return time / launches

    def rounds(
        self, plans: Iterable[Plan], count: int, round_us: float = ROUND_US
    ) -> dict[Plan, list[float]]:
        """Times every plan once a round, in a shuffled order, so that drift favours none."""
        launches = self._launches(round_us, self.rough_us)
        recordings = {plan: self._record(plan, launches) for plan in dict.fromkeys(plans)}
        shuffle = random.Random(0)
        # The first round uploads the graphs and warms the card up, and is thrown away.
        order = [
            p for _ in range(count + 1) for p in shuffle.sample([*recordings], len(recordings))
        ]
        times: dict[Plan, list[float]] = {plan: [] for plan in recordings}
        for plan, time in zip(order, self._time([recordings[p] for p in order]), strict=True):
            times[plan].append(time / launches)
        return {plan: series[1:] for plan, series in times.items()}

    def loop(self, plan: Plan, warm_ups: int, loops: int) -> float:
        """The mean of so many calls in a row, after some that are not timed."""
        launches = min(loops, self._operands.max_launches)
        whole, rest = divmod(loops, launches)
        recordings = [self._record(plan, warm_ups), *[self._record(plan, launches)] * whole]
        if rest:
            recordings.append(self._record(plan, rest))
        return sum(self._time(recordings)[1:]) / loops

    def reading_us(self) -> float:
        """The time of a kernel that only reads the weights, which few tokens cannot much beat."""
        launches = self._launches(ROUND_US, self.rough_us)
        spans = [self._operands.weights(i) for i in range(launches)]
        recording = self._backend.device.record(lambda: [*map(self._backend.probes.read, spans)])
        return median(self._time([recording] * 7)) / launches

    def kernels(self, plan: Plan) -> tuple[Kernel, ...]:
        return self._record(plan, 1).kernels()

    def classic_plans(self) -> list[Classic]:
        """One id for each distinct way that the ids run. From sm_80 on there is only one."""
        distinct: dict[tuple[Kernel, ...], Classic] = {}
        for algo in self._backend.blas.classic_ids:
            plan = Classic(algo=algo)
            try:
                distinct.setdefault(self.kernels(plan), plan)
            except PlanError:
                continue
        return list(distinct.values())

    def _launches(self, span_us: float, call_us: float) -> int:
        return max(1, min(round(span_us / call_us), self._operands.max_launches))

    def _record(self, plan: Plan, launches: int) -> Recording:
        def launch() -> None:
            for i in range(launches):
                self.runner.launch(plan, self._operands.arguments(alpha=1, beta=1, launch=i))

        if kernels_of(plan):
            self.runner.prepare(plan)  # waits for the compiler outside the capture
        return self._backend.device.record(launch)

    def _time(self, recordings: Sequence[Recording]) -> list[float]:
        self._operands.load(UNIFORM)
        if self._accumulates:
            self._operands.reset_output(UNIFORM)
        device, probes = self._backend.device, self._backend.probes
        # Either lead-in also keeps the GPU busy while the host queues what is timed.
        if self._cold:
            return device.time(recordings, lambda _: probes.read(self._operands.scratch))
        return device.time(recordings, lambda recording: recording.replay())
