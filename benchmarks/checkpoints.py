"""Has the compressed-tensors library quantise a model and save it, as published ones are."""

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams
from torch.nn.functional import max_pool2d


def quantise(model, scheme):
    """In place. `scheme` is the name of a preset, such as W4A16, or a group's settings."""
    groups = {scheme: ["Linear"]} if isinstance(scheme, str) else {"group_0": scheme}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for layer in model.modules():
        if hasattr(layer, "quantization_scheme"):
            _calibrate(layer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    return compressor


def save_quantised(model, scheme, folder):
    compressor = quantise(model, scheme)
    model.save_pretrained(folder)
    compressor.update_config(folder)


@torch.no_grad()
def _calibrate(layer):
    """The library leaves it to its caller to find the range that each scale must cover."""
    settings, weight = layer.quantization_scheme.weights, layer.weight.float()
    tiles = {
        "group": (1, settings.group_size),
        "channel": (1, weight.shape[1]),
        "tensor": weight.shape,
    }
    tile = tuple(tiles.get(settings.strategy, settings.block_structure))
    below, above = (max_pool2d(x[None], tile, ceil_mode=True)[0] for x in (-weight, weight))
    scales, zero_points = calculate_qparams(-below, above, settings)
    layer.weight_scale.copy_(scales.reshape(layer.weight_scale.shape))
    if not settings.symmetric:
        layer.weight_zero_point.copy_(zero_points.reshape(layer.weight_zero_point.shape))
    if hasattr(layer, "input_scale"):
        layer.input_scale.fill_(1)
