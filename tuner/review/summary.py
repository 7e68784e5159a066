"""What a model gains on one target: by layer and token count, and in a whole step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from tuner.core.model import Call, Layer, Model, names_of
from tuner.core.problem import Pass
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import RangeResult, Result, Results
from tuner.core.target import Target
from tuner.review.bounds import with_bounds
from tuner.review.points import Point, mean_speedup, measured_points, point_at
from tuner.review.running import Running

ANY = 0  # the column of calls that have no token count, which are part of every step


@dataclass(frozen=True)
class SummaryRow:
    label: str
    shape: str
    count: int
    cells: dict[int, Point]  # by token count


@dataclass(frozen=True)
class ModelStep:
    """Every row's time at one token count, weighted by `count`."""

    tokens: int
    untuned_us: float
    winner_us: float
    is_bound: bool  # Some peer was not timed, so the gain is at least this.
    is_timed: bool  # No count lies inside an interval.
    missing: list[str]  # the rows that have no result at this count

    @property
    def speedup(self) -> float:
        return self.untuned_us / self.winner_us


@dataclass(frozen=True)
class Summary:
    target: Target
    speedup: float  # the geometric mean, with a range as one problem
    tuned: int
    untuned: list[str]
    columns: list[int]
    rows: list[SummaryRow]
    steps: list[ModelStep]
    points: list[tuple[str, Point]]  # all that were measured, by layer
    warnings: list[str]

    @property
    def peers(self) -> list[str]:
        """Returns what was timed in place of a default of ours."""
        peers = (x.outcome.peer for _, x in self.points if not x.is_bound)
        return sorted({peer.runs for peer in peers if peer})

    @property
    def is_bound(self) -> bool:
        return any(x.is_bound for _, x in self.points)


def summarise(model: Model, target: Target, results: Results) -> Summary:
    coverage = Coverage(results := with_bounds(results, target))
    found = {x: each for x in model.calls if (each := coverage.results_for(x, model.conditions))}
    distinct = {x.key: (call, x) for call, each in reversed(found.items()) for x in each}.values()
    columns = sorted({n for x, each in found.items() for y in each for n in _counts_shown(x, y)})
    running = Running(model, results)
    rows = [row for layer in model.layers for row in _rows(layer, running, columns)]
    # From a generator, `geometric_mean` would take an `InputError` for a fault of its own.
    speedups = [mean_speedup(result) for _, result in distinct]
    return Summary(
        target=target,
        speedup=geometric_mean(speedups),
        tuned=len(distinct),
        untuned=names_of(x for x in model.calls if not coverage.whole(x, model.conditions)),
        columns=columns,
        rows=rows,
        steps=[_step(rows, n) for n in columns if n != ANY or len(columns) == 1],
        points=[(call.layer, x) for call, result in distinct for x in measured_points(result)],
        warnings=[
            *(f"{call}: {text}" for call, result in distinct for text in result.warnings),
            *(
                f"{x}: {x.problem} is left out of the tables, which show the longest sequences"
                for layer in model.layers
                for x in _left_out(layer)
            ),
        ],
    )


def _left_out(layer: Layer) -> list[Call]:
    """Returns the attention calls whose tokens another has too, in fewer and longer sequences."""
    least: dict[object, int] = {}
    calls = sorted((x for x in layer.calls if x.tokens), key=lambda x: x.problem.batch)
    return [
        x for x in calls if x.problem.batch > least.setdefault((x.pass_, x.tokens), x.problem.batch)
    ]


def _counts_shown(call: Call, result: Result | RangeResult) -> list[int]:
    """A range is shown at its ends, and at the powers of two between them."""
    if not call.tokens:
        return [ANY]
    counts = result.range.counts if isinstance(result, RangeResult) else call.tokens
    powers = (2**i for i in range(counts.last.bit_length()))
    return [*counts, *(n for n in powers if n > counts.first)]


def _rows(layer: Layer, running: Running, columns: list[int]) -> Iterator[SummaryRow]:
    groups: dict[object, list[Call]] = {}
    left_out = {*_left_out(layer)}
    for call in (x for x in layer.calls if x not in left_out):
        groups.setdefault((call.pass_, None if call.tokens else call.problem), []).append(call)
    for calls in groups.values():
        first = calls[0]
        cells: dict[int, Point] = {}
        for call in calls:
            for n in [n for n in columns if n in call.tokens.each] if call.tokens else [ANY]:
                if row := running.row(call, n):
                    cells[n] = point_at(row.result, n)
        label = layer.name if first.pass_ is Pass.FORWARD else f"{layer.name} {first.pass_}"
        yield SummaryRow(label, _shape(layer, calls), layer.count, cells)


def _shape(layer: Layer, calls: list[Call]) -> str:
    if layer.linear:
        return f"{layer.linear.out_features} × {layer.linear.in_features}"
    if x := layer.experts:
        sizes = f"hidden {x.hidden_size}, intermediate {x.intermediate_size}"
        return f"{sizes}, {x.problem(1).router.describe()}"
    return f"{calls[0].problem} and others" if len(calls) > 1 else str(calls[0].problem)


def _step(rows: list[SummaryRow], tokens: int) -> ModelStep:
    points = [(row, row.cells.get(tokens) or row.cells.get(ANY)) for row in rows]
    return ModelStep(
        tokens=tokens,
        untuned_us=math.fsum(row.count * x.untuned_us for row, x in points if x),
        winner_us=math.fsum(row.count * x.winner_us for row, x in points if x),
        is_bound=any(x.is_bound for _, x in points if x),
        is_timed=all(x.is_timed for _, x in points if x),
        missing=[row.label for row, x in points if not x],
    )
