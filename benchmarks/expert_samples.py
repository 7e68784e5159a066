"""Random weights and routing for an experts layer, and its output by a plain reference."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from benchmarks.samples import BLOCK, e2m1, from_nvfp4, nibbles, random_nvfp4
from tuner import Packed, pack

MXFP4_GROUP = 32


class Inputs(NamedTuple):
    x: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor


@dataclass(frozen=True)
class Stack:
    """One product's weights for every expert."""

    quantization: str
    shape: tuple[int, int, int]
    tensors: dict  # as compressed-tensors names them, or as gpt-oss does in MXFP4
    bias: torch.Tensor | None = None

    @property
    def arrays(self):
        """The weights, and then any scales."""
        return [x for name, x in self.tensors.items() if name != "weight_shape"]

    @property
    def nbytes(self):
        return sum(x.nbytes for x in self.arrays)

    def ours(self):
        if self.quantization == "none":
            return self.tensors["weight"]
        source = "mxfp4" if self.quantization == "mxfp4" else "compressed-tensors"
        return pack(source, **self.tensors)

    def widened(self, expert):
        """In fp32."""
        if self.quantization == "none":
            return self.tensors["weight"][expert].float()
        if self.quantization == "mxfp4":
            return _from_mxfp4(self.tensors["blocks"][expert], self.tensors["scales"][expert])
        if self.quantization == "nvfp4":
            return from_nvfp4(**{name: x[expert] for name, x in self.tensors.items()})
        scales = self.tensors["weight_scale"][expert].float().repeat_interleave(BLOCK, 1)
        if self.quantization == "fp8_block":
            return self.tensors["weight"][expert].float() * scales.repeat_interleave(BLOCK, 0)
        return (nibbles(self.tensors["weight_packed"][expert]) - 8) * scales

    def product(self, expert, x):
        y = x @ self.widened(expert).t()
        return y if self.bias is None else y + self.bias[expert]


def _from_mxfp4(blocks, exponents):
    return e2m1(blocks.flatten(1)) * (exponents.float() - 127).exp2().repeat_interleave(
        MXFP4_GROUP, 1
    )


def _swiglu(gate, up):
    return torch.nn.functional.silu(gate) * up


def _clamped_swiglu(gate, up):
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)


GATES = {"swiglu": _swiglu, "bias_clamped_swiglu": _clamped_swiglu}


def stacks_for(layer, device="cuda"):
    if layer.dtype != "bf16" or layer.epilogue not in GATES:
        raise SystemExit(f"this benchmark has no {layer.dtype} experts with {layer.epilogue}")

    def stack(*shape):
        bias = None
        if layer.epilogue.startswith("bias"):
            bias = torch.randn(shape[:2], device=device, dtype=torch.bfloat16)
        return Stack(layer.quantization, shape, _tensors(layer.quantization, *shape, device), bias)

    hidden, inner = layer.hidden_size, layer.intermediate_size
    return [stack(layer.experts, 2 * inner, hidden), stack(layer.experts, hidden, inner)]


def _tensors(quantization, experts, out, in_, device):
    """A product's outputs are about as large as its inputs."""

    def normal(deviation):
        weight = torch.empty(experts, out, in_, device=device, dtype=torch.bfloat16)
        return weight.normal_(std=deviation)

    def scales(rows, deviation):
        each = 1 + torch.rand(experts, out // rows, in_ // BLOCK, device=device)
        return each / (1.5 * deviation * math.sqrt(in_))

    def bytes_(least, most, *shape):
        shape = experts, out, *shape
        return torch.randint(least, most + 1, shape, device=device, dtype=torch.uint8)

    if quantization == "none":
        return {"weight": normal(in_**-0.5)}
    if quantization == "fp8_block":
        weight = normal(100).clamp_(-448, 448).to(torch.float8_e4m3fn)
        return {"weight": weight, "weight_scale": scales(BLOCK, 100)}
    if quantization == "mxfp4":
        # The scales go from 2^-9 to 2^-5, about as gpt-oss's do.
        groups = in_ // MXFP4_GROUP
        blocks = bytes_(0, 255, groups, MXFP4_GROUP // 2)
        return {"blocks": blocks, "scales": bytes_(127 - 9, 127 - 5, groups)}
    if quantization == "nvfp4":
        return random_nvfp4(experts, out, in_, deviation=in_**-0.5, device=device)
    if quantization != "int4_g128":
        raise SystemExit(f"this benchmark has no weights in {quantization}")
    pairs = bytes_(0, 255, in_ // 2)
    tensors = {"weight_packed": pairs.view(torch.int32), "weight_scale": scales(1, 4.6).bfloat16()}
    return tensors | {"weight_shape": torch.tensor([[out, in_]] * experts)}


def copy_of(weight):
    if isinstance(weight, Packed):
        return replace(weight, weight=weight.weight.clone(), scales=weight.scales.clone())
    return weight.clone()


def inputs_for(layer, tokens, launches, device="cuda"):
    """Each launch has its own uniformly random routing."""
    x = torch.randn(tokens, layer.hidden_size, device=device, dtype=torch.bfloat16)
    scores, ids = torch.rand(launches, tokens, layer.experts, device=device).topk(layer.top_k)
    return [Inputs(x, i.int(), s.softmax(-1)) for i, s in zip(ids, scores, strict=True)]


def reference(layer, stacks, inputs):
    x, y = inputs.x.float(), torch.zeros_like(inputs.x, dtype=torch.float32)
    for expert in inputs.ids.unique().tolist():
        tokens, slots = torch.where(inputs.ids == expert)
        gate, up = stacks[0].product(expert, x[tokens]).chunk(2, -1)
        if limit := layer.gate_limit:
            gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        outer = stacks[1].product(expert, GATES[layer.epilogue](gate, up))
        y.index_add_(0, tokens, outer * inputs.weights[tokens, slots, None])
    return y
