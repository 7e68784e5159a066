"""A range on one GPU: a bench at any of its counts, all on the same memory."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from tuner.core.dtypes import DType
from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import DEFAULT, LibraryCall, Lt, Plan, Steps, has_tail
from tuner.core.plans.sharing import TILE
from tuner.core.plans.space import Algorithm
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import Reject
from tuner.core.tokens import Counts, TokenRange
from tuner.tuning.measure.bench import WARM_UP_US, Benches, LineUp
from tuner.tuning.measure.check import Checker
from tuner.tuning.measure.check_invariance import InvariantChecker
from tuner.tuning.measure.referee import STORED_REJECTS, Referee
from tuner.tuning.search.cells import MIN_STRETCH, witnesses
from tuner.tuning.search.rounds import Rounds

ROUNDS = 7
FEW_TOKENS, SOME_TOKENS = 64, 256
STAGE_DEPTH = 64  # how far along k a stage of the pipeline goes


class RangeBench:
    def __init__(self, tokens: TokenRange, benches: Benches, faults: Faults) -> None:
        self.tokens, self._benches, self._faults = tokens, benches, faults
        self._rejects: dict[Plan, Reject] = {}
        self._of_steps: dict[tuple[DType, DType], dict[int, Algorithm]] = {}

    def keep_output(self) -> None:
        """Keeps the default's output at the last count, which is then the reference at all."""
        if self.tokens.axis == "n":
            with self._benches(self.tokens.problem) as bench:
                bench.check.keep_output(DEFAULT)

    @contextmanager
    def referee(self, count: int) -> Iterator[Referee]:
        with self._benches(self.tokens.at(count)) as bench:
            referee = Referee(bench, self._faults)
            yield referee
            for reject in referee.rejects():
                reason = f"at {count} tokens, {reject.reason}"
                self._rejects.setdefault(reject.plan, replace(reject, reason=reason))

    def barred(self, cell: Counts) -> dict[Plan, Fault]:
        return self._faults.barred(self.tokens.over(cell))

    def probe_every_depth(self, plan: Plan, cell: Counts) -> str | None:
        """Returns why a plan is wrong at some count of a cell, where the tokens are K.

        A split of K can fail at any one depth. A reference at each would take minutes, so it is
        computed only where the plan's bits differ from those of a plan that does not split.
        """
        for count in cell.each if self.tokens.axis == "k" else ():
            with self.referee(count) as referee:
                check, unsplit = referee.bench.check, referee.bench.gemm.unsplit(256)
                assert isinstance(check, Checker)  # experts have no gradients
                agrees = unsplit and check.agree(plan, unsplit)
                if not (agrees or referee.passes_exact(plan)):
                    return referee.why_out[plan]
        return None

    def probe_every_count(self, plan: Plan, cell: Counts) -> str | None:
        """Returns why a plan is not invariant at some count of a cell, if it must be.

        A kernel of ours has one order of sums, but the library's may change with the count.
        """
        if isinstance(plan, Steps):
            return None
        for count in cell.each:
            with self._benches(self.tokens.at(count)) as bench:
                if not isinstance(bench.check, InvariantChecker):
                    break
                if reason := bench.check.keeps_bits(plan):
                    reason = f"at {count} tokens, {reason}"
                    self._rejects.setdefault(
                        plan, Reject(plan, bench.runner.describe(plan), reason)
                    )
                    return reason
        return None

    def line_up(self, count: int, plans: Iterable[Plan]) -> LineUp:
        with self._benches(self.tokens.at(count)) as bench:
            return bench.line_up(plans)

    def under_load(self, line_ups: Mapping[int, LineUp]) -> dict[int, Rounds]:
        """Times the plans of many counts in one run, so that the card stays at its power limit.

        The largest go first. The clock then lags on the low side, which is the harder test.
        """
        counts = sorted(line_ups, reverse=True)
        with self._benches(self.tokens.problem) as bench:
            rounds = bench.run([line_ups[count] for count in counts], ROUNDS, WARM_UP_US)
        return dict(zip(counts, rounds, strict=True))

    def rejects(self) -> tuple[Reject, ...]:
        return tuple(self._rejects.values())[:STORED_REJECTS]

    def runs(self, plan: Plan, count: int) -> bool:
        with self._benches(self.tokens.at(count)) as bench:
            return bench.runs(plan)

    def witnesses(self, plan: Plan, counts: Counts, edges: Iterable[int] = ()) -> list[int]:
        """A plan with a tail runs in two ways, and each has its own ends and steps."""
        width, found = self.tile_width(plan), {*edges}
        for with_tail in (False, True):
            alike = (n for n in counts.each if has_tail(plan, n) == with_tail)
            found.update(witnesses(alike, width))
        return sorted(found)

    def is_exact_throughout(self, plan: Plan, counts: Counts, edges: Iterable[int] = ()) -> bool:
        """The library may refuse any count. A kernel of ours is probed inside its tiles too."""
        asks_library = not isinstance(plan, Steps) or plan.library_calls
        if not all(self.runs(plan, n) for n in (counts.each if asks_library else [counts.last])):
            return False
        probed = {*self.witnesses(plan, counts, edges)}
        if not (asks_library or self.tokens.problem.experts):
            probed.update(witnesses(counts.each, MIN_STRETCH))
        for count in sorted(probed):
            with self.referee(count) as referee:
                if not referee.passes_exact(plan):
                    return False
        return True

    def band_at(self, count: int) -> Steps | None:
        with self._benches(self.tokens.at(count)) as bench:
            return bench.runner.band

    @cached_property
    def algorithms(self) -> dict[int, Algorithm]:
        with self._benches(self.tokens.problem) as bench:
            return {algorithm.algo: algorithm for algorithm in bench.gemm.algorithms()}

    def tile_width(self, plan: Plan) -> int:
        """The plan's time steps up after each multiple of this many tokens."""
        if self.tokens.problem.experts:
            # Each expert's steps fall at other counts, and even out. But every share of the tokens
            # reads the weights again.
            return (plan.sharing.tokens if isinstance(plan, Steps) else 0) or self.tokens.last
        if isinstance(plan, Steps):
            widths = (
                TILE if x.plan == DEFAULT else _width(x.plan, self._algorithms_of(x, plan))
                for x in plan.library_calls
            )
            return math.gcd(*widths, *_tail_widths(plan)) or _own_width(plan)
        return STAGE_DEPTH if self.tokens.axis == "k" else _width(plan, self.algorithms)

    def _algorithms_of(self, call: LibraryCall, plan: Steps) -> dict[int, Algorithm]:
        key = call.problem.dtype, call.problem.out_dtype
        if key not in self._of_steps:
            with self._benches(self.tokens.problem) as bench:
                gemm = bench.runner.library_for(call, plan, call.problem.n)
                self._of_steps[key] = {x.algo: x for x in gemm.algorithms()}
        return self._of_steps[key]


def _tail_widths(plan: Steps) -> list[int]:
    """The count at which a tail starts moves in steps, and its kernels may have tiles."""
    tail = (x for x in plan.steps_for(is_tail=True) if isinstance(x, Launch))
    return [plan.sharing.tail_tokens, *(x.kernel.width for x in tail)]


def _own_width(plan: Steps) -> int:
    """With few tokens, each one that is added shows in a kernel's time."""
    if plan.most_tokens <= SOME_TOKENS:
        return 1 if plan.most_tokens <= FEW_TOKENS else MIN_STRETCH
    return math.gcd(*(x.kernel.width for x in plan.launches)) or MIN_STRETCH


def _width(plan: Plan, algorithms: Mapping[int, Algorithm]) -> int:
    if isinstance(plan, Lt) and plan.algo in algorithms:
        size = algorithms[plan.algo].tiles.get(plan.tile)
        return size[1] if size else MIN_STRETCH
    return MIN_STRETCH
