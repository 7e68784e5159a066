"""Runs a generated Python table on CuPy arrays or PyTorch tensors."""

from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tuner import backends
from tuner.backends.interface import Arguments
from tuner.core.errors import InputError
from tuner.core.problem import parse_op
from tuner.core.problem_fields import Op
from tuner.runtime import arrays, experts, linear, streams
from tuner.runtime.caller import Caller
from tuner.runtime.dispatch import MODES, Explanation, Match
from tuner.runtime.dynamo import is_traced, opaque_to_dynamo
from tuner.runtime.extras import (
    Extras,
    check_extras,
    parse_epilogue,
    parse_scalar,
    require_presence,
)
from tuner.runtime.layouts import Product, readings
from tuner.runtime.tables import load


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
        tables = load(module)
        backend = backends.open_backend(device, cublas)
        self._caller = Caller(tables, backend, mode)
        self._caller.dispatcher.warn_of_lost_gain(str(backend.blas.path))

    def match(self) -> Match:
        """Which table fits this device and library, and whether all of it will really run."""
        return self._caller.dispatcher.match()

    def last_call(self) -> Explanation:
        """What the latest call, from any thread, ran and why."""
        return self._caller.latest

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
        given = linear.LinearArrays(
            x, weight, out, bias, residual, scale_x, scale_weight, scale_y, x_scales
        )
        return self._call("linear", self._caller.linears, name, given, stream)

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
        biases = gate_up_bias, down_bias
        given = experts.ExpertsArrays(x, expert_ids, expert_weights, gate_up, down, out, *biases)
        return self._call("experts", self._caller.experts, name, given, stream)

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
        caller, fused = self._caller, parse_epilogue(epilogue)
        index = caller.device.index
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
        scales = scale_a, scale_b, scale_c
        with caller.dispatcher.lock, caller.device.current():
            if not (route := caller.route(product, readings, None)):
                return
            handle = streams.current_of(c) if stream is None else streams.handle_of(stream)
            check_extras(route.problem, *scalars, Extras(bias, scales), index)
            if route.swapped:
                a, b, scales = b, a, (scale_b, scale_a, scale_c)
            a, b, c, *rest = map(arrays.address_of, (a, b, c, bias, residual, *scales))
            caller.launch(route, Arguments(a, b, c, *scalars, 0, handle, *rest))

    def close(self) -> None:
        """Frees the workspaces. Graphs that captured this runtime's calls must not run again."""
        self._caller.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, kind: str, layers: dict[str, Any], name: str, given: Any, stream: Any) -> Any:
        if not isinstance(name, str) or name not in layers:
            raise InputError(f"no {kind} layer is named {name!r}; there are {list(layers)}")
        if stream is None and is_traced(given.x):
            from tuner.pytorch import runtime_operators

            return runtime_operators.call(self._caller.handle, layers[name], given)
        return self._caller.run(layers[name], given, stream)


def _by_first_letter(mode: str) -> Op:
    """As KokkosBlas reads it, after the library names that a first letter would misread."""
    try:
        return parse_op(mode)
    except InputError:
        if str(mode)[:1].upper() not in ("N", "T", "C"):
            raise
        return parse_op(str(mode)[0])
