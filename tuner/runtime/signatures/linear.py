"""Checks the arrays of a call to a linear layer, and says which operand each is."""

import math
from typing import Any, NamedTuple

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.model import Linear
from tuner.runtime import arrays, checks, layouts
from tuner.runtime.arrays import Layout
from tuner.runtime.layouts import Product, Reading, as_rows


class LinearArrays(NamedTuple):
    """The arrays of a call, in order. It may stop after the bias."""

    out: Any
    x: Any
    weight: Any
    scales: Any
    zero_points: Any
    bias: Any
    residual: Any = None
    scale_x: Any = None
    scale_weight: Any = None
    scale_y: Any = None
    x_scales: Any = None


class LinearSignature:
    kind = "linear"

    def __init__(self, name: str, layer: Linear, device: int) -> None:
        self._name, self._layer, self._device = name, layer, device
        self._problem, self.word = layer.problem(1), layer.quantization.word
        self.scalars = layer.alpha, layer.beta
        # These name the operand of each of `LinearArrays`, where the output is row-major.
        scales = "- - bias residual scale_b scale_a scale_c -"
        if self._problem.is_quantised:
            scales = "scale_a zero_points bias residual - - - scale_b"
        self.operands = f"c b a {scales}".split()

    def check_weights(self, weight: Any, *, bias: Any = None, scale_weight: Any = None) -> None:
        """Also refuses a weight that a call would take, but with no tuned plan."""
        name, p, device = self._name, self._problem, self._device
        weights = checks.unpacked(name, self.word, weight)
        layout = self._weight(LinearArrays(None, None, *weights, bias, scale_weight=scale_weight))
        if not layout.is_contiguous:
            raise InputError(
                f"{name} needs weight to be contiguous, not of strides {layout.strides}"
            )
        checks.check_alignment("weight", arrays.address_of(weights[0]))
        checks.check_extras(p, 1, 0, bias, (None, scale_weight, None), device)

    def readings(self, call: tuple[Any, ...]) -> list[Reading]:
        """Raises `InputError` unless the arrays suit the layer."""
        name, layer, given = self._name, self._layer, LinearArrays(*call)
        checks.require_presence(name, "residual", layer.residual, given.residual)
        leading = getattr(given.x, "shape", ())[:-1]
        x = self._operand("x", given.x, layer.dtype, (*leading, layer.in_features))
        checks.check_x_scales(name, layer.quantization, x, given.x_scales, self._device)
        weight = self._weight(given)
        product = Product(
            ops=("N", "T" if layer.weight_layout == "out_in" else "N"),
            layouts=(as_rows("x", x), weight, self._output_rows(given, leading)),
            accumulate=layer.beta != 0,
            tf32=layer.dtype is DType.TF32,
            epilogue=layer.epilogue,
            bias_per_column=layer.epilogue.has_bias or None,
            residual=layer.residual,
            quantization=layer.quantization,
            quantize_inputs=layer.quantize_inputs,
            gate_limit=layer.gate_limit,
        )
        if found := layouts.readings(product):
            extras = given.bias, (given.scale_x, given.scale_weight, given.scale_y)
            checks.check_extras(found[0].problem, layer.alpha, layer.beta, *extras, self._device)
        return found

    def check_addresses(self, given: tuple[Any, ...], addresses: list[int]) -> None:
        """Refuses scales that are not aligned. Any other such array only loses the tuned plan."""
        if math.gcd(arrays.ALIGNMENT, addresses[3], *addresses[7:]) != arrays.ALIGNMENT:
            self.readings(given)  # which says whose they are

    def _weight(self, given: LinearArrays) -> Layout:
        """Returns the weight's layout, in numbers and not in bytes."""
        name, p = self._name, self._problem
        checks.require_presence(name, "bias", p.epilogue.has_bias, given.bias)
        if not p.is_quantised:
            return self._operand("weight", given.weight, p.a_dtype, (p.a.cols, p.a.rows))
        if any(x is not None for x in (given.scale_x, given.scale_weight, given.scale_y)):
            lacks = "it takes no scale_x, scale_weight or scale_y"
            raise InputError(f"{name} is quantised, so {lacks}")
        checks.check_packed(name, p, (given.weight, given.scales, given.zero_points), self._device)
        return Layout(p.a_dtype, (p.m, p.k), (p.k, 1))

    def _output_rows(self, given: LinearArrays, leading: tuple[int, ...]) -> Layout:
        name, layer, width = self._name, self._layer, self._problem.outputs
        if given.out is not None:
            y = as_rows("out", self._operand("out", given.out, layer.out_dtype, (*leading, width)))
        elif layer.beta and not layer.residual:
            raise InputError(f"{name} has a beta, so it adds to `out`; pass one")
        else:
            sizes = math.prod(leading), width
            y = as_rows("out", Layout(layer.out_dtype.storage, sizes, (layer.ldy, 1)))
        if layer.residual:
            added = self._operand("residual", given.residual, layer.out_dtype, (*leading, width))
            if (rows := as_rows("residual", added)) != y and 0 not in leading:
                strides = f"{y.strides}, not {rows.strides}"
                raise InputError(f"{name} needs residual to have the output's strides, {strides}")
        return y

    def _operand(self, name: str, array: Any, dtype: DType, shape: tuple[int, ...]) -> Layout:
        layout = arrays.layout_of(name, array, self._device)
        if layout.dtype is not dtype.storage or layout.shape != shape:
            got = f"{layout.dtype} {layout.shape}"
            raise InputError(f"{self._name} needs {name} to be {dtype.storage} {shape}, not {got}")
        return layout
