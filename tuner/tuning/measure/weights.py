"""Copies of one product's weights on the device, with their scales, zero points and bias."""

from collections.abc import Callable

from tuner.backends.interface import Probes, Span, Values
from tuner.core.dtypes import DType
from tuner.core.problem import Problem

ALIGNMENT = 256
# These are the bytes of e4m3 scales: from 0 to 3.75, and for whole numbers from 1 on.
_E4M3_SCALES, _WHOLE_E4M3_SCALES = range(0x48), range(0x38, 0x48)


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def copy_sizes(product: Problem, experts: int = 0) -> tuple[int, ...]:
    """Returns the bytes of one copy's numbers, scales and zero points, for all the experts."""
    p, numbers = product, product.a_dtype.bytes_of(product.a.extent)
    return tuple(
        aligned(x * (experts or 1)) for x in (numbers, p.a_scale_bytes, p.zero_point_bytes)
    )


def bias_bytes(product: Problem, experts: int = 0) -> int:
    size = product.bias_dtype.bytes_of(product.m * (experts or 1))
    return aligned(size) * product.epilogue.has_bias


class Weights:
    def __init__(
        self, product: Problem, experts: int, copies: int, allocate: Callable[[int], Span]
    ) -> None:
        self._product, self._sizes = product, copy_sizes(product, experts)
        self._scale_bytes = product.a_scale_bytes * (experts or 1)
        self._spans = [allocate(copies * size) for size in self._sizes]
        self.numbers, self.bias = self._spans[0], allocate(bias_bytes(product, experts))

    def addresses(self, copy: int) -> list[int]:
        """Returns where a copy's numbers, scales and zero points start."""
        return [x.address + copy * size for x, size in zip(self._spans, self._sizes, strict=True)]

    def first_copy(self) -> list[Span]:
        return [Span(x, size) for x, size in zip(self.addresses(0), self._sizes, strict=True)]

    def fill(self, probes: Probes, copies: int, values: Values, bias_unit: float) -> None:
        """Scales differ from group to group. Those of random weights are as small as a model's."""
        p = self._product
        numbers, scales, zero_points = (
            Span(start, copies * size)
            for start, size in zip(self.addresses(0), self._sizes, strict=True)
        )
        if p.a_dtype.bits < 8:
            probes.fill_bytes(numbers, values.seed, range(256))
        else:
            probes.fill(numbers, p.a_dtype, values, 1 if p.is_quantised else 2.0**-values.shift)
        if p.is_quantised:
            self._fill_scales(probes, scales, values.other(5))
        if zero_points.size:
            probes.fill_bytes(zero_points, values.other(7).seed, range(16))
        if self.bias.size:
            probes.fill(self.bias, p.bias_dtype, values.other(4), bias_unit)

    def _fill_scales(self, probes: Probes, scales: Span, values: Values) -> None:
        p, grid = self._product, self._product.quantization.weight_grid
        dtype, shift = p.quantization.scale_dtype(p.dtype), values.shift
        if not (p.a_dtype.is_fp8 or values.limit):
            shift += 3 if p.quantization.has_row_scale else max(p.a_dtype.bits, 6)
        if p.quantization.has_row_scale:
            choices, pitch = (
                _WHOLE_E4M3_SCALES if values.limit else _E4M3_SCALES,
                grid.bytes_of(1, p.k, dtype),
            )
            probes.fill_bytes(scales, values.seed, choices)
            for start in range(scales.address, scales.address + scales.size, self._sizes[1]):
                rows = Span(start, self._scale_bytes)
                probes.fill_scales(rows, DType.FP32, values, 2.0**-shift, pitch)
        elif dtype is DType.UINT8:
            probes.fill_bytes(scales, values.seed, range(126 - shift, 130 - shift))
        else:
            probes.fill_scales(scales, dtype, values, 2.0**-shift)
