"""AutoRound rounds to the nearest, packs and saves. Its layers are then run on an identity."""

import json
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest.mock import MagicMock

import torch
from transformers import AutoModelForCausalLM, AutoRoundConfig

from tests.packing.written import models
from tests.packing.written.twins import save_twin, saved_layers

# It imports this heavy package, but rounding to the nearest reads no data.
sys.modules["datasets"] = MagicMock(__spec__=ModuleSpec("datasets", None))
AutoRound = import_module("auto_round").AutoRound

# Left to itself, it would convert the files in other processes, and build no model.
NEAREST = {"iters": 0, "disable_opt_rtn": True, "disable_model_free": True}
CASES = {
    "autoround": (models.mixture, "auto_round", {"group_size": 128, "sym": True}),
    "autoround-zp": (models.llama, "auto_round:gptqmodel", {"group_size": 64, "sym": False}),
    "autoround-gptq": (models.llama, "auto_gptq", {"group_size": 32, "sym": True}),
    "real-distilgpt2": (models.distilgpt2, "auto_round", {"group_size": 128, "sym": True}),
}


def write(name, folder):
    build, layout, settings = CASES[name]
    plain = models.saved_with_tokenizer(build(), folder.with_name("plain"))
    rounder = AutoRound(str(plain), device_map="cpu", **NEAREST, **settings)
    _, saved = rounder.quantize_and_save(str(folder.with_name("saved")), format=layout)
    Path(saved).rename(folder)

    # Of its two layers in plain PyTorch, one adds 1 to each zero point, as GPTQ's first form needs.
    block = json.loads((folder / "config.json").read_text())["quantization_config"]
    is_second_form = block.get("packing_format") in ("auto_round", "auto_round:gptqmodel")
    reading = AutoRoundConfig(backend=f"auto_round:torch{'' if is_second_form else '_zp'}")
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float16, quantization_config=reading
    )
    matrices = {}
    for key in saved_layers(folder, "qweight"):
        layer = model.get_submodule(key)
        layer.bias = None
        matrix = layer(torch.eye(layer.infeatures))
        # GPT-2 holds a row for each input.
        matrices[key] = matrix if model.config.model_type == "gpt2" else matrix.T
    save_twin(folder, matrices)
