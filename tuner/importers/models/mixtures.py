"""Reads what one of transformers' experts modules computes, if an experts layer can too."""

from typing import Any, NamedTuple

from tuner.core.epilogue import Activation
from tuner.importers.models.gates import Gate, gate_that_gives, probes, squares_relu

# What a router or the block around it calls the count, and what a config does. A config's own
# `top_k` is for sampling.
_IN_MODULES = "top_k", "num_experts_per_tok"
_IN_CONFIGS = "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_top_k", "moe_k"
UNREGISTERED = "transformers does not run them through its registry of experts"
_UNKNOWN_GATE = "their gate is not swiglu, geglu or gpt-oss's clamped_swiglu"


class Mixture(NamedTuple):
    top_k: int
    gate: Gate
    alternates: bool = False  # the gate's rows and the up rows take turns
    weights_inputs: bool = False  # the router's score scales x, and not the expert's output


def is_registered(module: Any) -> bool:
    """Looks for the attributes that `use_experts_implementation` gives a module."""
    return all(hasattr(module, x) for x in ("has_gate", "is_transposed", "_apply_gate", "config"))


def mixture_of(model: Any, path: str) -> Mixture | str:
    """Returns what the module computes, or else why no experts layer computes the same."""
    import torch

    module = model.get_submodule(path)
    is_llama4 = type(module).__name__ == "Llama4TextExperts"
    if not (is_llama4 or is_registered(module)):
        return UNREGISTERED
    if getattr(module, "has_post_expert_norm", False):
        return "each one's output is normalised"
    parent = model.get_submodule(path.rpartition(".")[0])
    if not (top_k := _top_k(parent, getattr(module, "config", model.config))):
        return "the model does not say how many a token chooses"
    if is_llama4:
        return _of_llama4(torch, module, top_k)
    if not module.has_gate:
        if squares_relu(torch, getattr(module, "act_fn", torch.clone)):
            return Mixture(top_k, Gate(Activation.RELU2))
        return "they have no gate, and their activation is not relu2"
    for alternates in (False, True):
        sums = torch.stack(probes(torch), int(alternates)).reshape(1, -1)
        try:
            gate = gate_that_gives(torch, module._apply_gate(sums).flatten(), module)
        except Exception:  # it has parameters, or sizes of its own
            break
        if gate:
            return Mixture(top_k, gate, alternates)
    return _UNKNOWN_GATE


def _of_llama4(torch: Any, module: Any, top_k: int) -> Mixture | str:
    """With one expert for a token, scaling that expert's input is scaling x."""
    if top_k > 1:
        return "each of a token's experts has an input of its own"
    sums, up = probes(torch)
    gate = gate_that_gives(torch, module.act_fn(sums) * up, module)
    return Mixture(top_k, gate, weights_inputs=True) if gate else _UNKNOWN_GATE


def _top_k(block: Any, config: Any) -> int | None:
    """The modules come first, since a config may have a count for each layer."""
    stated = [getattr(x, key, None) for x in (*block.children(), block) for key in _IN_MODULES]
    stated += [vars(config).get(key) for key in _IN_CONFIGS]
    return next((x for x in stated if type(x) is int), None)
