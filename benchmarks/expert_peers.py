"""Other ways to run an experts layer.

From a layer, its two stacks and the token counts, each gives its weights, a function that
copies one, and a function that makes a call from weights and inputs. None if it lacks the format.
"""

import copy
import json

import torch

from benchmarks import vllm_experts
from benchmarks.humming_formats import weight_config
from benchmarks.samples import BLOCK

_INDEXED = json.dumps({"gemm_type": "indexed"})


def grouped_mm(layer, stacks, counts):
    """transformers' own function, on routing in the types that its routers give."""
    if (layer.quantization, layer.epilogue) != ("none", "swiglu"):
        return None
    from transformers.integrations.moe import grouped_mm_experts_forward
    from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeConfig, Qwen3MoeExperts

    sizes = {"hidden_size": layer.hidden_size, "moe_intermediate_size": layer.intermediate_size}
    config = Qwen3MoeConfig(num_experts=layer.experts, **sizes)

    def call(weights, inputs):
        with torch.device("meta"):
            module = Qwen3MoeExperts(config)
        module.gate_up_proj, module.down_proj = (torch.nn.Parameter(x, False) for x in weights)
        routing = inputs.ids.long(), inputs.weights.bfloat16()
        return lambda: grouped_mm_experts_forward(module, inputs.x, *routing)

    return [x.tensors["weight"] for x in stacks], torch.clone, call


def humming(layer, stacks, counts):
    """Its indexed products and its gate. It leaves sorting and summing to its caller.

    In FP8 it rounds the inputs of both products.
    """
    if layer.quantization == "none" or layer.epilogue != "swiglu":
        return None
    from humming.forward import may_process_input

    from benchmarks.expert_kernels import sorted_pairs, weighted_sum

    products = [_humming_layer(x) for x in stacks]
    pairs = sorted(layer.top_k * tokens for tokens in counts)
    tunings = [_tuning(x, pairs) for x in products]

    def call(weights, inputs):
        (up, down), (x, ids, shares) = weights, inputs
        widths = [next(c["block_shape"][0] for _, n, c in t if n == ids.numel()) for t in tunings]
        first, second = (
            {"compute_config": _INDEXED, "tuning_config": json.dumps(t)} for t in tunings
        )

        def run():
            tiles = {width: sorted_pairs(ids, layer.experts, width) for width in {*widths}}
            sums = up(x, top_k=layer.top_k, **tiles[widths[0]], **first)
            inner, scales, _ = may_process_input(down.humming_config, sums, **_swiglu(layer))
            return weighted_sum(
                down(inner, input_scale=scales, **tiles[widths[1]], **second), shares
            )

        return run

    return products, _copy_of_layer, call


def _swiglu(layer):
    gate, up = "a", "b"
    if limit := float(layer.gate_limit):
        gate, up = f"fminf(a, {limit}f)", f"fmaxf(fminf(b, {limit}f), -{limit}f)"
    formula = f"{gate} / (1.0f + __expf(-{gate})) * {up}"
    return {"activation_type": "binary_split", "activation_impl": formula}


def _humming_layer(stack):
    from humming.layer import HummingLayer

    tensors, (experts, out, in_) = stack.tensors, stack.shape
    if stack.quantization == "fp8_block":
        tensors = {"weight": tensors["weight"], "weight_scale_inv": tensors["weight_scale"]}
        config = {"quant_method": "fp8", "weight_block_size": [BLOCK, BLOCK]}
        inputs = {"dtype": "float8e4m3", "group_size": BLOCK}
    else:
        config, inputs = weight_config(stack.quantization, tensors), None
    if stack.quantization == "nvfp4":
        tensors = tensors | {"weight_global_scale": tensors["weight_global_scale"].flatten()}
    if stack.quantization == "mxfp4":
        tensors = {"weight_packed": tensors["blocks"].flatten(2), "weight_scale": tensors["scales"]}
    layer = HummingLayer(
        out, in_, config, inputs, num_experts=experts, torch_dtype=torch.bfloat16
    ).cuda()
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


def _tuning(layer, pairs):
    """Its own choices, but only for these numbers of pairs, so that it compiles no others."""
    from humming.tune import get_heuristics_config

    return [
        [above, most, get_heuristics_config(layer.humming_config, most, gemm_type="indexed")]
        for above, most in zip([0, *pairs], pairs, strict=False)
    ]


def _copy_of_layer(layer):
    other = copy.copy(layer)
    other._parameters = {
        name: torch.nn.Parameter(x.clone(), False) for name, x in layer.named_parameters()
    }
    return other


PEERS = {
    "grouped_mm": grouped_mm,
    "humming": humming,
    "triton": vllm_experts.triton,
    "deep_gemm": vllm_experts.deep_gemm,
    "marlin": vllm_experts.marlin,
}
