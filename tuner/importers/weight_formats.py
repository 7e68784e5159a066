"""Tells which of our weight formats, if any, a quantisation block or one of its groups has."""

from typing import Any, NamedTuple

from tuner.core.quantization import Quantization
from tuner.importers.checkpoint import Settings


class WeightFormat(NamedTuple):
    quantization: Quantization = Quantization.NONE
    quantize_inputs: bool = False  # the checkpoint expects x in FP8


_CHANNEL, _BLOCK = (
    WeightFormat(x, True) for x in (Quantization.FP8_CHANNEL, Quantization.FP8_BLOCK)
)
# ModelOpt's algorithms, and the presets of compressed-tensors. A lone scale is repeated.
_NAMED = {
    "FP8": _CHANNEL,
    "FP8_DYNAMIC": _CHANNEL,
    "FP8_PER_CHANNEL_PER_TOKEN": _CHANNEL,
    "FP8_BLOCK": _BLOCK,
    "FP8_PB_WO": _BLOCK._replace(quantize_inputs=False),
}


def format_of_block(block: Settings) -> WeightFormat:
    method = block.get("quant_method")
    if method == "fp8" and block.get("fmt", "e4m3") == "e4m3":
        return _by_size(block["weight_block_size"]) if block.get("weight_block_size") else _CHANNEL
    return _CHANNEL if method == "fbgemm_fp8" else named_format(block.get("quant_algo"))


def format_of_group(name: str, group: Any) -> WeightFormat:
    """A group is its settings, or only its targets if its name is a preset's."""
    if not isinstance(group, dict):
        return named_format(name)
    if not _is_fp8(weights := group.get("weights", {})) or not weights.get("symmetric", True):
        return WeightFormat()
    if (strategy := weights.get("strategy")) == "block":
        found = _by_size(weights.get("block_structure"))
    else:
        by_row = strategy in (None, "tensor", "channel") and weights.get("group_size") in (None, -1)
        found = _CHANNEL if by_row else WeightFormat()
    rounds = found.quantize_inputs and _is_fp8(group.get("input_activations"))
    return found._replace(quantize_inputs=rounds)


def named_format(name: object) -> WeightFormat:
    return _NAMED.get(str(name).upper(), WeightFormat())


def _by_size(size: object) -> WeightFormat:
    return _BLOCK if size in ([128, 128], "128x128") else WeightFormat()


def _is_fp8(numbers: object) -> bool:
    return isinstance(numbers, dict) and (numbers.get("type"), numbers.get("num_bits")) == (
        "float",
        8,
    )
