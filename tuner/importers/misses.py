"""Drafts a config from the shapes that a running program found no row for."""

from dataclasses import replace

from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.core.tokens import MAX_RANGE, Counts
from tuner.importers.draft import Draft, Line
from tuner.importers.entries import blas_entry, experts_entry, linear_entry

# With more, a range is tuned sooner.
_MOST_COUNTS = 12


def draft_misses(missed: dict[Problem, set[int]], conditions: Conditions) -> Draft:
    """Each problem is at one token, and has the counts at which it missed."""
    flags = {"overlap": conditions.overlap, "batch_invariant": conditions.batch_invariant}
    top = [Line({key: True}) for key, is_set in flags.items() if is_set]
    if not conditions.is_fitted:
        top.append(Line({"workspace": conditions.workspace_bytes}))
    # Sorted, so that every rank of an engine writes the same text.
    problems = sorted(missed, key=lambda x: (repr(x), x.gate_limit, x.total_experts))
    entries = (x for p in problems for x in _entries(p, sorted(missed[p])))
    return Draft(
        title="Shapes that had no tuned plan. Tune this, and pass its module beside the others.",
        notes=[],
        lines=[*map(Line, entries)],
        top=top,
    )


def _entries(p: Problem, counts: list[int]) -> list[dict[str, object]]:
    if not p.is_linear:
        return [blas_entry(replace(p, n=count)) for count in counts]
    return [(experts_entry if p.experts else linear_entry)(p) | {"tokens": _tokens(counts)}]


def _tokens(counts: list[int]) -> object:
    span = Counts(counts[0], counts[-1])
    if len(counts) <= _MOST_COUNTS or MAX_RANGE < len(span.each) > len(counts):
        return counts
    ranges = span.cut_after(range(span.first + MAX_RANGE - 1, span.last, MAX_RANGE))
    return span if len(ranges) == 1 else f"[{', '.join(map(str, ranges))}]"
