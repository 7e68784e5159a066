"""Other ways to run an int4, NVFP4 or int8 layer.

From a sample and a bf16 x, each gives a call to make.
"""

from functools import cache, partial

import torch

from benchmarks.humming_formats import weight_config
from benchmarks.samples import BLOCK, nibbles
from benchmarks.vllm_linear import cutlass_int8, machete, marlin, marlin_nvfp4


def int4pack(sample, x):
    weight, groups = _for_pytorch(sample)
    return lambda: torch._weight_int4pack_mm(x, weight, BLOCK, groups)


@cache
def _for_pytorch(sample):
    """Its weights are (nibble - 8) * scale + offset, with the first of two in the upper nibble."""
    numbers, scales = nibbles(sample.tensors["weight_packed"]), sample.tensors["weight_scale"].t()
    offsets = torch.zeros_like(scales)
    if "weight_zero_point" in sample.tensors:
        offsets = (8 - nibbles(sample.tensors["weight_zero_point"].t())) * scales
    pairs = (numbers[:, ::2] << 4 | numbers[:, 1::2]).to(torch.uint8)
    groups = torch.stack([scales, offsets], -1).contiguous()
    return torch._convert_weight_to_int4pack(pairs, 8), groups


def humming(sample, x, inputs=None):
    """It rounds x itself, to the type of any `inputs`."""
    layer = _humming_layer(sample, inputs)
    return lambda: layer(x)[:, : len(sample.widened)]


@cache
def _humming_layer(sample, inputs):
    from humming.layer import HummingLayer

    layer = HummingLayer(
        *sample.widened.shape,
        weight_config(sample.packed.quantization, sample.tensors),
        inputs and {"dtype": inputs},
        pad_n_to_multiple=128,
        torch_dtype=torch.bfloat16,
    ).cuda()
    layer.load_from_tensors(sample.tensors)
    layer.transform()
    return layer


def bf16(sample, x):
    """cuBLAS, on weights that were widened beforehand."""
    weight = sample.widened.bfloat16()
    return lambda: torch.nn.functional.linear(x, weight)


PEERS = {
    "int4": {"int4pack": int4pack, "humming": humming, "machete": machete, "marlin": marlin},
    "nvfp4": {"humming": humming, "marlin": marlin_nvfp4},
    "int8": {"cutlass": cutlass_int8, "humming": partial(humming, inputs="int8")},
}
# This does not run quantised weights, so it is a peer only when it is named.
ON_REQUEST = {"bf16": bf16}
