"""Runs a generated Python table on CuPy arrays or PyTorch tensors."""

import inspect
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tuner import backends
from tuner.backends.interface import Arguments
from tuner.core.errors import InputError, NotTunedError
from tuner.core.model import Experts, Linear, layers_that_serve
from tuner.core.problem import parse_op
from tuner.core.problem_fields import Op
from tuner.runtime import arrays, checks, streams
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.dispatch import MODES
from tuner.runtime.dynamo import opaque_to_dynamo
from tuner.runtime.layer import BoundLayer, Layer
from tuner.runtime.layouts import Product, readings
from tuner.runtime.routes import Explanation, Match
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
        self._table = DeviceTable(tables, backend, mode)
        self._table.dispatcher.warn_of_lost_gain(str(backend.blas.path))
        self._layers = {name: Layer(self._table, name, x) for name, x in tables.named.items()}

    def match(self) -> Match:
        """Says which table fits this device and library, and whether all of it will really run."""
        return self._table.dispatcher.match()

    def last_call(self) -> Explanation:
        """Says what the latest call, from any thread, ran and why."""
        return self._table.latest

    def find(self, **keys: object) -> str:
        """Returns the name of the layer that a config's keys describe, or raises `NotTunedError`.

        A layer that may not round x also serves where the keys would allow that, and one with no
        `total_experts` where they give some.
        """
        from tuner.config import read_layer  # which is slow to import

        wanted = read_layer(keys)
        kin = {x: y.described for x, y in self._layers.items() if type(y.described) is type(wanted)}
        for name in (x for each in layers_that_serve(wanted) for x in kin if kin[x] == each):
            return name
        reason = "the table has no layer with " + ", ".join(f"{x}={y}" for x, y in keys.items())
        if kin:
            differences = {x: _keys(y).items() - _keys(wanted).items() for x, y in kin.items()}
            # Another format is further off than another size of group.
            word = wanted.quantization.word
            nearest = min(
                kin, key=lambda x: (len(differences[x]), kin[x].quantization.word != word)
            )
            has = ", ".join(sorted(f"{x}={y}" for x, y in differences[nearest]))
            reason += f"; the nearest is {nearest}, which has {has}"
        raise NotTunedError(reason)

    def token_counts(self, name: str) -> frozenset[int]:
        """Returns the token counts at which the layer has a tuned row that holds on this GPU."""
        return frozenset(self._layer(name).token_counts)

    def bind(self, name: str, *weights: Any, **others: Any) -> BoundLayer:
        """Joins a layer to the weights, biases and `scale_weight` that its calls would take."""
        layer = self._layer(name)
        self._table.check_open()
        check = layer.signature.check_weights
        try:
            named = inspect.signature(check).bind(*weights, **others).arguments
        except TypeError as error:
            raise InputError(f"{name} cannot be bound so: {error}") from None
        check(**named)
        given = {key: array for key, array in named.items() if array is not None}
        return BoundLayer(layer, getattr(self, layer.signature.kind), given)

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
        """Returns y[..., out] = x[..., in] · Wᵀ with the layer's epilogue, unseen by autograd.

        A quantised layer's weight comes from `pack`, and its x has `x_scales` if it is in FP8.
        """
        layer = self._layer(name, "linear")
        weights = checks.unpacked(name, layer.signature.word, weight)
        given = out, x, *weights, bias, residual, scale_x, scale_weight, scale_y, x_scales
        return layer.call(given, stream)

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
        """Returns y[token] = Σ weight · down(gate(gate_up(x[token]))) over its chosen experts.

        The ids are int32 [..., top_k] and their weights fp32. An id that is no expert adds nothing.
        gate_up is [experts, 2 · intermediate, hidden], and down [experts, hidden, intermediate].
        """
        layer = self._layer(name, "experts")
        stacks = layer.signature.stacks(gate_up, down, gate_up_bias, down_bias)
        return layer.call((out, x, expert_ids, expert_weights, *stacks), stream)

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
        """Sets C = beta · C + alpha · op(A) · op(B), in any memory order. 3-D means a batch."""
        table, fused = self._table, checks.parse_epilogue(epilogue)
        index = table.device.index
        checks.require_presence(f"epilogue {fused}", "bias", fused.has_bias, bias)
        scalars = checks.parse_scalar("alpha", alpha), checks.parse_scalar("beta", beta)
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
        with table.dispatcher.lock, table.device.current():
            table.check_open()
            if not (route := table.dispatcher.route(product, readings)):
                return
            handle = streams.current_of(c) if stream is None else streams.handle_of(stream)
            checks.check_extras(route.problem, *scalars, bias, scales, index)
            if route.swapped:
                a, b, scales = b, a, (scale_b, scale_a, scale_c)
            a, b, c, *rest = map(arrays.address_of, (a, b, c, bias, residual, *scales))
            table.launch(route, Arguments(a, b, c, *scalars, 0, handle, *rest))

    def close(self) -> None:
        """Frees the workspaces. Graphs that captured this runtime's calls must not run again."""
        self._table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _layer(self, name: str, kind: str = "") -> Any:
        layer = self._layers.get(name) if isinstance(name, str) else None
        if layer is None or kind not in ("", layer.signature.kind):
            names = [x for x, y in self._layers.items() if kind in ("", y.signature.kind)]
            what = f"{kind} layer" if kind else "layer"
            raise InputError(f"no {what} is named {name!r}; there are {names}")
        return layer


def _keys(layer: Linear | Experts) -> dict[str, object]:
    """Returns a layer as a config's keys, without the strides that follow from its sizes."""
    keys = asdict(layer) | layer.quantization.keys
    if isinstance(layer, Linear):
        implied = {"ldx": layer.in_features, "ldy": layer.problem(1).outputs}
        keys |= {key: "packed" for key, size in implied.items() if keys[key] == size}
    elif not layer.total_experts:
        keys["total_experts"] = "none"
    return keys


def _by_first_letter(mode: str) -> Op:
    """Reads a transpose by its first letter, as KokkosBlas does, unless it is a library's name."""
    try:
        return parse_op(mode)
    except InputError:
        if str(mode)[:1].upper() not in ("N", "T", "C"):
            raise
        return parse_op(str(mode)[0])
