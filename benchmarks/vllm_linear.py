"""vLLM's quantised linear layers as peers, through the classes that its models call.

From a sample and a bf16 x, each gives a call to make, or None if it lacks the format.
"""

from functools import cache
from unittest.mock import patch

import torch

from benchmarks.samples import BLOCK
from benchmarks.vllm_setup import start_vllm


def deep_gemm(sample, x):
    if sample.packed.quantization != "fp8_block":
        return None
    start_vllm()
    from vllm.model_executor.kernels.linear.fp8.deep_gemm import DeepGemmFp8BlockLinearKernel

    return _call(*_fp8_layer(DeepGemmFp8BlockLinearKernel, sample), x)


def cutlass(sample, x):
    start_vllm()
    from vllm.model_executor.kernels.linear.fp8 import cutlass as kernels

    by_block = sample.packed.quantization == "fp8_block"
    kind = kernels.CutlassFp8BlockLinearKernel if by_block else kernels.CutlassFp8LinearKernel
    return _call(*_fp8_layer(kind, sample), x)


def machete(sample, x):
    start_vllm()
    from vllm.model_executor.kernels.linear.mixed_precision.machete import MacheteLinearKernel

    return _call(*_int4_layer(MacheteLinearKernel, sample), x)


def marlin(sample, x):
    start_vllm()
    from vllm.model_executor.kernels.linear.mixed_precision.marlin import MarlinLinearKernel

    return _call(*_int4_layer(MarlinLinearKernel, sample), x)


def marlin_nvfp4(sample, x):
    start_vllm()
    return _call(*_nvfp4_layer(sample), x)


def cutlass_int8(sample, x):
    start_vllm()
    return _call(*_int8_layer(sample), x)


def _call(kernel, layer, x):
    return lambda: kernel.apply_weights(layer, x)


def _require(is_able, reason):
    if not is_able:
        raise NotImplementedError(reason)


@cache
def _config():
    """This makes it round x with its own CUDA kernels, where a model might compile that step."""
    from vllm.config import CompilationConfig, VllmConfig

    return VllmConfig(compilation_config=CompilationConfig(mode=0, custom_ops=["all"]))


@cache
def _fp8_layer(kind, sample):
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.kernels.linear.fp8.base import Fp8LinearLayerConfig
    from vllm.model_executor.layers.quantization.utils import quant_utils as keys

    _require(*kind.is_supported())
    # It may rewrite a layer's tensors in place, and other peers read the sample's.
    weight, scales = (sample.tensors[x].clone() for x in ("weight", "weight_scale"))
    layer, sizes = torch.nn.Module(), (tuple(weight.shape), torch.bfloat16, torch.bfloat16)
    with set_current_vllm_config(_config()):
        if sample.packed.quantization == "fp8_block":
            layer.weight_block_size = [BLOCK, BLOCK]
            kernel = kind(
                Fp8LinearLayerConfig(keys.kFp8Static128BlockSym, keys.kFp8Dynamic128Sym, *sizes)
            )
        else:
            weight = weight.t()
            kernel = kind(
                Fp8LinearLayerConfig(keys.kFp8StaticChannelSym, keys.kFp8DynamicTokenSym, *sizes),
                ["weight", "weight_scale", "input_scale", "input_scale_ub"],
            )
        layer.weight, layer.weight_scale = (torch.nn.Parameter(x, False) for x in (weight, scales))
        kernel.process_weights_after_loading(layer)
    return kernel, layer


@cache
def _int4_layer(kind, sample):
    from vllm.model_executor import parameter
    from vllm.model_executor.kernels.linear.mixed_precision import MPLinearLayerConfig
    from vllm.scalar_type import scalar_types

    shape, has_zero_points = sample.widened.t().shape, "weight_zero_point" in sample.tensors
    numbers = scalar_types.uint4 if has_zero_points else scalar_types.uint4b8
    config = MPLinearLayerConfig(shape, shape, numbers, torch.bfloat16, BLOCK, has_zero_points)
    _require(*kind.can_implement(config))

    def tagged(name, packed_dim=None):
        tags = {"input_dim": 1, "output_dim": 0, "weight_loader": None}
        data = sample.tensors[name].clone()
        if packed_dim is None:
            return parameter.GroupQuantScaleParameter(data=data, **tags)
        return parameter.PackedvLLMParameter(
            data=data, packed_factor=8, packed_dim=packed_dim, **tags
        )

    layer = torch.nn.Module()
    # Its parameters ask for their rank, which would need a process group.
    with patch.multiple(
        parameter,
        get_tensor_model_parallel_rank=lambda: 0,
        get_tensor_model_parallel_world_size=lambda: 1,
    ):
        layer.weight, layer.scales = tagged("weight_packed", 1), tagged("weight_scale")
        if has_zero_points:
            layer.zero_points = tagged("weight_zero_point", 0)
    kernel = kind(config, "weight", "scales", "zero_points")
    kernel.process_weights_after_loading(layer)
    return kernel, layer


def _layer_with(**tensors):
    layer = torch.nn.Module()
    for name, x in tensors.items():
        setattr(layer, name, torch.nn.Parameter(x.clone(), False))
    return layer


@cache
def _nvfp4_layer(sample):
    from vllm.model_executor.kernels.linear.nvfp4 import base, marlin

    weight, scales, divisor = sample.tensors.values()
    layer = _layer_with(weight=weight, weight_scale=scales, weight_global_scale=1 / divisor[0])
    layer.output_size_per_partition, layer.input_size_per_partition = sample.widened.shape
    layer.params_dtype = torch.bfloat16
    kernel = marlin.MarlinNvFp4LinearKernel(base.NvFp4LinearLayerConfig())
    kernel.process_weights_after_loading(layer)
    return kernel, layer


@cache
def _int8_layer(sample):
    from vllm.model_executor.kernels.linear.int8 import base, cutlass

    layer = _layer_with(**sample.tensors)
    layer.logical_widths = [len(sample.widened)]
    scheme = {"is_static_input_scheme": False, "is_channelwise": True, "input_symmetric": True}
    names = ["weight", "weight_scale", "input_scale", "input_zero_point", "azp_adj"]
    kernel = cutlass.CutlassInt8LinearKernel(base.Int8LinearLayerConfig(**scheme), names)
    kernel.process_weights_after_loading(layer)
    return kernel, layer
