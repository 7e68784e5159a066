"""Where each of vLLM's methods keeps a checkpoint's weights, for the formats that we repack."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from tuner.engines.vllm.stored import Stored, by_rows_of_stack, method_name, method_of
from tuner.formats.checkpoints import pack
from tuner.formats.fp8 import FP8_BLOCK
from tuner.formats.nvfp4 import NVFP4
from tuner.packing.packed import Packed


def stored_format(layer: Any) -> Stored | None:
    """Returns None for a format that we do not repack."""
    reader, method, outer = _READERS.get(method_name(layer)), method_of(layer), layer.quant_method
    # Another method around a scheme may transform x first.
    is_wrapped = method is not outer and type(outer).__name__ != "CompressedTensorsLinearMethod"
    # A layer whose rows are looked up keeps a copy that vLLM's own processing makes.
    is_special = is_wrapped or getattr(layer, "_retain_weight_for_gather", False)
    return reader(method) if reader and not is_special else None


def _int4_keys(group_size: int, zero_points: bool) -> dict[str, object]:
    size = "channel" if group_size == -1 else group_size
    return {"quantization": "int4", "group_size": size, "zero_points": zero_points}


def _compressed_integers(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any, zero_points: Any = None) -> Packed:
        shape = torch.tensor(
            [weight.shape[-2], 32 // method.num_bits * weight.shape[-1]], device="cpu"
        )
        tensors = {"weight_packed": weight, "weight_scale": scales, "weight_shape": shape}
        return pack("compressed-tensors", **tensors, weight_zero_point=zero_points)

    names = ("weight_packed", "weight_scale", "weight_zero_point")[: 2 if method.symmetric else 3]
    if (method.num_bits, method.group_size, method.symmetric) == (8, -1, True):
        return Stored({"quantization": "int8_channel", "quantize_inputs": False}, names, read)
    keys = _int4_keys(method.group_size, not method.symmetric)
    return Stored(keys, names, read) if method.num_bits == 4 else None


def _awq(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any, zero_points: Any) -> Packed:
        return pack("awq", qweight=weight, scales=scales, qzeros=zero_points)

    config = method.quant_config
    stored = Stored(_int4_keys(config.group_size, True), ("qweight", "scales", "qzeros"), read)
    return stored if config.weight_bits == 4 and config.zero_point else None


def _gptq(method: Any) -> Stored | None:
    """vLLM loads only symmetric GPTQ, and ignores its zero points, so the version is moot."""

    def read(weight: Any, scales: Any, zero_points: Any) -> Packed:
        packed = pack("gptq_v2", qweight=weight, scales=scales, qzeros=zero_points)
        return replace(packed, zero_points=None)

    config = method.quant_config
    stored = Stored(_int4_keys(config.group_size, False), ("qweight", "scales"), read, ("qzeros",))
    return stored if config.weight_bits == 4 and config.is_sym and not config.desc_act else None


def _mxfp4(weight_name: str) -> Callable[[Any], Stored]:
    def read(weight: Any, scales: Any) -> Packed:
        return pack("mxfp4", blocks=weight, scales=scales)

    return lambda _: Stored({"quantization": "mxfp4"}, (weight_name, "weight_scale"), read)


def _nvfp4(source: str, weight_name: str, overall_name: str) -> Stored:
    def read(weight: Any, scales: Any, overall: Any) -> Packed:
        return pack(source, weight_scale=scales, **{weight_name: weight, overall_name: overall})

    names = weight_name, "weight_scale"
    return Stored({"quantization": "nvfp4"}, names, read, by_matrix=overall_name)


def _compressed_nvfp4(method: Any) -> Stored:
    return _nvfp4("compressed-tensors", "weight_packed", "weight_global_scale")


def _modelopt_linear(method: Any) -> Stored | None:
    """One class has all its formats. Its other schemes change x or y around the product."""
    is_plain = type(method.fmt).__name__ in ("FormatScheme", "_DropInputScale")
    if type(method.wkey).__name__ != "KNvfp4Static" or not is_plain:
        return None
    return _modelopt_nvfp4(method.ctx.group_size)


def _modelopt_experts(method: Any) -> Stored | None:
    return None if method.csf_scales else _modelopt_nvfp4(method.quant_config.group_size)


def _modelopt_nvfp4(group_size: int) -> Stored | None:
    stored = _nvfp4("modelopt", "weight", "weight_scale_2")
    return stored if group_size == NVFP4.weight_grid.depth else None


def _int8_experts(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any) -> Packed:
        return pack("compressed-tensors", weight=weight, weight_scale=scales)

    stored = Stored({"quantization": "int8_channel"}, ("weight", "weight_scale"), read)
    return stored if method.input_quant.symmetric else None


def _fp8_experts(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any) -> Packed:
        if scales.ndim == 2:
            scales = by_rows_of_stack(weight, scales)
        return pack("fp8", weight=weight, weight_scale=scales)

    # vLLM makes blocks smaller where a GPU's share of the experts would cut through them.
    block = getattr(method, "moe_block_shape", method.weight_block_size)
    if block and tuple(block) != FP8_BLOCK.weight_grid[:2]:
        return None
    names = "weight", getattr(method, "weight_scale_name", "weight_scale")
    return Stored({"quantization": "fp8_block" if block else "fp8_channel"}, names, read)


def _plain_experts(method: Any) -> Stored:
    return Stored({}, ("weight",), lambda weight: Packed("none", weight, None))


_READERS: dict[str, Callable[[Any], Stored | None]] = {
    "AutoAWQLinearMethod": _awq,
    "AutoAWQMarlinLinearMethod": _awq,
    "AutoAWQMoEMethod": _awq,
    "AutoGPTQLinearMethod": _gptq,
    "AutoGPTQMoEMethod": _gptq,
    "CompressedTensorsW4A4Fp4": _compressed_nvfp4,
    "CompressedTensorsW4A4Mxfp4": _mxfp4("weight_packed"),
    "CompressedTensorsW4A4Nvfp4MoEMethod": _compressed_nvfp4,
    "CompressedTensorsW8A8Fp8MoEMethod": _fp8_experts,
    "CompressedTensorsW8A8Int8MoEMethod": _int8_experts,
    "CompressedTensorsWNA16": _compressed_integers,
    "CompressedTensorsWNA16MoEMethod": _compressed_integers,
    "Fp8MoEMethod": _fp8_experts,
    "GptOssMxfp4MoEMethod": _mxfp4("weight"),
    "ModelOptLinearMethod": _modelopt_linear,
    "ModelOptNvFp4FusedMoE": _modelopt_experts,
    "Mxfp4MoEMethod": _mxfp4("weight"),
    "UnquantizedFusedMoEMethod": _plain_experts,
}
