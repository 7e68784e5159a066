"""GPTQModel runs GPTQ on random tokens and saves. Its own loader and layers then read that."""

import os

import torch
from gptqmodel import BACKEND, GPTQModel, QuantizeConfig

from tests.packing.written import models
from tests.packing.written.twins import save_twin, saved_layers

# On two cores it would start one worker, and then ask for two.
os.environ["GPTQMODEL_CPU_WORKERS"] = "2"
# Its packer in C++ would take most of a minute to compile.
os.environ["GPTQMODEL_DISABLE_PACK_EXT"] = "1"

# Loading a mixture replaces its classes, so both are built first. Every block must have experts.
MIXTURE, LLAMA = models.mixture(torch.float16, dense=()), models.llama(torch.float16)
CASES = {
    "gptq": (MIXTURE, {"format": "gptq", "group_size": 128, "sym": True}),
    "gptq-zp": (LLAMA, {"format": "gptq", "group_size": 64, "sym": False}),
    "gptq-v2": (MIXTURE, {"format": "gptq_v2", "group_size": 128, "sym": False}),
}


def write(name, folder):
    model, settings = CASES[name]
    plain = models.saved_with_tokenizer(model, folder.with_name("plain"))
    model = GPTQModel.load(str(plain), QuantizeConfig(bits=4, device="cpu", **settings))
    rows = [{"input_ids": x, "attention_mask": [1] * len(x)} for x in models.tokens().tolist()]
    model.quantize(rows, backend=BACKEND.TORCH)
    model.save(str(folder))

    model = GPTQModel.load(str(folder), device="cpu", backend=BACKEND.TORCH, dtype=torch.float16)
    layers = {x: model.model.get_submodule(x) for x in saved_layers(folder, "qweight")}
    save_twin(folder, {name: x.dequantize_weight().T for name, x in layers.items()})
