"""Switches transformers' experts modules, which look up their function in a registry at each call.

A switched module has a config of its own that names ours. The model's stays as it is, since
`generate` changes that one's choice, and the modules that are left still follow it.
"""

import copy
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from tuner.core.epilogue import Epilogue
from tuner.core.errors import FieldError, InputError
from tuner.core.model import Experts
from tuner.core.weight_format import UNQUANTISED
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.formats.mxfp4 import MXFP4
from tuner.importers.models.mixtures import UNREGISTERED, Mixture, is_registered, mixture_of
from tuner.pytorch import counting, experts_operator, fp8_scales, launch, layers, quantised
from tuner.pytorch.arrangement import (
    DOWN,
    GATE_UP,
    OURS,
    STACKS,
    Arrangement,
    Stack,
    held,
    stand_ins,
)
from tuner.pytorch.holder import check_vacant, refilled
from tuner.pytorch.table import DeviceTable, TableLayer, layer_on, table_on
from tuner.pytorch.usage import Absent
from tuner.runtime.tables import Tables

NAME = "gemm_tuner"
_HOME = "transformers.integrations.moe"  # of the forward that looks in a registry
_REGISTRIES = {
    _HOME: "ALL_EXPERTS_FUNCTIONS",
    "transformers.integrations.finegrained_fp8": "ALL_FP8_EXPERTS_FUNCTIONS",
}
_SWIZZLED = "kernels from the Hub have rearranged it; load it with Mxfp4Config(dequantize=True)"
_WIDENED = (
    "transformers widens compressed-tensors' experts as it loads them. Tune what "
    "`usage.write_config` writes, or give the checkpoint's tensors to tuner.pack"
)


@dataclass(frozen=True, eq=False)
class _Switch:
    """What a switched module knows of itself."""

    entry: Experts
    arrangement: Arrangement
    handle: str
    index: int  # of its GPU
    dtype: Any  # of x
    forms: tuple[Any, ...]  # of the arrays that are held
    spans: tuple[tuple[int, int], ...]  # the token counts at which there is a gain
    config: Any  # the model's
    eager: Any  # the class's own forward
    # Whether transformers can still run it, with no kernel from the Hub.
    is_intact: bool


def is_experts(layer: Any) -> bool:
    """A list of experts with linear layers of their own is not: those are switched one by one."""
    is_named = type(layer).__name__.endswith("Experts")
    return is_registered(layer) or (is_named and not any(map(layers.is_linear, layer.modules())))


def is_switched(layer: Any) -> bool:
    return "_switch" in vars(layer)


def switched_class(model: Any, path: str, tables: Tables, dtypes: list[Any]) -> type | Absent | str:
    """Or else why the module stays as it is. Nothing comes between this and the change of class."""
    layer = model.get_submodule(path)
    if isinstance(mixture := mixture_of(model, path), str):
        is_swizzled = type(layer).__name__.startswith("Mxfp4") and mixture == UNREGISTERED
        return _SWIZZLED if is_swizzled else mixture
    if reason := _obstacle(layer):
        return reason
    table = table_on(tables, layer.down_proj.get_device())
    lack: Absent | str = "no experts layer can have its sizes or scales"
    refusal = ""
    for entry, dtype in _entries(layer, mixture, dtypes):
        if lack := table.lack(entry):
            continue
        flags = layer.is_transposed, mixture.alternates, layer.has_bias
        arrangement = Arrangement(entry.quantization, *flags)
        try:
            ours, grids = (
                arrangement.ours(layer._parameters),
                arrangement.fp8_grids(layer._parameters),
            )
        except InputError as error:
            refusal = str(error)
            continue
        for name, grid in grids.items():
            fp8_scales.hold(layer, name, grid)
        _hold(layer, ours, layer_on(table, entry), entry, arrangement, dtype)
        return _subclass(layer.__class__)
    return refusal or (_if_widened(lack, table) if isinstance(lack, Absent) else lack)


def restore(layer: Any) -> None:
    """All but its class."""
    quantised.keep_if_captured(layer)
    fp8_scales.restore(layer)
    layer.__dict__ = _plain_state(vars(layer))


def _if_widened(lack: Absent, table: DeviceTable) -> Absent:
    """Gives a better reason if the table has these 16-bit experts in their checkpoint's format."""
    wanted = lack.problem
    for p in (p for p in table.gains if p.experts and p.is_quantised):
        if not wanted.is_quantised and replace(p, quantization=UNQUANTISED) == wanted:
            found = f"its weights are {wanted.dtype}, but the table has it in {p.quantization.word}"
            return lack._replace(reason=f"{found}; {_WIDENED}")
    return lack


