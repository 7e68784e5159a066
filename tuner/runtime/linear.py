"""Checks the arrays of a call to a linear layer, and finds their addresses."""

import math
from typing import Any, NamedTuple

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.formats import format_named
from tuner.runtime import arrays, layouts
from tuner.runtime.arrays import Layout, Output, Place
from tuner.runtime.dispatch import Route
from tuner.runtime.extras import Extras, check_extras, require_presence
from tuner.runtime.layouts import Product, Reading, as_rows
from tuner.runtime.quantised import check_format, check_x_scales, packed_layout


class LinearArrays(NamedTuple):
    """Arrays, or None. The weight may be packed."""

    x: Any
    weight: Any
    out: Any
    bias: Any
    residual: Any
    scale_x: Any
    scale_weight: Any
    scale_y: Any
    x_scales: Any


class LinearLayer:
    """A generated `Linear`, on one GPU."""

    given = LinearArrays

    def __init__(self, name: str, layer: Any, device: int) -> None:
        self.name, self._layer, self._device = name, layer, device
        self._epilogue, self._format = Epilogue(layer.epilogue), format_named(layer.quantization)
        self._is_packed, self.token_multiple = bool(self._format.dtype), self._format.token_multiple
        self._out_dtype = DType(layer.out_dtype)
        outputs = self._epilogue.outputs(layer.out_features)
        self.output = Output(arrays.type_named(self._out_dtype), outputs, layer.ldy)

    def readings(self, given: LinearArrays) -> list[Reading]:
        """Raises `InputError` unless the arrays suit the layer."""
        name, layer, epilogue, format_ = self.name, self._layer, self._epilogue, self._format
        require_presence(name, "bias", epilogue.has_bias, given.bias)
        require_presence(name, "residual", layer.residual, given.residual)
        check_format(name, format_, given.weight)
        dtype, leading = DType(layer.dtype), getattr(given.x, "shape", ())[:-1]
        x = self._operand("x", given.x, dtype, (*leading, layer.in_features))
        check_x_scales(name, format_, x, given.x_scales, self._device)
        weight = self._weight(given, dtype)
        y = self._output(given, (*leading, self.output.width))
        product = Product(
            ops=("N", "T" if layer.weight_layout == "out_in" else "N"),
            layouts=(as_rows("x", x), weight, y),
            accumulate=layer.beta != 0,
            tf32=dtype is DType.TF32,
            epilogue=epilogue,
            bias_per_column=epilogue.has_bias or None,
            residual=layer.residual,
            quantization=format_,
            quantize_inputs=bool(format_.dtype and layer.quantize_inputs),
        )
        if found := layouts.readings(product):
            extras = Extras(given.bias, self._scales(given))
            check_extras(found[0].problem, layer.alpha, layer.beta, extras, self._device)
        return found

    def arguments(
        self, route: Route, given: LinearArrays, addresses: list[int], place: Place
    ) -> Arguments:
        """From the addresses that `glance` gave."""
        if self._is_packed:
            a, b, scale_b, zeros, _, bias, residual, _, _, scale_c, scale_a = addresses
        else:
            a, b, _, bias, residual, scale_a, scale_b, scale_c, _ = addresses
            zeros = 0
        if (scale_a | scale_b | scale_c) % arrays.ALIGNMENT:
            self.readings(given)  # which says whose they are
        if route.swapped:
            a, b, scale_a, scale_b = b, a, scale_b, scale_a
        c, stream, spare_rows = place
        head = a, b, c, self._layer.alpha, self._layer.beta, 0, stream, bias, residual
        return Arguments(*head, scale_a, scale_b, scale_c, 0, 0, spare_rows, zeros)

    def _scales(self, given: LinearArrays) -> tuple[Any, Any, Any]:
        if self._is_packed:
            return given.x_scales, given.weight.scales, None
        return given.scale_x, given.scale_weight, given.scale_y

    def _weight(self, given: LinearArrays, x_dtype: DType) -> Layout:
        name, layer = self.name, self._layer
        features = layer.out_features, layer.in_features
        if not self._is_packed:
            shape = features[:: 1 if layer.weight_layout == "out_in" else -1]
            dtype = DType(layer.weight_dtype or x_dtype)
            return self._operand("weight", given.weight, dtype, shape)
        if any(x is not None for x in (given.scale_x, given.scale_weight, given.scale_y)):
            raise InputError(
                f"{name} is quantised, so it takes no scale_x, scale_weight or scale_y"
            )
        return packed_layout(name, self._format, given.weight, x_dtype, features, self._device)

    def _output(self, given: LinearArrays, shape: tuple[int, ...]) -> Layout:
        """As rows."""
        name, layer = self.name, self._layer
        if given.out is not None:
            y = as_rows("out", self._operand("out", given.out, self._out_dtype, shape))
        elif layer.beta and not layer.residual:
            raise InputError(f"{name} has a beta, so it adds to `out`; pass one")
        else:
            sizes = math.prod(shape[:-1]), self.output.width
            y = as_rows("out", Layout(self._out_dtype.storage, sizes, (layer.ldy, 1)))
        if layer.residual:
            added = self._operand("residual", given.residual, self._out_dtype, shape)
            if (rows := as_rows("residual", added)) != y and 0 not in shape:
                strides = f"{y.strides}, not {rows.strides}"
                raise InputError(f"{name} needs residual to have the output's strides, {strides}")
        return y

    def _operand(self, name: str, array: Any, dtype: DType, shape: tuple[int, ...]) -> Layout:
        layout = arrays.layout_of(name, array, self._device)
        if layout.dtype is not dtype.storage or layout.shape != shape:
            got = f"{layout.dtype} {layout.shape}"
            raise InputError(f"{self.name} needs {name} to be {dtype.storage} {shape}, not {got}")
        return layout
