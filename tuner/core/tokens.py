"""A problem at every token count of a range."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from tuner.core.problem import Pass, Problem

# Tuning asks the library what it would run at every count of a range.
MAX_RANGE = 65536

Axis = Literal["n", "k"]


def is_power_of_two(count: int) -> bool:
    return count.bit_count() == 1


class Counts(NamedTuple):
    """Token counts, with both ends included."""

    first: int
    last: int

    @property
    def each(self) -> range:
        return range(self.first, self.last + 1)

    def holds(self, other: "Counts") -> bool:
        return self.first <= other.first and other.last <= self.last

    def meets(self, other: "Counts") -> bool:
        return self.first <= other.last and other.first <= self.last

    def cut_after(self, ends: Iterable[int]) -> list["Counts"]:
        inside = {end for end in ends if self.first <= end < self.last}
        edges = self.first - 1, *sorted(inside), self.last
        return [Counts(before + 1, last) for before, last in pairwise(edges)]

    def cut_around(self, others: Iterable["Counts"]) -> list["Counts"]:
        """Cuts so that each part lies wholly inside or outside each of the others."""
        return self.cut_after(end for x in others for end in (x.first - 1, x.last))

    def __str__(self) -> str:
        return str(self.last) if self.first == self.last else f"{self.first}..{self.last}"


def axis_of(which: Pass) -> Axis:
    """Tells which size of a layer's GEMM is its token count. A weight's gradient sums over it."""
    return "k" if which is Pass.BACKWARD_WEIGHTS else "n"


@dataclass(frozen=True)
class TokenRange:
    problem: Problem  # at the last count
    first: int
    axis: Axis = "n"

    def __post_init__(self) -> None:
        if not 1 <= self.first <= self.last:
            raise ValueError(f"{self.first}..{self.last} is not a range of token counts")

    @property
    def last(self) -> int:
        return self.problem.n if self.axis == "n" else self.problem.k

    @property
    def counts(self) -> Counts:
        return Counts(self.first, self.last)

    @property
    def fixed(self) -> tuple[object, ...]:
        """Returns all that its problem's ranges have in common, whatever their counts."""
        p = self.problem
        return self.axis, *(getattr(p, x.name) for x in fields(p) if x.name != self.axis)

    def at(self, tokens: int) -> Problem:
        if self.axis == "n":
            return replace(self.problem, n=tokens)
        return replace(self.problem, k=tokens)

    def over(self, counts: Counts) -> "TokenRange":
        return TokenRange(self.at(counts.last), counts.first, self.axis)

    def __str__(self) -> str:
        return self.problem.describe(**{self.axis: self.counts})


# What is tuned as one, and has one result.
Subject = Problem | TokenRange


def as_range(subject: Subject) -> TokenRange:
    """Returns a problem as a range of one count. Only a weight's gradient transposes its B."""
    if isinstance(subject, TokenRange):
        return subject
    if subject.transb == "N":
        return TokenRange(subject, subject.n)
    return TokenRange(subject, subject.k, "k")
