"""Other ways to run an FP8 layer. From a sample and a bf16 x, each gives a call to make."""

from functools import cache

import torch
import triton
import triton.language as tl

from benchmarks.samples import BLOCK
from benchmarks.vllm_linear import cutlass, deep_gemm


@triton.jit
def _round_tokens(x, q, scales, k: tl.constexpr, width: tl.constexpr):
    token, at = tl.program_id(0), tl.arange(0, width)
    values = tl.load(x + token * k + at, at < k, 0).to(tl.float32)
    largest = tl.maximum(tl.max(tl.abs(values)), 1e-30)
    tl.store(q + token * k + at, (values * (448 / largest)).to(tl.float8e4nv), at < k)
    tl.store(scales + token, largest / 448)


@triton.jit
def _round_blocks(x, q, scales, padded, k: tl.constexpr, each: tl.constexpr):
    token, blocks = tl.program_id(0), tl.program_id(1) * each + tl.arange(0, each)
    at = token * k + blocks[:, None] * 128 + tl.arange(0, 128)
    values = tl.load(x + at).to(tl.float32)
    largest = tl.maximum(tl.max(tl.abs(values), 1), 1e-30)
    tl.store(q + at, (values * (448 / largest)[:, None]).to(tl.float8e4nv))
    tl.store(scales + blocks * padded + token, largest / 448)


def scaled_mm(sample, x):
    """One Triton kernel rounds x. By block the tokens are padded to 4, and y is left so."""
    packed = sample.packed
    (tokens, k), weight = x.shape, packed.weight.t()
    by_block = packed.quantization == "fp8_block"
    padded = -(-tokens // 4) * 4 if by_block else tokens
    q = torch.zeros((padded, k), device="cuda").to(torch.float8_e4m3fn)
    scales = torch.ones((k // BLOCK, padded) if by_block else (1, padded), device="cuda").t()
    scales = scales if by_block else scales.reshape(-1, 1)

    def call():
        if by_block:
            _round_blocks[tokens, k // BLOCK // 8](x, q, scales, padded, k, 8)
        else:
            _round_tokens[(tokens,)](x, q, scales, k, triton.next_power_of_2(k), num_warps=8)
        return torch._scaled_mm(q, weight, scales, packed.scales.t(), out_dtype=x.dtype)[:tokens]

    return call


def humming(sample, x):
    """It rounds x itself."""
    layer = _humming_layer(sample.packed)
    return lambda: layer(x)[:, : len(sample.widened)]


@cache
def _humming_layer(packed):
    from humming.layer import HummingLayer

    weight, by_block = packed.weight, packed.quantization == "fp8_block"
    if by_block:  # it takes only whole blocks
        rows = torch.nn.functional.pad(weight.view(torch.uint8), (0, 0, 0, -len(weight) % BLOCK))
        tensors = {"weight": rows.view(weight.dtype), "weight_scale_inv": packed.scales}
        config = {"quant_method": "fp8", "weight_block_size": [BLOCK, BLOCK]}
    else:
        tensors = {"weight": weight, "weight_scale": packed.scales}
        config = {"quant_method": "compressed-tensors", "format": "float-quantized"}
        config |= {"type": "float", "num_bits": 8, "strategy": "channel"}
    layer = HummingLayer(
        *tensors["weight"].shape,
        weight_config=config,
        input_config={"dtype": "float8e4m3", "group_size": BLOCK * by_block},
        torch_dtype=torch.bfloat16,
    ).cuda()
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


PEERS = {"_scaled_mm": scaled_mm, "humming": humming, "deep_gemm": deep_gemm, "cutlass": cutlass}