def _obstacle(layer: Any) -> str | None:
    # A wrapper takes the name and module of what it wraps, but not its globals.
    home = getattr(type(layer).forward, "__globals__", {}).get("__name__")
    if "forward" in vars(layer) or home != _HOME:
        return "it has a forward of its own"
    is_fp8 = type(layer).__name__ == "FP8Experts"
    weights = [layer._parameters.get(name) for name in STACKS]
    biases = [layer._parameters.get(f"{name}_bias") for name in STACKS if layer.has_bias]
    scales = [layer._parameters.get(f"{name}_scale_inv") for name in STACKS if is_fp8]
    if any(type(x) not in layers.PLAIN for x in (*weights, *biases, *scales)):
        return "its weights, biases or scales are quantised, sharded or computed"
    if not all(map(launch.is_on_gpu, weights)):
        return "its weights are not on a GPU"
    up, down = (x.mT if layer.is_transposed else x for x in weights)
    types = [torch.float8_e4m3fn] if is_fp8 else quantised.HALVES
    if up.dtype != down.dtype or up.dtype not in types:
        return f"its weights are {up.dtype}, not bf16, fp16 or the FP8 of FP8Experts"
    if down.ndim != 3 or up.shape != (len(down), 2 * down.shape[2], down.shape[1]):
        return "the sizes of its two products do not mirror each other"
    if any(bias.shape != x.shape[:2] for bias, x in zip(biases, (up, down), strict=False)):
        return "its biases do not have a value for each expert and output"
    return None if all(x.is_contiguous() for x in weights) else "its weights are not contiguous"


def _entries(layer: Any, mixture: Mixture, dtypes: list[Any]) -> Iterator[tuple[Experts, Any]]:
    """The rows that would serve, the best first, each with the type of x."""
    down = layer.down_proj.mT if layer.is_transposed else layer.down_proj
    if down.dtype is torch.float8_e4m3fn:
        by_block = {(): FP8_CHANNEL, (128, 128): FP8_BLOCK}
        format_ = by_block.get(tuple(layer.block_size or ()))
        kinds = [(format_, dtype) for dtype in dtypes] if format_ else []
    else:
        kinds = [(MXFP4, down.dtype), (UNQUANTISED, down.dtype)]
    for quantization, dtype in kinds:
        entry = Experts(
            dtype=launch.DTYPES[dtype],
            experts=len(down),
            top_k=mixture.top_k,
            hidden_size=down.shape[1],
            intermediate_size=down.shape[2],
            epilogue=Epilogue.of(layer.has_bias, mixture.gate),
            quantization=quantization,
        )
        try:
            entry.problem(1)
        except FieldError:
            continue
        yield entry, dtype


def _hold(
    layer: Any,
    ours: dict[str, Any],
    tuned: TableLayer,
    entry: Experts,
    arrangement: Arrangement,
    dtype: Any,
) -> None:
    for home, registry in _REGISTRIES.items():
        if home in sys.modules:
            getattr(sys.modules[home], registry).register(NAME, _forward)
    for name, array in ours.items():
        layer.register_buffer(name, array, persistent=False)
    arrangement.vacate(layer._parameters)
    stacks = held(layer, GATE_UP), held(layer, DOWN)
    quantised.forget_capture(stacks[0].weight)
    vars(layer)["_switch"] = _Switch(
        entry=entry,
        arrangement=arrangement,
        handle=tuned.handle,
        index=tuned.index,
        dtype=dtype,
        forms=_forms(stacks),
        spans=tuple((x.counts.first, x.counts.last) for x in tuned.gains),
        config=layer.config,
        eager=inspect.unwrap(type(layer).forward),
        is_intact=not (ours or entry.quantization.is_fp8),
    )
    layer.config = copy.copy(layer.config)
    # The property would also set it on the config's parts, which the model shares.
    layer.config._experts_implementation_internal = NAME


def _forms(stacks: tuple[Stack, Stack]) -> tuple[Any, ...]:
    """FP8 scales may have any type, and `held` checks their shape."""
    arrays = (
        x
        for weight, scales, bias in stacks
        for x in (weight, None if weight.dtype is torch.float8_e4m3fn else scales, bias)
    )
    return tuple(x if x is None else (x.dtype, x.shape) for x in arrays)


def _plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """What a switched module holds, as its plain class needs it."""
    state = fp8_scales.plain_state(state)
    switch, buffers, parameters = state["_switch"], state["_buffers"], state["_parameters"]
    ours = {name for name in buffers if name.startswith(OURS)}
    theirs = switch.arrangement.theirs(buffers, parameters)
    parameters = {name: x for name, x in parameters.items() if name not in stand_ins(parameters)}
    return {key: x for key, x in state.items() if key != "_switch"} | {
        "config": switch.config,
        "_parameters": refilled(parameters, theirs),
        "_buffers": {name: x for name, x in buffers.items() if name not in ours},
        "_non_persistent_buffers_set": state["_non_persistent_buffers_set"] - ours,
    }


