"""Finds the winners of a whole range of token counts, as intervals that never lose.

`anchors` searches at a few counts, `survey` tries their leaders on every cell between, and `trial`
lets a plan keep a cell only once it has won inside it.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import groupby

from tuner.backends.interface import Backend
from tuner.kernels.source import templates_digest
from tuner.measure.bench import open_benches
from tuner.measure.ceiling import measure_card, rates
from tuner.plan import DEFAULT, Plan
from tuner.ranges.anchors import search_anchors
from tuner.ranges.arena import Arena
from tuner.ranges.survey import Survey, survey
from tuner.ranges.trial import Trial
from tuner.result import Anchor, Effort, Interval, RangeResult, Result
from tuner.search.cells import is_power_of_two, split, stretches
from tuner.space import Card
from tuner.target import Conditions
from tuner.tokens import Counts, TokenRange

# The shares of a budget by which the anchors, and then the survey, must end.
ANCHOR_SHARE, SURVEY_SHARE = 0.5, 0.7


def sweep_range(
    tokens: TokenRange,
    backend: Backend,
    conditions: Conditions,
    *,
    effort: Effort = Effort.NORMAL,
    budget: float | None = None,
    stored: RangeResult | None = None,
    library_only: bool = False,
) -> RangeResult:
    """Takes the arguments of `sweep`. A budget is for the whole range."""
    start, seconds = time.monotonic(), budget or math.inf

    def past(share: float) -> Callable[[], bool]:
        return lambda: time.monotonic() > start + share * seconds

    anchors = search_anchors(
        tokens, backend, conditions, effort, start + ANCHOR_SHARE * seconds, library_only
    )
    card = measure_card(backend, tokens.problem)
    with open_benches(backend, tokens.problem, conditions) as benches:
        arena = Arena(tokens, benches)
        kept = [interval.last for interval in stored.intervals] if stored else []
        ends = [*arena.default_changes(), *kept]
        cells = [split(stretch, ends) for stretch in stretches(tokens.counts, effort)]
        surveys = survey(arena, cells, anchors, stored, past(SURVEY_SHARE))
        cut_short = past(SURVEY_SHARE)() or any(x.cut_short for x in anchors.values())
        trial = Trial(arena, surveys, past(1))
        library, winners = trial.settle()
        intervals = tuple(_intervals(trial, surveys, library, winners, conditions, card))

    tried = sum(x.plans_tried for x in anchors.values()) + sum(x.plans_tried for x in surveys)
    challenged = any(result.templates for result in anchors.values())
    return RangeResult(
        range=tokens,
        conditions=conditions,
        effort=effort,
        cut_short=cut_short or past(1)(),
        plans_tried=tried,
        templates=templates_digest() if challenged else stored.templates if stored else None,
        intervals=intervals,
        powers_of_two=tuple(
            Anchor(count, result.best_library.plan)
            for count, result in anchors.items()
            if is_power_of_two(count) or count == tokens.last
        ),
        rejects=arena.rejects(),
        warnings=tuple(_warnings(surveys, anchors)),
    )


def _intervals(
    trial: Trial,
    surveys: list[Survey],
    library: list[Plan],
    winners: list[Plan],
    conditions: Conditions,
    card: Card,
) -> Iterator[Interval]:
    """Joins neighbouring cells that have the same plans, and times each interval afresh."""
    rows = zip(surveys, winners, library, strict=True)
    runs = [(plans, [row[0] for row in run]) for plans, run in groupby(rows, lambda row: row[1:])]
    fresh = trial.arena.under_load({run[-1].cell.last: (*plans, DEFAULT) for plans, run in runs})
    for (winner, best_library), members in runs:
        first, last = members[0].cell.first, members[-1].cell.last
        with trial.arena.contest(last) as contest:
            timings = {x: contest.timing(x, fresh[last], with_kernels=True) for x in fresh[last]}
        problem = trial.arena.tokens.at(last)
        yield Interval(
            first=first,
            last=last,
            winner=timings[winner],
            library=None if winner == best_library else timings[best_library],
            default=timings[DEFAULT],
            rates=rates(problem, conditions, card, timings[winner].microseconds),
            default_is_wrong=any(member.default_fault for member in members),
            default_is_heuristic=trial.arena.default_is_heuristic(Counts(first, last)),
            evidence=trial.evidence(winner, best_library, Counts(first, last)),
        )


def _warnings(surveys: list[Survey], anchors: dict[int, Result]) -> Iterator[str]:
    runs = ([*run] for wrong, run in groupby(surveys, lambda x: bool(x.default_fault)) if wrong)
    if spans := [Counts(run[0].cell.first, run[-1].cell.last) for run in runs]:
        reason = next(x.default_fault for x in surveys if x.default_fault)
        where = ", ".join(map(str, spans))
        yield f"the default is wrong at {where} tokens, so right plans are pinned: {reason}"
    others = (x for result in anchors.values() for x in result.warnings if "is wrong" not in x)
    yield from dict.fromkeys(others)
