"""Runs each GPU's packed file, and holds what the GPUs give together against the model's own."""

import re
import sys

import numpy as np
import torch
import transformers
from filelock import FileLock
from safetensors.torch import load_file, save_file

from tests import cpp
from tests.packing import sources
from tests.packing.written import CASES, LIBRARIES, available, twin_of
from tuner import Packed
from tuner.config import load_config

FOLDER = cpp.ROOT / "build/checkpoints"
TOKENS = 5
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def written(name):
    """Returns a checkpoint that its own library wrote, and that library's outputs for it."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    outputs, library = FOLDER / f"{name}.outputs", CASES[name].library
    with FileLock(FOLDER / "written.lock"):
        if not (FOLDER / name).exists():
            cpp.need(LIBRARIES[library].is_installed, library)
            # One command writes them all, since most of its time goes into imports.
            command = sys.executable, "-m", "tests.packing.written", FOLDER, name, *available()
            cpp.run(*command, PYTHONPATH=":".join(sys.path))
        if not outputs.exists():
            twin = transformers.AutoModelForCausalLM.from_pretrained(twin_of(FOLDER / name))
            save_file(outputs_of(twin), outputs)
    return FOLDER / name, load_file(outputs)


def x_of(width):
    """Both 16-bit types hold these numbers."""
    return torch.from_numpy(
        np.random.default_rng(width).integers(-128, 128, (TOKENS, width)) / 64
    ).float()


def routing(experts, top_k):
    ids = (torch.arange(TOKENS)[:, None] + torch.arange(top_k) * 3) % experts
    return ids, (x_of(top_k).abs() + 1) / 4


@torch.no_grad()
def outputs_of(model):
    """They are by block and by `import`'s name. An MLP's is under that of its last matrix."""
    outputs = {}
    for path, module in model.named_modules():
        block = re.search(r"\.(\d+)\.(.*)", path)
        key = f"{block[1]}.{block[2].replace('.', '_')}" if block else f"0.{path}"
        if path.endswith(".experts"):
            ids, weights = routing(len(module.down_proj), model.config.num_experts_per_tok)
            outputs[key] = module(x_of(model.config.hidden_size), ids, weights)
        elif hasattr(module, "gate_proj"):
            outputs[f"{key}_down_proj"] = module(x_of(model.config.hidden_size))
        elif type(module).__name__ == "Conv1D":
            outputs[key] = module(x_of(len(module.weight)))
        elif getattr(module, "weight", torch.ones(1)).ndim == 2 and key not in outputs:
            x, bias = x_of(module.weight.shape[1]), getattr(module, "bias", None)
            outputs[key] = torch.nn.functional.linear(x, module.weight, bias)
    return outputs


def errors(folder, wanted, run, tensor_parallel=2):
    """Returns each layer's distance from `wanted`, over its norm.

    `run(file, block, inputs)` gives a GPU's outputs by layer. A fused gate feeds the next layer.
    """
    layers, files = load_config(folder / "model.yaml").layers, sorted(folder.glob("*.safetensors"))
    found = {}
    for block in sorted({x.partition(".")[0] for x in wanted}):
        each = [
            run(file, block, _inputs(layers, rank % tensor_parallel, tensor_parallel))
            for rank, file in enumerate(files)
        ]
        for name in (x for x in each[0] if "gate_up" not in x):
            key, outputs = f"{block}.{name}", [x[name] for x in each]
            got, right = _joined(
                key, outputs if "experts" in name else outputs[:tensor_parallel], wanted
            )
            found[key] = float((got - right).norm() / right.norm())
    return found


def _inputs(layers, rank, gpus):
    inputs = {}
    for layer in layers:
        own = layer.linear or layer.experts
        if layer.experts:
            ids, weights = routing(own.total_experts or own.experts, own.top_k)
            inputs |= {
                f"{layer.name}.expert_ids": ids.int(),
                f"{layer.name}.expert_weights": weights,
            }
            x = x_of(own.hidden_size)
        elif layer.name.endswith(("o_proj", "c_proj")):
            x = x_of(gpus * own.in_features).chunk(gpus, 1)[rank]
        else:
            x = x_of(own.in_features)
        inputs[f"{layer.name}.x"] = x.to(TYPES[own.dtype]).contiguous()
    return inputs


def _joined(key, outputs, wanted):
    if key.endswith(("o_proj", "c_proj", "down_proj", "experts")):
        return sum(outputs), wanted[key]
    if key.endswith(("gate", "router")):
        return torch.cat(outputs), wanted[key].repeat(len(outputs), 1)
    got = torch.cat(outputs, 1)
    if key.endswith(("qkv_proj", "c_attn")):
        is_fused = key in wanted
        kinds = (
            wanted[key].chunk(3, 1) if is_fused else [wanted[key.replace("qkv", x)] for x in "qkv"]
        )
        ranks = range(len(outputs))
        return got, torch.cat([x.chunk(len(ranks), 1)[rank] for rank in ranks for x in kinds], 1)
    padding = got.shape[1] - wanted[key].shape[1]
    return got, torch.nn.functional.pad(wanted[key], (0, padding))


def in_cpp(program, **environment):
    def run(file, block, inputs):
        folder = file.with_suffix(f".{block}")
        save_file(inputs, given := file.with_suffix(".inputs"))
        cpp.run(program, file, block, given, folder, **environment)
        read = {x.stem: np.fromfile(x, np.float32) for x in folder.iterdir()}
        return {name: torch.from_numpy(x).view(TOKENS, -1) for name, x in read.items()}

    return run


def in_python(file, block, inputs):
    """It reads the layouts as the manual gives them, with none of the package's code."""
    tensors, outputs, gated = load_file(file), {}, None
    rank, gpus = map(int, re.findall(r"\d+", file.name))
    for layer in load_config(file.with_name("model.yaml")).layers:
        stem, own = f"{layer.name}.{block}.", layer.linear or layer.experts
        arrays = {x.removeprefix(stem): y for x, y in tensors.items() if x.startswith(stem)}
        x = inputs[f"{layer.name}.x"].float()
        if arrays and layer.linear:
            if own.weight_layout == "in_out":
                arrays["weight"] = arrays["weight"].T
            y = _activated(_product(x if gated is None else gated, own, arrays), own.epilogue)
            outputs[layer.name], gated = y, y if "glu" in own.epilogue else None
        elif arrays:
            first = rank * (own.total_experts or own.experts) // own.experts // gpus * own.experts
            ids, weights = (inputs[f"{layer.name}.expert_{x}"] for x in ("ids", "weights"))
            outputs[layer.name] = sum(
                _expert(x, own, arrays, i) * (weights * (ids == first + i)).sum(1, keepdim=True)
                for i in range(own.experts)
            )
    return outputs


def _expert(x, layer, arrays, index):
    def of(which):
        own = {x[len(which) + 1 :]: y for x, y in arrays.items() if x.startswith(which)}
        return {role or "weight": stack[index] for role, stack in own.items()}

    return _product(
        _activated(_product(x, layer, of("gate_up")), layer.epilogue), layer, of("down")
    )


def _product(x, layer, arrays):
    return x @ values_in(layer.quantization.word, arrays).T + arrays.get("bias", 0)


def values_in(quantization, arrays):
    weight, scales = arrays["weight"], arrays.get("scales")
    if quantization == "fp8_block":
        scales = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return weight.float() * scales[: len(weight), : weight.shape[1]]
    if quantization in ("none", "fp8_channel"):
        return weight.float() * (1 if scales is None else scales)
    packed = Packed(quantization, weight, scales, arrays.get("zero_points"))
    return torch.from_numpy(sources.values_of(packed)).float()


def _activated(y, epilogue):
    if "glu" not in epilogue:
        return y
    gate, up = y.chunk(2, 1)
    if "clamped" not in epilogue:
        return torch.nn.functional.silu(gate) * up
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)
