"""Finds the winners of a whole range of token counts, as intervals that never lose.

`anchors` searches at a few counts, `screen` tries their leaders on every cell between, and
`confirm` lets a plan keep a cell only once it has won inside it.

This is how the counts 129..256 are tuned at normal effort:

1. The anchors 192 and 256 each get a sweep with short races. It is thorough at a power of two and
   at the last count, and starts from the leaders of the anchor before.
2. The rest is cut into cells, every 16 counts and wherever the default changes its kernel. So
   within a cell the default's time does not fall.
3. Each cell screens the anchors' leaders, the same with tiles refitted to it, and the heuristics.
   Where calls take milliseconds, narrow cells are left to the default.
4. Cells take the plans that minimise the mean log time over log-uniform counts. One more interval
   must earn its place, which keeps the table short.
5. A plan's time steps up only where it needs another column of tiles. So one with tiles 56 wide
   must win 161..176 at its ends, and at 168 and 169. These are its witnesses. It takes the exact
   probe at each, and the full check once in those 16 counts. A plan that fails loses the cell.
6. Neighbouring cells with the same plan join into intervals.

A kernel of ours serves every count up to its anchor's, and must beat the cell's library plan too.
One for up to 64 tokens is tested at every count, and a wider one around every eighth. Beyond 256 it
is still probed there, but is timed only at its tiles' steps.

The FP8 baseline is tested first, also at the first and last count of each of its kernels. If it
wins the cell, other plans must beat it too. `tails` has what happens at counts that it must pad.

The default takes the exact probe in every cell. Any other plan that is wrong once loses them all.

Fewer tokens give the first rows of an output, so one reference serves a range. Experts and weight
gradients need one at each count. A weight's gradient has its tokens along k, and a split of k can
fail at any one depth, so there the default and the winner are probed at every count.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

from tuner.backends.interface import Backend
from tuner.core.plans.plan import DEFAULT, Plan
from tuner.core.plans.space import Card
from tuner.core.results.faults import Faults
from tuner.core.results.result import Anchor, Effort, Interval, Notice, RangeResult, Result, Trouble
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, TokenRange, is_power_of_two
from tuner.tuning.measure.bench import open_benches
from tuner.tuning.measure.ceiling import measure_card, rates
from tuner.tuning.ranges.anchors import search_anchors
from tuner.tuning.ranges.baseline import Baseline
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.ranges.confirm import Choice, Confirmation
from tuner.tuning.ranges.default import DefaultMap
from tuner.tuning.ranges.screen import Cell, screen_cells
from tuner.tuning.search.cells import stretches

# The shares of a budget by which each step must end. A test that has begun is finished.
ANCHOR_SHARE, SCREEN_SHARE, CONFIRM_SHARE = 0.45, 0.65, 0.8


def sweep_range(
    tokens: TokenRange,
    backend: Backend,
    conditions: Conditions,
    *,
    effort: Effort = Effort.NORMAL,
    budget: float | None = None,
    stored: RangeResult | None = None,
    faults: Faults | None = None,
    library_only: bool = False,
) -> RangeResult:
    """Takes the arguments of `sweep`. A budget is for the whole range."""
    start, seconds = time.monotonic(), budget or math.inf
    faults = faults or Faults()

    def past(share: float) -> Callable[[], bool]:
        return lambda: time.monotonic() > start + share * seconds

    # This comes first, so that a range that is too large, or is refused, fails at once.
    with open_benches(backend, tokens.problem, conditions) as benches:
        default = DefaultMap(tokens, benches)
    anchors = search_anchors(
        tokens, backend, conditions, effort, start + ANCHOR_SHARE * seconds, faults, library_only
    )
    card = measure_card(backend, tokens.problem)
    with open_benches(backend, tokens.problem, conditions) as benches:
        bench = RangeBench(tokens, benches, faults)
        bench.keep_output()
        kept = [interval.last for interval in stored.intervals] if stored else []
        baseline = Baseline(bench, anchors, backend, conditions)
        telling = (count for count in default.changes() if not baseline.outruns_default(count))
        ends = [*telling, *kept]
        cuts = [stretch.cut_after(ends) for stretch in stretches(tokens.counts, effort)]
        cells = screen_cells(bench, cuts, anchors, baseline, stored, past(SCREEN_SHARE))
        cut_short = past(SCREEN_SHARE)() or any(x.cut_short for x in anchors.values())
        confirmation = Confirmation(bench, backend.compiler.architecture, past(CONFIRM_SHARE))
        choices = confirmation.settle(cells)
        cut_short = past(CONFIRM_SHARE)() or cut_short
        intervals = tuple(_intervals(confirmation, choices, default, conditions, card))

    tried = sum(x.plans_tried for x in anchors.values()) + sum(x.plans_tried for x in cells)
    families = dict(stored.families) if stored else {}
    for result in anchors.values():
        families |= result.families
    return RangeResult(
        range=tokens,
        conditions=conditions,
        effort=effort,
        cut_short=cut_short,
        plans_tried=tried,
        families=families,
        intervals=intervals,
        powers_of_two=_powers_of_two(anchors, tokens.last, stored),
        rejects=bench.rejects(),
        warnings=tuple(_warnings(cells, anchors)),
    )


def _intervals(
    confirmed: Confirmation,
    choices: list[Choice],
    default: DefaultMap,
    conditions: Conditions,
    card: Card,
) -> Iterator[Interval]:
    """Joins neighbouring cells that have the same plans, and times each interval afresh.

    A band that wins is stored as any plan of ours, since a later release may pick another.
    """
    bench = confirmed.bench

    def row_of(x: Choice) -> tuple[Plan, Plan, bool]:
        band = default.band_at(x.cell.counts.last) if x.winner == DEFAULT else None
        return band or x.winner, x.library, not x.cell.default_fault

    groups = groupby(choices, row_of)
    runs = [(key[:2], [choice.cell for choice in run]) for key, run in groups]
    ends = {run[-1].counts.last: (*plans, DEFAULT) for plans, run in runs}
    fresh = bench.under_load({n: bench.line_up(n, ends[n]) for n in ends})
    for (winner, best_library), members in runs:
        first, last = members[0].counts.first, members[-1].counts.last
        with bench.referee(last) as referee:
            timings = {x: referee.bench.timing(x, times) for x, times in fresh[last].items()}
        problem = bench.tokens.at(last)
        yield Interval(
            first=first,
            last=last,
            winner=timings[winner],
            library=None if winner == best_library else timings[best_library],
            default=timings[DEFAULT],
            rates=rates(problem, conditions, card, timings[winner].microseconds),
            default_is_wrong=bool(members[0].default_fault),
            default_is_heuristic=default.is_heuristic(Counts(first, last)),
            evidence=confirmed.evidence(winner, best_library, Counts(first, last)),
        )


def _powers_of_two(
    anchors: dict[int, Result], last: int, stored: RangeResult | None
) -> tuple[Anchor, ...]:
    """What a budget cut short, or left out, gives way to what is stored."""
    plans = {anchor.tokens: anchor.plan for anchor in stored.powers_of_two} if stored else {}
    for count, result in anchors.items():
        if (is_power_of_two(count) or count == last) and not (result.cut_short and count in plans):
            plans[count] = result.best_library.plan
    return tuple(Anchor(count, plans[count]) for count in sorted(plans))


def _warnings(cells: list[Cell], anchors: dict[int, Result]) -> Iterator[Notice]:
    runs = ([*run] for wrong, run in groupby(cells, lambda x: bool(x.default_fault)) if wrong)
    if spans := [Counts(run[0].counts.first, run[-1].counts.last) for run in runs]:
        reason = next(x.default_fault for x in cells if x.default_fault)
        where = ", ".join(map(str, spans))
        text = f"the default is wrong at {where} tokens, so right plans are pinned: {reason}"
        yield Notice(text, Trouble.WRONG_DEFAULT, DEFAULT)
    # Of the anchors' warnings, the first of each kind.
    kinds: set[Trouble | None] = {Trouble.WRONG_DEFAULT}
    for count, result in anchors.items():
        for warning in result.warnings:
            if warning.kind not in kinds:
                kinds.add(warning.kind)
                yield replace(warning, text=f"at {count} tokens, {warning}")
