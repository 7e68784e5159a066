"""A layer's routed experts. vLLM still routes, runs the shared experts, and sums over GPUs."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.utils import refill_derived, replace_parameter

from tuner.engines.finder import LeftToEngine
from tuner.engines.vllm.stored import Repacking, Stored
from tuner.formats.mxfp4 import MXFP4
from tuner.packing.stacks import gate_rows_first

_EPILOGUES = {
    "silu": "swiglu",
    "gelu_tanh": "geglu",
    "swigluoai": "clamped_swiglu",
    "relu2_no_mul": "relu2",
}
# Under this activation the rows of gate and up alternate, as in gpt-oss.
_ALTERNATING = "swigluoai"
_PRODUCTS = "w13_", "w2_"
_RUNNERS = "MoERunner", "TransformersMoERunner"


def keys_of(layer: Any, runner: Any, stored: Stored) -> dict[str, object]:
    """Returns the config keys of this GPU's experts, or raises `LeftToEngine`."""
    moe, activation = layer.moe_config, layer.activation.value
    if reason := _obstacle(layer, runner, stored):
        raise LeftToEngine(reason)
    return stored.keys | {
        "dtype": layer.params_dtype,
        "experts": layer.local_num_experts,
        "total_experts": layer.global_num_experts,
        "top_k": layer.top_k,
        "hidden_size": moe.hidden_dim_unpadded,
        "intermediate_size": _loaded_size(layer, stored),
        "epilogue": f"bias_{_EPILOGUES[activation]}" if moe.has_bias else _EPILOGUES[activation],
        **({"gate_limit": layer.swiglu_limit} if layer.swiglu_limit else {}),
    }


def _loaded_size(layer: Any, stored: Stored) -> int:
    """gpt-oss's loader gives each GPU whole groups, which may be more than its even share."""
    size: int = layer.moe_config.intermediate_size_per_partition_unpadded
    in_groups = layer.activation.value == _ALTERNATING and stored.keys.get("quantization") == MXFP4
    return size + -size % MXFP4.k_multiple if in_groups else size


def _is_padded(moe: Any) -> bool:
    sizes = moe.hidden_dim, moe.intermediate_size_per_partition
    return sizes != (moe.hidden_dim_unpadded, moe.intermediate_size_per_partition_unpadded)


def _obstacle(layer: Any, runner: Any, stored: Stored) -> str:
    moe, activation = layer.moe_config, layer.activation.value
    parallel, alternates = moe.moe_parallel_config, activation == _ALTERNATING
    lacked_limit = None if activation == "silu" else layer.swiglu_limit
    constants = lacked_limit, layer.swiglu_alpha, layer.swiglu_beta
    is_usual = type(layer).forward_modular is RoutedExperts.forward_modular
    obstacles = {
        "this model runs its experts in a way of its own": (
            type(runner).__name__ not in _RUNNERS or not is_usual or moe._defer_moe_finalize
        ),
        f"we lack its activation, {activation}": activation not in _EPILOGUES,
        "we lack its activation's limit or factors": any(x is not None for x in constants),
        "each of a token's experts has an input of its own": (
            layer.apply_router_weight_on_input and layer.top_k > 1
        ),
        "it rounds x as it did in training": moe.qat_activation_key,
        "its tokens are exchanged between GPUs": (
            parallel.dp_size > 1 or parallel.pcp_size > 1 or moe.is_sequence_parallel
        ),
        "the load balancer moves its experts": parallel.enable_eplb,
        # In these formats every array has as much padding as the weights, in proportion.
        "vLLM pads its sizes": moe.tp_shard_with_padding
        or (_is_padded(moe) and stored.keys.get("quantization", "none") not in ("none", MXFP4)),
        "a block of its scales has rows of both gate and up": (
            alternates and stored.keys.get("quantization") in ("fp8_block", "fp8_channel")
        ),
        "it has biases that its config lacks": layer._loaded_expert_biases and not moe.has_bias,
    }
    return next((reason for reason, holds in obstacles.items() if holds), "")


class ExpertsMethod(Repacking):
    local_ids: Any = None
    is_monolithic = has_unpadded_output = accepts_quantized_input = False
    skip_forward_padding, topk_indices_dtype = True, torch.int32

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """vLLM would warm up its own kernels for a config."""

    def process_weights_after_loading(self, layer: Any) -> None:
        for prefix in _PRODUCTS:
            arrays = self.stored.packed(layer, prefix)
            biases = [getattr(layer, f"{prefix}bias").data] if layer.moe_config.has_bias else []
            if layer.activation.value == _ALTERNATING or _is_padded(layer.moe_config):
                arrays = [self._unpadded(layer, prefix, x) for x in arrays]
                biases = [self._unpadded(layer, prefix, x) for x in biases]
            self.stored.put(layer, arrays, prefix)
            for bias in biases:
                replace_parameter(layer, f"{prefix}bias", bias)
        if (ids := layer.expert_map) is not None:
            # A padding token's id is -1, and so takes the entry that is added at the end.
            refill_derived(self, "local_ids", torch.cat([ids, ids.new_full([1], -1)]).int())

    def _unpadded(self, layer: Any, prefix: str, stack: Any) -> Any:
        """Cuts vLLM's padding off a stack, and puts the gate's rows first if they alternate."""
        is_first, alternates = prefix == _PRODUCTS[0], layer.activation.value == _ALTERNATING
        first, last = self.tuned.shape.products
        product = first if is_first else last
        if is_first and not alternates:  # The gate's rows are padded, and so are the up rows.
            stack = stack.unflatten(1, (first.m // last.k, -1))[:, :, : last.k].flatten(1, 2)
        stack = stack[:, : product.m]
        if stack.ndim == 3:
            padded_k = layer.hidden_size if is_first else layer.intermediate_size_per_partition
            stack = stack[:, :, : stack.shape[2] * product.k // padded_k]
        return gate_rows_first(stack) if is_first and alternates else stack.contiguous()

    def apply(self, layer: Any, x: Any, topk_weights: Any, topk_ids: Any, **_: Any) -> Any:
        ids = topk_ids.int() if self.local_ids is None else self.local_ids[topk_ids]
        stacks = []
        for prefix in _PRODUCTS:
            bias = getattr(layer, f"{prefix}bias") if layer.moe_config.has_bias else None
            stacks += [*self.stored.arrays(layer, prefix), bias]
        if layer.apply_router_weight_on_input:
            x, topk_weights = x * topk_weights.to(x.dtype), torch.ones_like(topk_weights)
        routing = ids.contiguous(), topk_weights.float().contiguous()
        return self.tuned(x.contiguous(), *routing, *stacks)
