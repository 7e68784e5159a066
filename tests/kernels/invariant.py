"""A batch-invariant table with a layer in each format, and random arrays to call it with."""

import json
from dataclasses import replace

import torch

from tests import cpp
from tests.kernels.by_warps import KINDS
from tests.standins.library import request_for
from tests.standins.results import beaten, generate
from tuner import Packed
from tuner.config import load_config
from tuner.core.dtypes import DType
from tuner.pytorch.switch.layers import _forms
from tuner.tuning.families import families_for

POOL = 61  # distinct tokens. It is a prime, so that each comes to every place in a tile.
EPILOGUES = "none", "bias", "swiglu", "bias_gelu"
OF_EXPERTS = "none", "fp8_block", "fp8_channel", "int4", "mxfp4", "nvfp4", "int8_channel"


def linear_layers(sizes, kinds=KINDS):
    for index, (kind, (k, m)) in enumerate((x, y) for x in kinds for y in sizes):
        keys = {"name": f"linear{index}", "in_features": k, "out_features": m}
        keys |= {"dtype": ("bf16", "fp16")[index % 5 // 4], "epilogue": EPILOGUES[index % 4]}
        yield keys | kind


def experts_layers(hidden, inner, experts, kinds=OF_EXPERTS):
    sizes = {"hidden_size": hidden, "intermediate_size": inner, "experts": experts, "top_k": 3}
    for index, kind in enumerate(kinds):
        keys = {"name": f"experts{index}", "dtype": "bf16", "quantization": kind}
        yield keys | sizes | {"epilogue": ("swiglu", "bias_clamped_swiglu")[index % 2]}


def untimed_result(call, conditions, architecture=90):
    """Its winner is one of the tuner's candidates, and another at each count."""
    request = replace(
        request_for(p := call.problem, architecture, ragged=True), conditions=conditions
    )
    family, *_ = families_for(p, architecture, is_invariant=True)
    shapes = family.variants(request)
    plan = family.build(request, shapes[p.n % len(shapes)])
    return replace(beaten(p, plan), conditions=conditions)


def generate_invariant(folder, target, layers, tokens):
    config = {"batch_invariant": True, "workspace": 32 << 20, "tokens": tokens, "layers": [*layers]}
    (path := folder / "model.yaml").write_text(json.dumps(config))
    conditions = load_config(path).conditions
    return generate(path, folder, lambda call: untimed_result(call, conditions), [target])


def _random(form, role, p):
    dtype, shape = form
    if dtype is torch.uint8:  # As scales, these bytes are exponents, or FP8 and then an fp32.
        ends = (120, 125) if p.quantization == "mxfp4" else (0x38, 0x3D)
        return torch.randint(*{"scales": ends, "zeros": (0, 16)}.get(role, (0, 256)), shape).byte()
    if role == "scales":
        return ((1 + torch.rand(shape)) / (256 if p.a_dtype.bits == 8 else 64)).to(dtype)
    spread = 30 if dtype.itemsize == 1 else 0.05
    return (spread * torch.randn(shape)).clamp(-127, 127).to(dtype)


class Case:
    """A layer's arrays. Its tokens repeat, and a call of n tokens starts at the nth."""

    def __init__(self, layer, most, device):
        self.name, self.p = layer.name, (layer.linear or layer.experts).problem(1)
        p, roles = self.p, ("weight", "scales", "zeros", "bias")
        self.products = [
            [
                x and _random(x, role, own).to(device)
                for x, role in zip(_forms(own, p.experts), roles, strict=True)
            ]
            for own in p.products
        ]
        pool = [
            torch.randn(POOL, p.k).to(torch.float16 if p.dtype is DType.FP16 else torch.bfloat16)
        ]
        if p.experts:
            weights, ids = torch.rand(POOL, p.experts).topk(p.top_k)
            pool += ids.int(), weights
        self.rows = torch.arange(most + POOL, device=device) % POOL
        self.inputs = [x.to(device)[self.rows] for x in pool]

    def call(self, rt, first, tokens):
        inputs = [x[first : first + tokens].clone() for x in self.inputs]
        weights = [
            Packed(self.p.quantization.word, *x[:3]) if self.p.is_quantised else x[0]
            for x in self.products
        ]
        biases = [x[3] for x in self.products]
        if self.p.experts:
            own = {"gate_up_bias": biases[0], "down_bias": biases[1]}
            return rt.experts(self.name, *inputs, *weights, **own).view(torch.int16)
        return rt.linear(self.name, *inputs, *weights, bias=biases[0]).view(torch.int16)

    def alone(self, rt, tokens=POOL):
        """Returns the bits of each row of the inputs, from a call of its own."""
        bits = torch.cat([self.call(rt, x, 1) for x in range(tokens)])
        values = bits.view(self.inputs[0].dtype).float()
        assert values.isfinite().all() and len(values.unique()) > 20
        return bits[self.rows % tokens]

    def counts_with_other_bits(self, rt, alone, counts):
        same = [(self.call(rt, n % POOL, n) == alone[n % POOL :][:n]).all() for n in counts]
        return [n for n, is_same in zip(counts, same, strict=True) if not is_same]

    def save(self, folder, alone):
        """Writes the arrays in the order in which invariant.cpp reads them."""
        arrays = [alone, *self.inputs, *(x for own in self.products for x in own)]
        with (folder / f"{self.name}.arrays").open("wb") as file:
            for x in arrays:
                data = (
                    b"" if x is None else x.cpu().contiguous().view(torch.uint8).numpy().tobytes()
                )
                file.write(len(data).to_bytes(8, "little") + data)


def build_program(folder, flags, link_flags, kernels):
    program = folder / "invariant"
    cpp.gxx(*flags, "-I", folder, cpp.HERE / "invariant.cpp", kernels, "-o", program, *link_flags)
    return program
