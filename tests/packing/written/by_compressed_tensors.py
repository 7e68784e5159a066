"""compressed-tensors quantises and packs. Finding the ranges is left to its caller."""

import json

import torch
from compressed_tensors.compressors import BaseCompressor, ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from torch.nn.functional import max_pool2d

from tests.packing.written import models
from tests.packing.written.twins import save_twin, saved_layers

PRESETS = {
    "ct-fp8-channel": "FP8_DYNAMIC",
    "ct-fp8-block": "FP8_BLOCK",
    "ct-w8a8": "W8A8",
    "ct-w4a16": "W4A16",
    "ct-w4a16-zp": "W4A16_ASYM",
    "ct-nvfp4": "NVFP4",
    "ct-mxfp4": "MXFP4A16",
}
# Engines fuse these, so llm-compressor gives each set one global scale.
FUSED = ("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")


def write(name, folder):
    model = models.with_experts_apart(models.mixture())
    ignored = ["lm_head", "re:.*mlp.gate$", "re:.*shared_expert_gate$"]
    settings = QuantizationConfig(config_groups={PRESETS[name]: ["Linear"]}, ignore=ignored)
    apply_quantization_config(model, settings)
    for parent in model.modules():
        for own, layer in parent.named_children():
            if hasattr(layer, "quantization_scheme"):
                fused = next((x for x in FUSED if own in x), [own])
                _calibrate(layer, [getattr(parent, x).weight for x in fused])
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="600KB" if name == "ct-w4a16-zp" else "1GB")
    compressor.update_config(folder)

    block = json.loads((folder / "config.json").read_text())["quantization_config"]
    [scheme] = QuantizationConfig.model_validate(block).config_groups.values()
    reader = BaseCompressor.get_value_from_registry(block["format"])
    layers = saved_layers(folder, "weight_scale")
    save_twin(folder, {name: reader.decompress(x, scheme)["weight"] for name, x in layers.items()})


@torch.no_grad()
def _calibrate(layer, fused):
    settings, weight = layer.quantization_scheme.weights, layer.weight.float()
    if (overall := getattr(layer, "weight_global_scale", None)) is not None:
        overall.copy_(generate_gparam(*torch.cat(fused).float().aminmax()))
        layer.input_global_scale.copy_(generate_gparam(*torch.tensor([-8.0, 8.0])))
    tile = settings.block_structure or (1, settings.group_size or weight.shape[1])
    below, above = (max_pool2d(x[None], tuple(tile))[0] for x in (-weight, weight))
    scales, zero_points = calculate_qparams(-below, above, settings, overall)
    layer.weight_scale.copy_(scales)
    if not settings.symmetric:
        layer.weight_zero_point.copy_(zero_points)