@cache
def _subclass(plain: Any) -> type:
    def load(self: Any, *arguments: Any) -> None:
        """In place, so that a captured graph sees what was loaded."""
        arrangement, parameters = self._switch.arrangement, self._parameters
        check_vacant(self, arrangement.replaced)
        parameters.update(arrangement.theirs(self._buffers, parameters))
        empty = {name: parameters.pop(name) for name in stand_ins(parameters)}
        try:
            with fp8_scales.loading(self):
                plain._load_from_state_dict(self, *arguments)
            with torch.inference_mode():
                for name, array in arrangement.ours(parameters).items():
                    self._buffers[name].copy_(array)
        finally:
            parameters.update(dict.fromkeys(arrangement.replaced) | empty)

    save = layers.saver(plain, _plain_state)
    return layers.subclass(
        plain, _plain_state, _save_to_state_dict=save, _load_from_state_dict=load
    )


def _forward(self: Any, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
    """As the registry's own functions are called."""
    x, ids, weights, switch = hidden_states, top_k_index, top_k_weights, self._switch
    if switch.is_intact and _is_untuned(switch, x):
        counting.untuned(switch.handle, x, switch.entry.hidden_size)
        return _by_transformers(self, x, ids, weights)
    check_vacant(self, switch.arrangement.replaced)
    up, down = held(self, GATE_UP), held(self, DOWN)
    if cause := _call_obstacle(switch, x, ids, weights, (up, down)):
        counting.left(switch.handle, cause)
        # Training is expected to pass us by, but not to leave weights without their gradient.
        is_lost = any(x.requires_grad for x in stand_ins(self._parameters).values())
        layers.warn("run", cause, self.training and not is_lost)
        return (_by_transformers if switch.is_intact else _by_pytorch)(self, x, ids, weights)
    is_seen = is_dynamo_compiling() or layers.is_watched()
    run = torch.ops.gemm_tuner.experts if is_seen else experts_operator.run
    return run(x, ids, weights, *up, *down, switch.handle)


def _is_untuned(switch: _Switch, x: Any) -> bool:
    """Adds no guard, so a dynamic token count never compiles again on our account."""
    tokens = x.numel() // switch.entry.hidden_size
    return all(
        statically_known_true(tokens < first) or statically_known_true(tokens > last)
        for first, last in switch.spans
    )


def _call_obstacle(
    switch: _Switch, x: Any, ids: Any, weights: Any, stacks: tuple[Stack, Stack]
) -> str | None:
    entry = switch.entry
    arrays = [array for stack in stacks for array in stack if array is not None]
    for array in (weights, *arrays):
        if cause := layers.obstacle(x, array, None):
            return cause
    fits = (
        type(x) is type(ids) is torch.Tensor
        and x.dtype == switch.dtype
        and x.shape[-1] == entry.hidden_size
        and ids.shape == weights.shape == (*x.shape[:-1], entry.top_k)
        and _forms(stacks) == switch.forms
        and all(y.device == x.device for y in (ids, weights, *arrays))
        and x.get_device() == switch.index
    )
    return None if fits else layers.UNLIKE


def _by_transformers(self: Any, x: Any, ids: Any, weights: Any) -> Any:
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    switch = self._switch
    theirs = ALL_EXPERTS_FUNCTIONS.get_interface(
        switch.config._experts_implementation, switch.eager
    )
    return theirs(self, x, ids, weights)


def _by_pytorch(self: Any, x: Any, ids: Any, weights: Any) -> Any:
    """Slow, as each expert sees every token. But it has a gradient, and runs anywhere."""
    arrangement = self._switch.arrangement

    def product(stack: Stack, expert: int, inputs: Any) -> Any:
        weight, scales, bias = (y if y is None else y[expert] for y in stack)
        weight = arrangement.widened(weight, scales).to(x.dtype)
        return functional.linear(inputs, weight, bias if bias is None else bias.to(x.dtype))

    up, down, y = held(self, GATE_UP), held(self, DOWN), torch.zeros_like(x, dtype=torch.float32)
    for expert in range(len(up.weight)):
        inner = self._apply_gate(arrangement.in_turns(product(up, expert, x)))
        chosen = ids == expert
        share = product(down, expert, inner) * (weights.float() * chosen).sum(-1, keepdim=True)
        y = y + share.where(chosen.any(-1, keepdim=True), 0)
    return y.to(x.dtype)
