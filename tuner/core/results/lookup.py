"""Which row runs a problem.

`Lookup` in `templates/tables/types.hpp.j2` is the same rule in C++.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any


class RowOfCounts:
    """One problem, or the same one at each token count of an interval."""

    layer: str
    pass_: str
    first_tokens: int
    last_tokens: int
    problem: Any

    @property
    def axis(self) -> str:
        """An interval runs along n, but along k for a weight's gradient, which sums over tokens."""
        return "k" if self.pass_ == "backward_weights" else "n"

    def problem_at(self, count: int) -> Any:
        interval = self.first_tokens < self.last_tokens
        return replace(self.problem, **{self.axis: count}) if interval else self.problem

    def covers(self, problem: Any) -> bool:
        count, first, last = getattr(problem, self.axis), self.first_tokens, self.last_tokens
        inside = first == last or first <= count <= last
        return bool(inside and self.problem_at(count) == problem)


def choose_row(rows: Iterable[Any], problem: Any, layer: str | None = None) -> Any:
    """Returns the narrowest row that has the problem. Of equals, it prefers the layer's own."""
    return min(
        (row for row in rows if row.covers(problem)),
        key=lambda row: (row.last_tokens - row.first_tokens, row.layer != layer),
        default=None,
    )
