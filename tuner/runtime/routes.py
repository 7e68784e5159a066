"""What is decided about a call before it runs, and what a user is told of it afterwards."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tuner.backends.runner import Runner
from tuner.core.plans.plan import DEFAULT, Plan
from tuner.core.problem import Problem


@dataclass(frozen=True)
class Match:
    table: Any  # the generated `Table` that fits, or None
    reason: str
    complete: bool = False  # all that was tuned will really run; if not, the reason says why

    def __bool__(self) -> bool:
        return self.table is not None


@dataclass(frozen=True)
class Explanation:
    row: Any  # the generated `Row` whose plan ran, or None on a miss
    reason: str

    def __bool__(self) -> bool:
        return self.row is not None


class Way(NamedTuple):
    plan: Plan
    runner: Runner
    alignment: int
    workspace_bytes: int
    explanation: Explanation


@dataclass(frozen=True)
class Route:
    """All that can be decided about a call before its addresses are known."""

    problem: Problem
    swapped: bool
    runner: Runner  # for a miss
    ways: tuple[Way, ...]  # a row's steps and then its library plan, as far as they can run here
    miss: str  # why there are none
    # How many more tokens its row was checked for, and so the most spare rows that a plan may use.
    headroom: int = 0
    is_suspect: bool = False  # the default was found wrong for these weights
    # A miss tries these first: a neighbouring count's plan, and the default's band.
    fallbacks: tuple[Way, ...] = ()

    @cached_property
    def without_default(self) -> "Route":
        """Returns the route for a caller that has a default of its own."""
        return replace(self, ways=tuple(x for x in self.ways if x.plan is not DEFAULT))
