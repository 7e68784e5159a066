"""Has the compressed-tensors library quantise a model and save it, as published ones are."""

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams


def save_quantised(model, scheme, folder):
    """`scheme` is the name of a preset, such as FP8_DYNAMIC, or a group's settings."""
    groups = {scheme: ["Linear"]} if isinstance(scheme, str) else {"group_0": scheme}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for layer in model.modules():
        if hasattr(layer, "quantization_scheme"):
            _calibrate(layer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


@torch.no_grad()
def _calibrate(layer):
    """The library leaves it to its caller to find the range that each scale must cover."""
    settings, weight = layer.quantization_scheme.weights, layer.weight.abs().float()
    whole_rows = {"channel": (1, weight.shape[1]), "tensor": weight.shape}
    tile = whole_rows.get(settings.strategy, settings.block_structure)
    largest = torch.nn.functional.max_pool2d(weight[None], tuple(tile), ceil_mode=True)[0]
    scales, _ = calculate_qparams(-largest, largest, settings)
    layer.weight_scale.copy_(scales.reshape(layer.weight_scale.shape))
    if hasattr(layer, "input_scale"):
        layer.input_scale.fill_(1)
