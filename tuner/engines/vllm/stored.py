"""How vLLM's parameters hold a checkpoint's weights, for the formats that we repack."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import torch
from vllm.model_executor.utils import is_weights_pre_processed, replace_parameter

from tuner.core.errors import InputError
from tuner.engines.layer import EngineLayer
from tuner.formats.checkpoints import pack
from tuner.formats.fp8 import FP8_BLOCK
from tuner.packing.packed import Packed


class Stored(NamedTuple):
    keys: dict[str, object]  # the format, as a config has it
    # The parameters for the weight, and for its scales and zero points if it has those. Ours take
    # their places. For experts, each name follows `w13_` or `w2_`.
    names: tuple[str, ...]
    read: Callable[..., Packed]  # takes those, and the one that `unused` names
    unused: tuple[str, ...] = ()

    def packed(self, layer: Any, prefix: str = "") -> list[Any]:
        """Returns the arrays in our layout, from parameters that are in the checkpoint's."""
        made = self.read(*(getattr(layer, prefix + x).data for x in (*self.names, *self.unused)))
        return [made.weight, made.scales, made.zero_points][: len(self.names)]

    def put(self, layer: Any, arrays: list[Any], prefix: str = "") -> None:
        """vLLM keeps each parameter's memory, so reloading in place and graphs go on working."""
        for name, array in zip(self.names, arrays, strict=True):
            replace_parameter(layer, prefix + name, array)

    def arrays(self, layer: Any, prefix: str = "") -> list[Any]:
        """Returns the weight, scales and zero points that a call takes."""
        held = [getattr(layer, prefix + x) for x in self.names]
        return held + [None] * (3 - len(held))


class Repacking:
    """Goes before one of vLLM's methods, in place of its processing of weights and its kernel.

    vLLM calls `process_weights_after_loading` whenever it has loaded the checkpoint's tensors.
    """

    stored: Stored
    tuned: EngineLayer
    supports_pre_processed_weights = False


def take_over(layer: Any, ours: type[Repacking], tuned: EngineLayer) -> None:
    """The method keeps its name and attributes, by which vLLM tells how to load weights again."""
    theirs = layer.quant_method
    bases: Any = ours, type(theirs)
    method: Any = object.__new__(_joined(bases))
    vars(method).update(vars(theirs), stored=stored_format(layer), tuned=tuned)
    # This stops vLLM from handing our layout to a process that would take it for its own.
    method.supports_pre_processed_weights = False
    layer.quant_method = method
    # vLLM calls this last, whenever it has loaded weights.
    layer.process_weights_after_loading = _refuse_kernel_format
    layer.register_state_dict_pre_hook(_refuse_to_save)


def _refuse_kernel_format() -> None:
    if is_weights_pre_processed():
        raise InputError(
            "gemm-tuner holds this model's weights in a layout of its own, so those just loaded "
            "are unusable; load them again in the checkpoint's format"
        )


def _refuse_to_save(*_: object) -> None:
    raise InputError(
        "gemm-tuner holds this model's weights in a layout of its own, which vLLM would take for "
        "its own if they were saved; start it without GEMM_TUNER_TABLES to save its state"
    )


@cache
def _joined(bases: tuple[type, type]) -> type:
    return type(bases[1].__name__, bases, {})


def method_of(layer: Any) -> Any:
    """compressed-tensors has one method for all linear layers, and a scheme for each format."""
    return getattr(layer, "scheme", None) or layer.quant_method


def method_name(layer: Any) -> str:
    return type(method_of(layer)).__name__


def stored_format(layer: Any) -> Stored | None:
    """Returns None for a format that we do not repack."""
    reader, method, outer = _READERS.get(method_name(layer)), method_of(layer), layer.quant_method
    # Another method around a scheme may transform x first.
    is_wrapped = method is not outer and type(outer).__name__ != "CompressedTensorsLinearMethod"
    return reader(method) if reader and not is_wrapped else None


def _int4_keys(group_size: int, zero_points: bool) -> dict[str, object]:
    size = "channel" if group_size == -1 else group_size
    return {"quantization": "int4", "group_size": size, "zero_points": zero_points}


def _compressed_int4(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any, zero_points: Any = None) -> Packed:
        shape = torch.tensor([weight.shape[-2], 8 * weight.shape[-1]], device="cpu")
        tensors = {"weight_packed": weight, "weight_scale": scales, "weight_shape": shape}
        return pack("compressed-tensors", **tensors, weight_zero_point=zero_points)

    names = ("weight_packed", "weight_scale", "weight_zero_point")[: 2 if method.symmetric else 3]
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


def _fp8_experts(method: Any) -> Stored | None:
    def read(weight: Any, scales: Any) -> Packed:
        if scales.ndim == 2:  # The gate and up matrices each have one scale.
            scales = scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)
        return pack("fp8", weight=weight, weight_scale=scales)

    # vLLM makes blocks smaller where a GPU's share of the experts would cut through them.
    block = getattr(method, "moe_block_shape", method.weight_block_size)
    if block and tuple(block) != FP8_BLOCK.weight_grid:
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
    "CompressedTensorsW4A4Mxfp4": _mxfp4("weight_packed"),
    "CompressedTensorsW8A8Fp8MoEMethod": _fp8_experts,
    "CompressedTensorsWNA16": _compressed_int4,
    "CompressedTensorsWNA16MoEMethod": _compressed_int4,
    "Fp8MoEMethod": _fp8_experts,
    "GptOssMxfp4MoEMethod": _mxfp4("weight"),
    "UnquantizedFusedMoEMethod": _plain_experts,
}
