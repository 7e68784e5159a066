"""Switches transformers' experts modules, which look up their function in a registry at each call.

A switched module has a config of its own that names ours. The model's stays as it is, since
`generate` changes that one's choice, and the modules that are left still follow it.
"""

import copy
import inspect
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from tuner.core.epilogue import Epilogue
from tuner.core.errors import FieldError, InputError
from tuner.core.model import Experts
from tuner.core.problem import Problem
from tuner.core.weight_format import UNQUANTISED
from tuner.formats import FORMATS
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.importers.models.mixtures import UNREGISTERED, Mixture, is_registered, mixture_of
from tuner.pytorch import launch
from tuner.pytorch.switch.adapter import HALVES, Switch, dequantised, stand_ins, subclass
from tuner.pytorch.switch.arrangement import DOWN, GATE_UP, STACKS, ExpertsAdapter, Stack, held
from tuner.pytorch.switch.layers import AdaptedLayer, adapted_layer, captured, count_untuned
from tuner.pytorch.switch.modules import is_linear
from tuner.pytorch.switch.obstacles import PLAIN
from tuner.pytorch.usage import Absent
from tuner.runtime.tables import Tables

NAME = "gemm_tuner"
_HOME = "transformers.integrations.moe"  # of the forward that looks in a registry
_REGISTRIES = {
    _HOME: "ALL_EXPERTS_FUNCTIONS",
    "transformers.integrations.finegrained_fp8": "ALL_FP8_EXPERTS_FUNCTIONS",
}
_SWIZZLED = "kernels from the Hub have rearranged it; load it with {}Config(dequantize=True)"
_WIDENED = (
    "transformers widens compressed-tensors' experts as it loads them. Tune what "
    "`usage.write_config` writes, or give the checkpoint's tensors to tuner.pack"
)


def is_experts(layer: Any) -> bool:
    """Excludes a list of experts that have linear layers, which are switched one by one."""
    is_named = type(layer).__name__.endswith("Experts")
    return is_registered(layer) or (is_named and not any(map(is_linear, layer.modules())))


def switched_class(model: Any, path: str, tables: Tables, dtypes: list[Any]) -> type | Absent | str:
    """Adapts the module and returns the class that it must take at once, or why it stays."""
    module = model.get_submodule(path)
    if isinstance(mixture := mixture_of(model, path), str):
        for prefix in (x.widened_as for x in FORMATS if x.widened_as):
            if mixture == UNREGISTERED and type(module).__name__.startswith(prefix):
                return _SWIZZLED.format(prefix)
        return mixture
    if mixture.weights_inputs:
        return UNREGISTERED
    if not module.has_gate:
        return "they have no gate"
    if reason := _obstacle(module):
        return reason
    lack: Absent | str = "no experts layer can have its sizes or scales"
    refusal = ""
    for entry in _entries(module, mixture, dtypes):
        layer = adapted_layer(tables, module.down_proj.get_device(), entry)
        if missing := layer.lack():
            if entry.quantize_inputs or not entry.quantization.is_fp8:  # the one to tune
                lack = missing
            continue
        adapter = ExpertsAdapter(module, entry.quantization, mixture.alternates)
        try:
            adapter.adopt(module)
        except InputError as error:
            refusal = str(error)
        else:
            return _switch(module, adapter, layer)
    return refusal or (_if_widened(lack, layer) if isinstance(lack, Absent) else lack)


def _if_widened(lack: Absent, layer: AdaptedLayer) -> Absent:
    """Gives a better reason if the table has these 16-bit experts in their checkpoint's format."""
    wanted = lack.problem
    for p in (p for p in layer.table.rows_by_shape if p.experts and p.is_quantised):
        if not wanted.is_quantised and _widened(p) == wanted:
            found = f"its weights are {wanted.dtype}, but the table has it in {p.quantization.word}"
            return lack._replace(reason=f"{found}; {_WIDENED}")
    return lack


def _widened(p: Problem) -> Problem:
    return replace(p, quantization=UNQUANTISED, quantize_inputs=False)


def _obstacle(module: Any) -> str | None:
    # A wrapper takes the name and module of what it wraps, but not its globals.
    home = getattr(type(module).forward, "__globals__", {}).get("__name__")
    if "forward" in vars(module) or home != _HOME:
        return "it has a forward of its own"
    is_fp8 = type(module).__name__ == "FP8Experts"
    weights = [module._parameters.get(name) for name in STACKS]
    biases = [module._parameters.get(f"{name}_bias") for name in STACKS if module.has_bias]
    scales = [module._parameters.get(f"{name}_scale_inv") for name in STACKS if is_fp8]
    if any(type(x) not in PLAIN for x in (*weights, *biases, *scales)):
        return "its weights, biases or scales are quantised, sharded or computed"
    if not all(map(launch.is_on_gpu, weights)):
        return "its weights are not on a GPU"
    up, down = (x.mT if module.is_transposed else x for x in weights)
    types = [torch.float8_e4m3fn] if is_fp8 else HALVES
    if up.dtype != down.dtype or up.dtype not in types:
        return f"its weights are {up.dtype}, not bf16, fp16 or the FP8 of FP8Experts"
    if down.ndim != 3 or up.shape != (len(down), 2 * down.shape[2], down.shape[1]):
        return "the sizes of its two products do not mirror each other"
    if any(bias.shape != x.shape[:2] for bias, x in zip(biases, (up, down), strict=False)):
        return "its biases do not have a value for each expert and output"
    return None if all(x.is_contiguous() for x in weights) else "its weights are not contiguous"


