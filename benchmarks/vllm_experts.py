"""vLLM's experts as peers, in the form that `expert_peers.py` describes.

Each is the kernel object that a layer of vLLM's calls once it has its routing. So a call rounds x
if the format does, sorts, multiplies, applies the gate, multiplies again and sums.
"""

from types import SimpleNamespace

import torch

from benchmarks.samples import BLOCK
from benchmarks.vllm_setup import start_vllm


def triton(layer, stacks, counts):
    """It uses the tiles that vLLM ships for this card and shape, or else its default ones."""
    if not _is_one_of(layer, "none", "fp8_block", "int4_g128"):
        return None
    start_vllm()
    from vllm.model_executor.layers.fused_moe.experts import triton_moe

    if layer.quantization == "int4_g128":
        return _peer(triton_moe.TritonWNA16Experts, layer, _int4_arrays("TRITON", layer, stacks))
    return _peer(triton_moe.TritonExperts, layer, _arrays(stacks))


def deep_gemm(layer, stacks, counts):
    """It runs at every count, where vLLM may hand the smallest to Triton."""
    if not _is_one_of(layer, "fp8_block"):
        return None
    start_vllm()
    from vllm.model_executor.layers.fused_moe.experts.deep_gemm_moe import DeepGemmExperts

    blocks = SimpleNamespace(weight_block_size=[BLOCK, BLOCK])
    arrays = DeepGemmExperts.prepare_fp8_weights(blocks, *_arrays(stacks), None, None)
    return _peer(DeepGemmExperts, layer, arrays)


def marlin(layer, stacks, counts):
    if not _is_one_of(layer, "int4_g128", "nvfp4", "mxfp4"):
        return None
    start_vllm()
    from vllm.model_executor.layers.fused_moe.experts.marlin_moe import MarlinExperts

    if layer.quantization != "int4_g128":
        return _peer(MarlinExperts, layer, _fp4_arrays(layer, *stacks))
    return _peer(MarlinExperts, layer, _int4_arrays("MARLIN", layer, stacks))


def _is_one_of(layer, *formats):
    return layer.epilogue == "swiglu" and layer.quantization in formats


def _arrays(stacks):
    """Returns both products' weights, and then any scales, which is vLLM's order."""
    return [x for pair in zip(*(stack.arrays for stack in stacks), strict=True) for x in pair]


def _int4_arrays(backend, layer, stacks):
    from vllm.model_executor.layers.fused_moe.oracle import int_wna16

    return int_wna16.convert_to_wna16_moe_kernel_format(
        int_wna16.WNA16MoEBackend[backend],
        SimpleNamespace(intermediate_size_per_partition=layer.intermediate_size),
        int_wna16.WNA16WeightFormat(num_bits=4, group_size=BLOCK),
        *_arrays(stacks),
    )[:4]


def _fp4_arrays(layer, gate_up, down):
    from vllm.model_executor.layers.quantization.utils import marlin_utils_fp4 as fp4

    sizes = SimpleNamespace(
        num_experts=layer.experts,
        hidden_size=layer.hidden_size,
        intermediate_size_per_partition=layer.intermediate_size,
        params_dtype=torch.bfloat16,
    )
    if layer.quantization == "mxfp4":
        up, down, *scales = _arrays([gate_up, down])
        return fp4.prepare_moe_mxfp4_layer_for_marlin(
            sizes, up.flatten(2), down.flatten(2), *scales, None, None
        )[:4]
    given = [y for x in (gate_up, down) for y in (*x.arrays[:2], 1 / x.arrays[2].flatten())]
    made = fp4.prepare_nvfp4_moe_layer_for_marlin(sizes, *given, is_act_and_mul=True)
    return [x for pair in zip(made[:3], made[3:], strict=True) for x in pair]


def _peer(kind, layer, arrays):
    from vllm.model_executor.layers.fused_moe import config as configs
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation
    from vllm.model_executor.layers.fused_moe.oracle.base import make_moe_kernel

    sizes = configs.FusedMoEConfig(
        num_experts=layer.experts,
        num_local_experts=layer.experts,
        num_logical_experts=layer.experts,
        experts_per_token=layer.top_k,
        hidden_dim=layer.hidden_size,
        intermediate_size=layer.intermediate_size,
        activation=MoEActivation.SILU,
        swiglu_limit=float(layer.gate_limit) or None,
        in_dtype=torch.bfloat16,
        device=arrays[0].device,
        routing_method=configs.RoutingMethodType.Renormalize,
        moe_parallel_config=configs.FusedMoEParallelConfig.make_no_parallel(),
    )

    def call(weights, inputs):
        gate_up, down, *scales = weights
        # A kernel object holds the scales, so each copy of the weights needs its own.
        kernel = make_moe_kernel(_format(layer, scales), sizes, kind)
        return lambda: kernel.apply(
            inputs.x,
            gate_up,
            down,
            topk_weights=inputs.weights,
            topk_ids=inputs.ids,
            activation=sizes.activation,
            global_num_experts=layer.experts,
            expert_map=None,
            apply_router_weight_on_input=False,
        )

    return arrays, torch.clone, call


def _format(layer, scales):
    from vllm.model_executor.layers.fused_moe import config as configs

    if layer.quantization == "fp8_block":
        return configs.fp8_w8a8_moe_quant_config(*scales, block_shape=[BLOCK, BLOCK])
    if layer.quantization == "int4_g128":
        return configs.int4_w4a16_moe_quant_config(*scales, block_shape=[0, BLOCK])
    if layer.quantization == "mxfp4":
        return configs.mxfp4_w4a16_moe_quant_config(*scales)
    if layer.quantization == "nvfp4":
        return configs.nvfp4_w4a16_moe_quant_config(*scales[2:], *scales[:2])
    return configs.FUSED_MOE_UNQUANTIZED_CONFIG
