"""Lays out a roofline on logarithmic axes, in the units of an SVG."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tuner.core.target import Target
from tuner.kernels.prologues.byte_inputs import rated_type
from tuner.review.points import Point

LEFT, TOP, RIGHT, BOTTOM = 52, 12, 508, 292


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: int
    end: int

    @classmethod
    def around(cls, values: list[float], start: int, end: int) -> "Axis":
        return cls(min(values) / 1.6, max(values) * 1.6, start, end)

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        return [(self.place(10**power), f"{10**power:g}") for power in powers]


class Dot(NamedTuple):
    layer: str
    point: Point
    x: float
    untuned_y: float
    winner_y: float


class Roof(NamedTuple):
    dtype: str
    tflop_per_s: float
    gb_per_s: float
    corners: list[tuple[float, float]]


@dataclass(frozen=True)
class Roofline:
    x: Axis  # operations for each byte
    y: Axis  # TFLOP/s
    roofs: list[Roof]
    dots: list[Dot]


def roofline(points: list[tuple[str, Point]], target: Target) -> Roofline:
    """Each run measures the limits anew, so a type's roof is the highest that was seen."""
    gb_per_s = max(point.rates.ceiling_gb_per_s for _, point in points)
    peaks: dict[str, float] = {}
    for _, point in points:
        dtype, peak = rated_type(point.problem, target.capability), point.rates.ceiling_tflop_per_s
        peaks[dtype] = max(peaks.get(dtype, 0), peak)
    slope = gb_per_s / 1000

    places = [_coordinates(point) for _, point in points]
    ridges = [peak / slope for peak in peaks.values()]
    x = Axis.around([*(place[0] for place in places), *ridges, 2 * max(ridges)], LEFT, RIGHT)
    rates = [rate for place in places for rate in place[1:]]
    y = Axis.around([*rates, *peaks.values(), x.low * slope], BOTTOM, TOP)

    def roof(dtype: str, peak: float) -> Roof:
        corners = (x.low, x.low * slope), (peak / slope, peak), (x.high, peak)
        return Roof(dtype, peak, gb_per_s, [(x.place(a), y.place(b)) for a, b in corners])

    dots = [
        Dot(layer, point, x.place(intensity), y.place(untuned), y.place(winner))
        for (layer, point), (intensity, untuned, winner) in zip(points, places, strict=True)
    ]
    return Roofline(x, y, [roof(*pair) for pair in sorted(peaks.items())], dots)


def _coordinates(point: Point) -> tuple[float, float, float]:
    p = point.problem
    intensity = p.flops / (p.weight_bytes + p.activation_bytes)
    return intensity, p.flops / point.untuned_us / 1e6, p.flops / point.winner_us / 1e6
