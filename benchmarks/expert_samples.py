"""Random weights and routing for an experts layer, and its output by a plain reference."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from benchmarks.samples import BLOCK, nibbles
from tuner import Packed, pack


class Inputs(NamedTuple):
    x: torch.Tensor
    ids: torch.Tensor
    weights: torch.Tensor


@dataclass(frozen=True)
class Stack:
    """One product's weights for every expert."""

    quantization: str
    shape: tuple[int, int, int]
    tensors: dict  # as compressed-tensors names them

    @property
    def nbytes(self):
        return sum(x.nbytes for x in self.tensors.values())

    def ours(self):
        if self.quantization == "none":
            return self.tensors["weight"]
        return pack("compressed-tensors", **self.tensors)

    def widened(self, expert):
        """In fp32."""
        if self.quantization == "none":
            return self.tensors["weight"][expert].float()
        scales = self.tensors["weight_scale"][expert].float().repeat_interleave(BLOCK, 1)
        if self.quantization == "fp8_block":
            return self.tensors["weight"][expert].float() * scales.repeat_interleave(BLOCK, 0)
        return (nibbles(self.tensors["weight_packed"][expert]) - 8) * scales


def stacks_for(layer):
    if (layer.dtype, layer.epilogue) != ("bf16", "swiglu"):
        raise SystemExit(f"this benchmark has no {layer.dtype} experts with {layer.epilogue}")
    hidden, inner = layer.hidden_size, layer.intermediate_size
    shapes = (layer.experts, 2 * inner, hidden), (layer.experts, hidden, inner)
    return [Stack(layer.quantization, x, _tensors(layer.quantization, *x)) for x in shapes]


def _tensors(quantization, experts, out, in_):
    """A product's outputs are about as large as its inputs."""

    def normal(deviation):
        weight = torch.empty(experts, out, in_, device="cuda", dtype=torch.bfloat16)
        return weight.normal_(std=deviation)

    def scales(rows, deviation):
        each = 1 + torch.rand(experts, out // rows, in_ // BLOCK, device="cuda")
        return each / (1.5 * deviation * math.sqrt(in_))

    if quantization == "none":
        return {"weight": normal(in_**-0.5)}
    if quantization == "fp8_block":
        weight = normal(100).clamp_(-448, 448).to(torch.float8_e4m3fn)
        return {"weight": weight, "weight_scale": scales(BLOCK, 100)}
    if quantization != "int4_g128":
        raise SystemExit(f"this benchmark has no weights in {quantization}")
    pairs = torch.randint(256, (experts, out, in_ // 2), device="cuda", dtype=torch.uint8)
    tensors = {"weight_packed": pairs.view(torch.int32), "weight_scale": scales(1, 4.6).bfloat16()}
    return tensors | {"weight_shape": torch.tensor([[out, in_]] * experts)}


def copy_of(weight):
    if isinstance(weight, Packed):
        return replace(weight, weight=weight.weight.clone(), scales=weight.scales.clone())
    return weight.clone()


def inputs_for(layer, tokens, launches):
    """Each launch has its own uniformly random routing."""
    x = torch.randn(tokens, layer.hidden_size, device="cuda", dtype=torch.bfloat16)
    scores, ids = torch.rand(launches, tokens, layer.experts, device="cuda").topk(layer.top_k)
    return [Inputs(x, i.int(), s.softmax(-1)) for i, s in zip(ids, scores, strict=True)]


def reference(stacks, inputs):
    x, y = inputs.x.float(), torch.zeros_like(inputs.x, dtype=torch.float32)
    for expert in inputs.ids.unique().tolist():
        tokens, slots = torch.where(inputs.ids == expert)
        gate, up = (x[tokens] @ stacks[0].widened(expert).t()).chunk(2, -1)
        outer = (torch.nn.functional.silu(gate) * up) @ stacks[1].widened(expert).t()
        y.index_add_(0, tokens, outer * inputs.weights[tokens, slots, None])
    return y
