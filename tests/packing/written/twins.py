"""Writes the plain fp32 checkpoint that holds a library's reading of a quantised one."""

import json

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.packing.written import twin_of


def saved_tensors(folder):
    return {k: x for path in folder.glob("*.safetensors") for k, x in load_file(path).items()}


def saved_layers(folder, mark):
    """Gives the tensors of each layer that has one called `mark`, by the layer's name."""
    layers = {}
    for key, x in saved_tensors(folder).items():
        layer, _, name = key.rpartition(".")
        layers.setdefault(layer, {})[name] = x
    return {layer: x for layer, x in layers.items() if mark in x}


def save_twin(folder, matrices):
    """`matrices` has the weight of each quantised layer. All else is as it was saved."""
    tensors = {
        key: x
        for key, x in saved_tensors(folder).items()
        if key.endswith(".bias") or key.rpartition(".")[0] not in matrices
    }
    save_as_twin(folder, tensors | {f"{layer}.weight": x for layer, x in matrices.items()})


def save_loaded_twin(folder, **options):
    """Has transformers load the checkpoint, and keeps the tensors that it then holds."""
    save_as_twin(folder, _loaded(folder, **options).state_dict())


def save_as_twin(folder, tensors):
    config = json.loads((folder / "config.json").read_text())
    config.pop("quantization_config", None)
    (twin := twin_of(folder)).mkdir()
    (twin / "config.json").write_text(json.dumps(config | {"dtype": "float32"}, indent=2))
    assert all(x.is_floating_point() and x.itemsize > 1 for x in tensors.values())
    tensors = {key: x.detach().float().contiguous() for key, x in tensors.items()}
    save_file(tensors, twin / "model.safetensors", {"format": "pt"})


def _loaded(folder, **options):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model
