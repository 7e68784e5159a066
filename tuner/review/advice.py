"""Changes of shape that would pay more than tuning. Each says whether it was measured."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from typing import NamedTuple

from tuner.core.model import Layer, Model
from tuner.core.problem import LAUNCH_US, Problem
from tuner.core.siblings import share_an_input
from tuner.core.tokens import Counts
from tuner.review.points import Point, ideal_us

ALIGNED_BYTES = 16
# What the library's kernels reach of the ceiling on a large, aligned product.
LIBRARY_SHARE = 0.85
WORTH_SAYING = 1.05
MOST_PADDING = 1.25
NEARLY_FREE = 1.25


class Advice(NamedTuple):
    measured: bool
    text: str


def advise(point: Point, others: Iterable[Point], layer: Layer, model: Model) -> list[Advice]:
    """`others` were measured on the same target, under the same conditions."""
    larger = [other for other in others if _holds(other.problem, point.problem)]
    names = {"m": "out_features", "n": "tokens", "k": "in_features"} if layer.linear else {}
    counts = [call.tokens for call in layer.calls if call.tokens]
    if layer.experts:  # their sizes are aligned already, and they have no siblings
        return [*_batching(point, larger, {"n": "tokens"}, counts)]
    batching = _batching(point, larger, names, counts)
    return [*_padding(point, larger, names), *batching, *_fusing(point, layer, model)]


def _padding(point: Point, larger: list[Point], names: dict[str, str]) -> Iterator[Advice]:
    p, aligned = point.problem, _aligned(point.problem)
    near = [
        x
        for x in larger
        if x.problem == _aligned(x.problem)
        and all(getattr(x.problem, size) <= MOST_PADDING * getattr(aligned, size) for size in "mnk")
    ]
    if best := min(near, key=lambda x: x.winner_us, default=None):
        padded, microseconds, takes = best.problem, best.winner_us, "takes"
    elif aligned != p:
        padded, takes = aligned, "should take about"
        microseconds = ideal_us(aligned, point.rates, LIBRARY_SHARE)
    else:
        return

    keys = [x for x in "mnk" if getattr(padded, x) != getattr(p, x)]
    keys = keys or [x for x in ("lda", "ldb", "ldc") if getattr(padded, x) != getattr(p, x)]
    changes = [f"{names.get(x, x)} from {getattr(p, x)} to {getattr(padded, x)}" for x in keys]
    text = f"Pad {' and '.join(changes)}: that {takes} {microseconds:.1f} us"
    if aligned != p:
        text += f", since the library's fast kernels need multiples of {ALIGNED_BYTES} bytes"
    gain, library_us = point.winner_us / microseconds, point.outcome.best_library.microseconds
    if gain >= WORTH_SAYING:
        yield Advice(bool(best), f"{text}. It gains {gain:.2f}x over the winner.")
    elif aligned != p and library_us / microseconds >= WORTH_SAYING:
        caveat = f"but without generated kernels it gains {library_us / microseconds:.2f}x"
        yield Advice(bool(best), f"{text}. The winner is as fast, {caveat}.")


def _batching(
    point: Point, larger: list[Point], names: dict[str, str], listed: list[Counts]
) -> Iterator[Advice]:
    p = point.problem
    cheap = [
        x
        for x in larger
        if (x.problem.m, x.problem.k) == (p.m, p.k)
        and x.problem.n >= 2 * p.n
        and x.winner_us <= NEARLY_FREE * point.winner_us
    ]
    if best := max(cheap, key=lambda x: x.problem.n, default=None):
        ratio = best.winner_us / point.winner_us
        takes = f"the call takes {best.winner_us:.1f} us, or {ratio:.2f}x as long as at {p.n}"
        text = f"Batch more: with {names.get('n', 'n')} at {best.problem.n}, {takes}."
        if names and not any(x.first <= best.problem.n <= x.last for x in listed):
            text += " Add that count to `tokens` and tune, or it runs the default."
        yield Advice(True, text)


def _fusing(point: Point, layer: Layer, model: Model) -> Iterator[Advice]:
    def input_of(other: Layer) -> object:
        if not (x := other.linear) or x.residual:
            return None
        return x.dtype, x.quantization, x.in_features, x.weight_layout, x.epilogue

    alike = [
        x.name
        for x in model.layers
        if input_of(x) == input_of(layer) and share_an_input(layer.name, x.name)
    ]
    if input_of(layer) and alike and point.floor_us < LAUNCH_US:
        saving = min(LAUNCH_US, point.winner_us - point.floor_us)
        yield Advice(
            False,
            f"If it shares its input with {' and '.join(alike[:3])}, join them, as `import --fuse` "
            f"does: one launch fewer saves about {saving:.1f} us.",
        )


def _holds(big: Problem, small: Problem) -> bool:
    """Says whether `small`, padded with zeros, could be run as `big`."""
    sizes = "m", "n", "k", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c"
    pairs = ((x.name, getattr(big, x.name), getattr(small, x.name)) for x in fields(Problem))
    return all(x >= y if key in sizes else x == y for key, x, y in pairs) and big != small


def _aligned(p: Problem) -> Problem:
    """Pads each matrix's contiguous size and leading dimension to whole 16 bytes."""
    step = max(1, ALIGNED_BYTES // min(p.a_dtype.size, p.out_dtype.size))
    contiguous = "m", "m" if p.transa == "N" else "k", "k" if p.transb == "N" else "n"
    keys = *contiguous, "lda", "ldb", "ldc"
    sizes = {key: -(-getattr(p, key) // step) * step for key in keys}
    if all(size == getattr(p, key) for key, size in sizes.items()):
        return p
    one = replace(p, **sizes, batch=1)
    strides = {f"stride_{x}": getattr(one, x).ld * getattr(one, x).cols for x in "abc"}
    return replace(one, batch=p.batch, **strides) if p.batch > 1 else one