def _entries(module: Any, mixture: Mixture, dtypes: list[Any]) -> Iterator[Experts]:
    """Yields the layers that would serve, the best first."""
    down = module.down_proj.mT if module.is_transposed else module.down_proj
    if down.dtype is torch.float8_e4m3fn:
        by_block = {(): FP8_CHANNEL, (128, 128): FP8_BLOCK}
        format_ = by_block.get(tuple(module.block_size or ()))
        kinds = [(format_, dtype) for dtype in dtypes] if format_ else []
    else:
        kinds = [(x, down.dtype) for x in (*(y for y in FORMATS if y.widened_as), UNQUANTISED)]
    for quantization, dtype in kinds:
        entry = Experts(
            dtype=launch.DTYPES[dtype],
            experts=len(down),
            top_k=mixture.top_k,
            hidden_size=down.shape[1],
            intermediate_size=down.shape[2],
            epilogue=Epilogue.of(module.has_bias, mixture.gate.activation),
            gate_limit=mixture.gate.limit,
            quantization=quantization,
        )
        try:
            entry.problem(1)
        except FieldError:
            continue
        if quantization.is_fp8:  # transformers rounds the inputs of FP8 experts too.
            yield replace(entry, quantize_inputs=True)
        yield entry


def _switch(module: Any, adapter: ExpertsAdapter, layer: AdaptedLayer) -> type:
    for home, registry in _REGISTRIES.items():
        if home in sys.modules:
            getattr(sys.modules[home], registry).register(NAME, _forward)
    # A model that is gone may have had the address.
    captured.discard(held(module, DOWN, layer.dtype).weight.data_ptr())
    vars(module)["_switch"] = Switch(adapter, layer, {"config": module.config})
    module.config = copy.copy(module.config)
    # The property would also set it on the config's parts, which the model shares.
    module.config._experts_implementation_internal = NAME
    return _subclass(module.__class__)


@cache
def _subclass(plain: Any) -> type:
    return subclass(plain, _eager_forward=inspect.unwrap(plain.forward))


def _forward(self: Any, hidden_states: Any, top_k_index: Any, top_k_weights: Any) -> Any:
    """Takes the arguments that the registry's own functions do."""
    x, ids, weights, (adapter, layer, _) = hidden_states, top_k_index, top_k_weights, self._switch
    if adapter.is_intact and not layer.may_be_tuned(x):
        count_untuned(layer, x)
        return _by_transformers(self, x, ids, weights)
    adapter.check_vacant(self)
    up, down = held(self, GATE_UP, x.dtype), held(self, DOWN, x.dtype)
    # Training is expected to pass us by, but not to leave weights without their gradient.
    trains = self.training and not any(
        y.requires_grad for y in stand_ins(self._parameters).values()
    )
    if (y := layer.attempt((None, x, ids.int(), weights.float(), *up, *down), trains)) is not None:
        return y
    if adapter.is_intact:
        return _by_transformers(self, x, ids, weights)
    return _by_pytorch(self, x, ids, weights, up, down)


def _by_transformers(self: Any, x: Any, ids: Any, weights: Any) -> Any:
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    chosen = self._switch.originals["config"]._experts_implementation
    theirs = ALL_EXPERTS_FUNCTIONS.get_interface(chosen, type(self)._eager_forward)
    return theirs(self, x, ids, weights)


def _by_pytorch(self: Any, x: Any, ids: Any, weights: Any, up: Stack, down: Stack) -> Any:
    """Has each expert see every token. That is slow, but has a gradient and runs anywhere."""
    adapter = self._switch.adapter

    def product(stack: Stack, expert: int, inputs: Any) -> Any:
        own = Stack(*[y if y is None else y[expert] for y in stack])
        weight = own.weight if own.scales is None else dequantised(adapter.format, *own[:3])
        return functional.linear(inputs, weight.to(x.dtype), own.bias)

    y = torch.zeros_like(x, dtype=torch.float32)
    for expert in range(len(up.weight)):
        inner = self._apply_gate(adapter.in_turns(product(up, expert, x)))
        chosen = ids == expert
        share = product(down, expert, inner) * (weights.float() * chosen).sum(-1, keepdim=True)
        y = y + share.where(chosen.any(-1, keepdim=True), 0)
    return y.to(x.dtype)
