"""NVIDIA's ModelOpt calibrates and exports. It also rounds gpt-oss's experts to MXFP4."""

import modelopt.torch.quantization as mtq
import torch
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.export.quant_utils import QUANTIZATION_FP8, from_quantized_weight
from modelopt.torch.quantization.qtensor import MXFP4QTensor, NVFP4QTensor
from transformers import Mxfp4Config

from tests.packing.written import models
from tests.packing.written.twins import save_loaded_twin, save_twin, saved_layers


def write(name, folder):
    if name == "gpt-oss-mxfp4":
        return _write_gpt_oss(folder)
    settings, read = {
        "modelopt-nvfp4": (mtq.NVFP4_DEFAULT_CFG, _read_nvfp4),
        "modelopt-fp8": (mtq.FP8_DEFAULT_CFG, _read_fp8),
    }[name]
    model = models.mixture()
    model.config.architectures = [type(model).__name__]
    mtq.quantize(model, settings, lambda x: x(models.tokens()))
    export_hf_checkpoint(model, export_dir=folder)
    layers = saved_layers(folder, "weight_scale")
    save_twin(folder, {name: read(**x) for name, x in layers.items()})


def _read_nvfp4(weight, weight_scale, weight_scale_2, **_):
    held = NVFP4QTensor((len(weight), 2 * weight.shape[1]), torch.float32, weight)
    return held.dequantize(scale=weight_scale, double_scale=weight_scale_2, block_sizes={-1: 16})


def _read_fp8(weight, weight_scale, **_):
    return from_quantized_weight(weight, weight_scale, QUANTIZATION_FP8, torch.float32)


def _write_gpt_oss(folder):
    """transformers needs Triton to write these, so they are named here. It does read them."""
    model = models.gpt_oss()
    tensors = model.state_dict()
    for key in [x for x in tensors if x.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        matrices = tensors.pop(key).mT.contiguous()
        held, scales = MXFP4QTensor.quantize(matrices, 32)
        tensors[f"{key}_blocks"] = held._quantized_data.unflatten(-1, (-1, 16))
        tensors[f"{key}_scales"] = scales.reshape(*matrices.shape[:2], -1)
    kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens"]
    model.config.quantization_config = Mxfp4Config(modules_to_not_convert=[*kept, "lm_head"])
    model.save_pretrained(folder, state_dict=tensors)
    save_loaded_twin(folder, quantization_config=Mxfp4Config(dequantize=True))
