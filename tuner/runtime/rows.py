"""The rows that hold on one GPU, and which of them a problem takes."""

from collections.abc import Iterator
from dataclasses import replace

from tuner.core.problem import Problem
from tuner.core.results.lookup import choose_row
from tuner.core.target import Target
from tuner.kernels.cards import HOPPER
from tuner.runtime.layouts import without_idle_strides
from tuner.runtime.tables import Tables, TunedRow


def rows_for(rows: dict[Target, list[TunedRow]], here: Target) -> list[TunedRow]:
    """Returns a target's rows. With another library, those of our kernels still hold.

    So do those with FP8 products, whose plans that library then chooses.
    """
    if here in rows:
        return rows[here]
    cards = (x for x in rows if replace(x, version=here.version) == here)
    return [
        replace(x, plan=None, steps=x.steps.unpinned())
        for target in cards
        for x in rows[target]
        if x.steps and all(call.problem.is_quantised for call in x.steps.library_calls)
    ]


def bands_for(tables: Tables, architecture: int) -> list[TunedRow]:
    rows = tables.hopper_bands if architecture == HOPPER else tables.bands
    return [x for x in rows if x.steps and x.steps.architecture <= architecture]


class RowIndex:
    """Keeps `choose_row` from reading every row of a large table."""

    def __init__(self, rows: list[TunedRow]) -> None:
        self._by_sizes: dict[tuple[int, ...], list[tuple[int, TunedRow]]] = {}
        for place, row in enumerate(rows):
            sizes = {"m": row.problem.m, "n": row.problem.n, "k": row.problem.k}
            if row.first_tokens < row.last_tokens:
                sizes[row.axis] = 0
            self._by_sizes.setdefault(tuple(sizes.values()), []).append((place, row))

    def sized_like(self, p: Problem) -> Iterator[tuple[TunedRow, Problem]]:
        """Yields each row that has these m, n and k, with its problem at them."""
        keys = (p.m, p.n, p.k), (p.m, 0, p.k), (p.m, p.n, 0)
        for _, row in sorted(x for key in keys for x in self._by_sizes.get(key, ())):
            count, first, last = getattr(p, row.axis), row.first_tokens, row.last_tokens
            if first == last or first <= count <= last:
                yield row, row.problem_at(count)

    def covering(self, p: Problem) -> Iterator[TunedRow]:
        """Yields those that have the problem, in the table's order."""
        wanted = without_idle_strides(p)
        return (row for row, x in self.sized_like(p) if without_idle_strides(x) == wanted)

    def find(self, p: Problem, layer: str | None) -> tuple[TunedRow, Problem] | None:
        """Returns the row and its problem, which supplies any stride that arrays do not tell."""
        wanted = without_idle_strides(p)
        alike = [(row, x) for row, x in self.sized_like(p) if without_idle_strides(x) == wanted]
        if not alike:
            return None
        _, problem = min(alike, key=lambda found: (found[0].layer != layer, found[1] != p))
        return choose_row((row for row, _ in alike), problem, layer), problem
