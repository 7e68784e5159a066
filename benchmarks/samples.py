"""Random weights for a quantised layer: as a checkpoint has them, packed, and widened."""

import math
from dataclasses import dataclass

import torch

from tuner import Packed, pack

BLOCK = 128
E2M1 = 0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6


@dataclass(frozen=True, eq=False)
class Sample:
    tensors: dict  # as compressed-tensors names them
    packed: Packed
    widened: torch.Tensor  # in fp32, and shared among copies


def samples_for(layer):
    """Copies that total twice the L2 cache, so that no call finds its own there."""
    makers = {"fp8": _fp8, "int8": _int8, "nvfp4": _nvfp4}
    tensors, widened = makers.get(layer.quantization.split("_")[0], _int4)(layer)
    size = sum(x.nbytes for x in tensors.values())
    count = max(2, math.ceil(2 * torch.cuda.get_device_properties().L2_cache_size / size))
    copies = ({key: x.clone() for key, x in tensors.items()} for _ in range(count))
    return [Sample(x, pack("compressed-tensors", **x), widened) for x in copies]


def nibbles(words):
    """The eight of each int32, lowest first, along the rows."""
    return (words[..., None] >> 4 * torch.arange(8, device=words.device) & 15).flatten(1)


def e2m1(pairs):
    """The two of each byte, along the rows."""
    return torch.tensor(E2M1, device=pairs.device)[nibbles(pairs.view(torch.int32))]


def random_nvfp4(*shape, deviation, device="cuda"):
    """A matrix or a stack, as compressed-tensors names it."""
    *leading, k = shape
    pairs = torch.randint(256, (*leading, k // 2), device=device, dtype=torch.uint8)
    scales = (150 + 298 * torch.rand(*leading, k // 16, device=device)).to(torch.float8_e4m3fn)
    overall = torch.full((*leading[:-1], 1), 900 / deviation, device=device)
    return {"weight_packed": pairs, "weight_scale": scales, "weight_global_scale": overall}


def from_nvfp4(weight_packed, weight_scale, weight_global_scale):
    return e2m1(weight_packed) * weight_scale.float().repeat_interleave(16, 1) / weight_global_scale


def _nvfp4(layer):
    tensors = random_nvfp4(layer.out_features, layer.in_features, deviation=0.02)
    return tensors, from_nvfp4(**tensors)


def _int8(layer):
    m, k = layer.out_features, layer.in_features
    weight = (35 * torch.randn(m, k, device="cuda")).round().clamp(-127, 127).to(torch.int8)
    scales = ((1 + torch.rand(m, 1, device="cuda")) / 2048).bfloat16().float()
    return {"weight": weight, "weight_scale": scales}, weight * scales


def _fp8(layer):
    m, k = layer.out_features, layer.in_features
    rows, depth = (BLOCK, BLOCK) if layer.quantization == "fp8_block" else (1, k)
    weight = (100 * torch.randn(m, k, device="cuda")).clamp(-448, 448).to(torch.float8_e4m3fn)
    scales = (1 + torch.rand(math.ceil(m / rows), k // depth, device="cuda")) / 8192
    each = scales.repeat_interleave(rows, 0).repeat_interleave(depth, 1)[:m]
    return {"weight": weight, "weight_scale": scales}, weight.float() * each


def _int4(layer):
    if not layer.quantization.startswith("int4_g128"):
        raise SystemExit(f"this benchmark has no weights in {layer.quantization}")

    def words(*shape):
        return torch.randint(-(2**31), 2**31, shape, device="cuda").int()

    m, k, zero_points = layer.out_features, layer.in_features, 8
    scales = ((1 + torch.rand(m, k // BLOCK, device="cuda")) / 512).bfloat16()
    tensors = {"weight_packed": words(m, k // 8), "weight_scale": scales}
    tensors["weight_shape"] = torch.tensor([m, k])
    if layer.quantization.endswith("_zp"):
        tensors["weight_zero_point"] = words(m // 8, k // BLOCK)
        zero_points = nibbles(tensors["weight_zero_point"].t()).t().repeat_interleave(BLOCK, 1)
    each = scales.float().repeat_interleave(BLOCK, 1)
    return tensors, (nibbles(tensors["weight_packed"]) - zero_points) * each
