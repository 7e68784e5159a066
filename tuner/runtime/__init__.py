"""Runs a generated Python table on CuPy arrays or PyTorch tensors."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tuner import backends
from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.problem import Op, parse_op
from tuner.runtime import arrays, experts
from tuner.runtime.aliasing import aliased_input
from tuner.runtime.arrays import Layout
from tuner.runtime.dispatch import MODES, Dispatcher, Explanation, Match, Route
from tuner.runtime.dynamo import opaque_to_dynamo
from tuner.runtime.extras import (
    Extras,
    check_extras,
    parse_epilogue,
    parse_scalar,
    require_presence,
)
from tuner.runtime.layouts import Product, as_rows, readings
from tuner.runtime.quantised import check_format, check_x_scales, packed_layout
from tuner.runtime.tables import check_module, expert_layers, problem_of, quantization_of

# A graph may replay long after its runtime has been dropped, so only `close` frees these.
_captured: set[Dispatcher] = set()


class Runtime:
    """The tuned plans of one generated module, on one GPU.

    `mode` sets what a call with no tuned plan does: `prefer` runs the default, `require` raises
    `NotTunedError`, and `off` treats every call as a miss and runs the default. `insist` is
    `require`, and also raises where a row's winner cannot run but its library plan could.
    """

    def __init__(
        self,
        module: ModuleType,
        *,
        mode: str = "prefer",
        device: int | None = None,
        cublas: str | Path | None = None,
    ) -> None:
        if mode not in MODES:
            raise InputError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
        check_module(module)
        backend = backends.open_backend(device, cublas)
        self._layers = module.linear_layers
        self._experts = {
            name: problem_of(x.problem(1)) for name, x in expert_layers(module).items()
        }
        self._device = backend.device
        self._dispatcher = Dispatcher(module, backend, mode)
        self._dispatcher.warn_of_lost_gain(str(backend.blas.path))
        self._latest = Explanation(None, "nothing has run")
        self._closed = False
        self._finalizer = weakref.finalize(self, self._dispatcher.close)

    def match(self) -> Match:
        """Which table fits this device and library, and whether all of it will really run."""
        return self._dispatcher.match()

    def last_call(self) -> Explanation:
        """What the latest call, from any thread, ran and why."""
        return self._latest

    @opaque_to_dynamo
    def linear(
        self,
        name: str,
        x: Any,
        weight: Any,
        *,
        out: Any = None,
        bias: Any = None,
        residual: Any = None,
        scale_x: Any = None,
        scale_weight: Any = None,
        scale_y: Any = None,
        x_scales: Any = None,
        stream: Any = None,
    ) -> Any:
        """y[..., out] = x[..., in] · Wᵀ with the layer's epilogue. Autograd does not see it.

        A quantised layer's weight comes from `pack`, and its x has `x_scales` if it is in FP8.
        """
        if not isinstance(name, str) or name not in self._layers:
            raise InputError(f"no linear layer is named {name!r}; there are {list(self._layers)}")
        layer = self._layers[name]
        dtype, out_dtype, epilogue = (
            DType(layer.dtype),
            DType(layer.out_dtype),
            Epilogue(layer.epilogue),
        )
        require_presence(name, "bias", epilogue.has_bias, bias)
        require_presence(name, "residual", layer.residual, residual)
        quantization, index = quantization_of(layer), self._device.index
        check_format(name, quantization, weight)
        out_in = layer.weight_layout == "out_in"
        features = layer.out_features, layer.in_features
        x_layout = self._operand(name, "x", x, dtype, (*getattr(x, "shape", ())[:-1], features[1]))
        check_x_scales(name, quantization, x_layout, x_scales, index)
        scales, zero_points = (scale_x, scale_weight, scale_y), None
        if quantization.dtype:
            if any(scale is not None for scale in scales):
                raise InputError(
                    f"{name} is quantised, so it takes no scale_x, scale_weight or scale_y"
                )
            w_layout = packed_layout(name, quantization, weight, dtype, features, index)
            scales, zero_points = (x_scales, weight.scales, None), weight.zero_points
            weight = weight.weight
        else:
            w_dtype, shape = DType(layer.weight_dtype or dtype), features[:: 1 if out_in else -1]
            w_layout = self._operand(name, "weight", weight, w_dtype, shape)
        y_shape = *x_layout.shape[:-1], epilogue.outputs(features[0])
        spare_rows = -math.prod(y_shape[:-1]) % quantization.token_multiple if out is None else 0
        if out is None:
            if layer.beta and not layer.residual:
                raise InputError(f"{name} has a beta, so it adds to `out`; pass one")
            with self._device.current():  # CuPy allocates on the current one
                out = arrays.empty_like(
                    x, (*y_shape[:-1], layer.ldy), out_dtype, stream, spare_rows
                )
            out = out if layer.ldy == y_shape[-1] else out[..., : y_shape[-1]]
        y_rows = as_rows("out", self._operand(name, "out", out, out_dtype, y_shape))
        if layer.residual:
            rows = as_rows(
                "residual", self._operand(name, "residual", residual, out_dtype, y_shape)
            )
            if rows != y_rows and 0 not in y_shape:
                strides = f"{y_rows.strides}, not {rows.strides}"
                raise InputError(f"{name} needs residual to have the output's strides, {strides}")

        product = Product(
            ops=("N", "T" if out_in else "N"),
            layouts=(as_rows("x", x_layout), w_layout, y_rows),
            accumulate=layer.beta != 0,
            tf32=dtype is DType.TF32,
            epilogue=epilogue,
            bias_per_column=epilogue.has_bias or None,
            residual=layer.residual,
            quantization=quantization,
            quantize_inputs=bool(quantization.dtype and layer.quantize_inputs),
        )
        extras = Extras(bias, residual, scales, spare_rows, zero_points)
        self._run(product, (x, weight, out), (layer.alpha, layer.beta), extras, stream, name)
        return out

    @opaque_to_dynamo
    def experts(
        self,
        name: str,
        x: Any,
        expert_ids: Any,
        expert_weights: Any,
        gate_up: Any,
        down: Any,
        *,
        out: Any = None,
        gate_up_bias: Any = None,
        down_bias: Any = None,
        stream: Any = None,
    ) -> Any:
        """y[token] = Σ weight · down(gate(gate_up(x[token]))) over the experts that it chose.

        The ids are int32 [..., top_k] and their weights fp32. An id that is no expert adds nothing.
        gate_up is [experts, 2 · intermediate, hidden], and down [experts, hidden, intermediate].
        """
        if not isinstance(name, str) or name not in self._experts:
            raise InputError(f"no experts layer is named {name!r}; there are {list(self._experts)}")
        p, index = self._experts[name], self._device.index
        shape = arrays.layout_of("x", x, index).shape
        if out is None:
            with self._device.current():
                out = arrays.empty_like(x, shape, p.dtype, stream)
        stacks = (
            experts.GivenStack("gate_up", gate_up, gate_up_bias),
            experts.GivenStack("down", down, down_bias),
        )
        call = experts.arguments(name, p, (x, out), (expert_ids, expert_weights), stacks, index)
        if tokens := math.prod(shape[:-1]):
            with self._open():
                route = self._dispatcher.route(replace(p, n=tokens), experts.readings, name)
                assert route  # it has a reading
                self._launch(route, call._replace(stream=arrays.stream_of(stream, out)))
        return out

    @opaque_to_dynamo
    def gemm(
        self,
        transa: str,
        transb: str,
        alpha: complex,
        a: Any,
        b: Any,
        beta: complex,
        c: Any,
        stream: Any = None,
        *,
        tf32: bool = False,
        epilogue: str = "none",
        bias: Any = None,
        residual: Any = None,
        scale_a: Any = None,
        scale_b: Any = None,
        scale_c: Any = None,
    ) -> None:
        """C = beta · C + alpha · op(A) · op(B), in any order of memory. 3-D arrays are batches."""
        index, fused = self._device.index, parse_epilogue(epilogue)
        require_presence(f"epilogue {fused}", "bias", fused.has_bias, bias)
        scalars = parse_scalar("alpha", alpha), parse_scalar("beta", beta)
        a_layout, b_layout = arrays.layout_of("a", a, index), arrays.layout_of("b", b, index)
        c_layout = arrays.layout_of("c", c, index)
        if residual is not None:
            if arrays.layout_of("residual", residual, index) != c_layout:
                raise InputError("residual must have the type, shape and strides of c")
            if scalars[1] == 0:
                raise InputError("beta scales the residual, so it cannot be 0")
        product = Product(
            ops=(_by_first_letter(transa), _by_first_letter(transb)),
            layouts=(a_layout, b_layout, c_layout),
            accumulate=scalars[1] != 0,
            tf32=bool(tf32),
            epilogue=fused,
            bias_per_column=len(getattr(bias, "shape", (0,))) == 1 if fused.has_bias else None,
            residual=residual is not None,
        )
        extras = Extras(bias, residual, (scale_a, scale_b, scale_c))
        self._run(product, (a, b, c), scalars, extras, stream, None)

    def close(self) -> None:
        """Frees the workspaces. Graphs that captured this runtime's calls must not run again."""
        with self._dispatcher.lock:
            self._closed = True
            self._finalizer.detach()
            _captured.discard(self._dispatcher)
            self._dispatcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _operand(
        self, layer: str, name: str, array: Any, dtype: DType, shape: tuple[int, ...]
    ) -> Layout:
        layout = arrays.layout_of(name, array, self._device.index)
        if layout.dtype is not dtype.storage or layout.shape != shape:
            got = f"{layout.dtype} {layout.shape}"
            raise InputError(f"{layer} needs {name} to be {dtype.storage} {shape}, not {got}")
        return layout

    def _run(
        self,
        product: Product,
        operands: tuple[Any, Any, Any],
        scalars: tuple[complex, complex],
        extras: Extras,
        stream: Any,
        layer: str | None,
    ) -> None:
        with self._open():
            if not (route := self._dispatcher.route(product, readings, layer)):
                return
            handle = arrays.stream_of(stream, operands[2])
            check_extras(route.problem, *scalars, extras, self._device.index)
            a, b, c = map(arrays.address_of, operands)
            scale_a, scale_b, scale_c = map(arrays.address_of, extras.scales)
            if route.swapped:
                a, b, scale_a, scale_b = b, a, scale_b, scale_a
            call = Arguments(
                *(a, b, c, *scalars),
                workspace=0,
                stream=handle,
                bias=arrays.address_of(extras.bias),
                residual=arrays.address_of(extras.residual),
                scale_a=scale_a,
                scale_b=scale_b,
                scale_c=scale_c,
                spare_rows=extras.spare_rows,
                zero_points=arrays.address_of(extras.zero_points),
            )
            self._launch(route, call)

    @contextmanager
    def _open(self) -> Iterator[None]:
        with self._dispatcher.lock, self._device.current():
            if self._closed:
                raise InputError("this runtime is closed; make a new one")
            yield

    def _launch(self, route: Route, call: Arguments) -> None:
        if shared := aliased_input(route.problem, call):
            raise InputError(
                f"the output is also {shared}, in whole or part; give it memory of its own"
            )
        if self._finalizer.alive and self._device.is_capturing(call.stream):
            self._finalizer.detach()
            _captured.add(self._dispatcher)
        self._latest = self._dispatcher.run(route, call)


def _by_first_letter(mode: str) -> Op:
    """As KokkosBlas reads it, after the library names that a first letter would misread."""
    try:
        return parse_op(mode)
    except InputError:
        if str(mode)[:1].upper() not in ("N", "T", "C"):
            raise
        return parse_op(str(mode)[0])
