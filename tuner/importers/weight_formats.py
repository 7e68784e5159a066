"""Tells which of our weight formats, if any, a quantisation block or one of its groups has."""

from typing import Any, NamedTuple

from tuner.core.quantization import GROUP_SIZES, PACKED_RUN, Quantization
from tuner.importers.checkpoint import Settings


class WeightFormat(NamedTuple):
    quantization: Quantization = Quantization.NONE
    quantize_inputs: bool = False  # the checkpoint expects x in FP8
    obstacle: str = ""  # what keeps it from being one of ours, if that can be named

    @property
    def is_ours(self) -> bool:
        return self.quantization is not Quantization.NONE

    @property
    def input_multiple(self) -> int:
        """The fewest inputs that a matrix can be cut into."""
        return self.quantization.weight_grid.depth or PACKED_RUN * self.quantization.is_4bit or 1

    def for_inputs(self, in_features: int) -> "WeightFormat":
        """Only FP8's blocks may be partial."""
        if self.quantization.is_4bit and in_features % self.input_multiple:
            return _other(f"{in_features} inputs, not a multiple of {self.input_multiple}")
        return self


def _other(obstacle: str) -> WeightFormat:
    return WeightFormat(obstacle=obstacle[:80])


_CHANNEL, _BLOCK = (
    WeightFormat(x, True) for x in (Quantization.FP8_CHANNEL, Quantization.FP8_BLOCK)
)
_MXFP4, _ACTIVATION_ORDER = WeightFormat(Quantization.MXFP4), _other("activation order")
# ModelOpt's algorithms, and the presets of compressed-tensors. A lone scale is repeated.
_NAMED = {
    "FP8": _CHANNEL,
    "FP8_DYNAMIC": _CHANNEL,
    "FP8_PER_CHANNEL_PER_TOKEN": _CHANNEL,
    "FP8_BLOCK": _BLOCK,
    "FP8_PB_WO": _BLOCK._replace(quantize_inputs=False),
    "W4A16": WeightFormat(Quantization.INT4_G128),
    "W4A16_ASYM": WeightFormat(Quantization.INT4_G128_ZP),
    "MXFP4A16": _MXFP4,
    "MXFP4": _other("MXFP4 with a 4-bit x"),
}
# The layouts that `pack` reads, and the keys under which a block may name its own.
_LAYOUTS = {
    "awq": (("gemm",), ("version", "format", "checkpoint_format")),
    "gptq": (("gptq", "gptq_v2"), ("checkpoint_format", "format")),
}
_PACKED = None, "pack-quantized", "mxfp4-pack-quantized", "mixed-precision"


def format_of_block(block: Settings) -> WeightFormat:
    method = str(block.get("quant_method")).lower()
    if method == "fp8" and block.get("fmt", "e4m3") == "e4m3":
        return _by_size(block["weight_block_size"]) if block.get("weight_block_size") else _CHANNEL
    if method in _LAYOUTS:
        return _awq_or_gptq(method, block)
    whole = {"fbgemm_fp8": _CHANNEL, "mxfp4": _MXFP4}
    return whole.get(method) or named_format(block.get("quant_algo"))


def format_of_group(name: str, group: Any, layout: object) -> WeightFormat:
    """A group is its settings, or only its targets if its name is a preset's."""
    if not isinstance(group, dict):
        return named_format(name)
    if not isinstance(weights := group.get("weights"), dict):
        return WeightFormat()
    if _is_fp8(weights):
        return _fp8(weights, group.get("input_activations"))
    if (bits := weights.get("num_bits", 8)) != 4:
        return _other(f"{bits}-bit weights")
    if isinstance(inputs := group.get("input_activations"), dict):
        return _other(f"W4A{inputs.get('num_bits', 8)}, which quantises x")
    if (layout := group.get("format") or layout) not in _PACKED:
        return _other(f"the {layout} layout")
    return _four_bits(weights)


def named_format(name: object) -> WeightFormat:
    return _NAMED.get(str(name).upper(), _other(str(name or "")))


def _fp8(weights: Settings, inputs: object) -> WeightFormat:
    if not weights.get("symmetric", True):
        return WeightFormat()
    if (strategy := weights.get("strategy")) == "block":
        found = _by_size(weights.get("block_structure"))
    else:
        by_row = strategy in (None, "tensor", "channel") and weights.get("group_size") in (None, -1)
        found = _CHANNEL if by_row else WeightFormat()
    return found._replace(quantize_inputs=found.quantize_inputs and _is_fp8(inputs))


def _four_bits(weights: Settings) -> WeightFormat:
    size, symmetric = weights.get("group_size"), weights.get("symmetric", True)
    strategy = weights.get("strategy") or ("group" if size else "tensor")
    if strategy not in ("group", "channel"):
        return _other(f"scales by {strategy}")
    # The other orders only change how the weights were found.
    if weights.get("actorder") in (True, "group", "dynamic"):
        return _ACTIVATION_ORDER
    if weights.get("type") == "float":
        is_mx = size == 32 and symmetric and "float" not in str(weights.get("scale_dtype"))
        return _MXFP4 if is_mx else _other("4-bit floats that are not MXFP4")
    return _int4(size if strategy == "group" else -1, not symmetric)


def _awq_or_gptq(method: str, block: Settings) -> WeightFormat:
    layouts, keys = _LAYOUTS[method]
    layout = next((str(block[key]).lower() for key in keys if block.get(key)), layouts[0])
    if block.get("is_marlin_format") or block.get("backend") == "llm-awq":
        layout = "marlin" if method == "gptq" else "llm-awq"
    if layout not in layouts:
        return _other(f"the {layout} layout")
    if (words := block.get("pack_dtype") or "int32") != "int32":
        return _other(f"words of {words}")
    if (bits := block.get("bits", block.get("w_bit", 4))) != 4:
        return _other(f"{bits}-bit weights")
    size = block.get("group_size", block.get("q_group_size", 128))
    if method == "awq":
        return _int4(size, bool(block.get("zero_point", True)))
    # With one group, or with groups that were fixed beforehand, g_idx stays in order.
    if block.get("desc_act") and size != -1 and not block.get("static_groups"):
        return _ACTIVATION_ORDER
    return _int4(size, not block.get("sym", True))


def _int4(size: object, zero_points: bool) -> WeightFormat:
    for known in GROUP_SIZES:
        if size == (-1 if known == "channel" else known):
            return WeightFormat(Quantization.of("int4", known, zero_points))
    return _other(f"groups of {size}")


def _by_size(size: object) -> WeightFormat:
    return _BLOCK if size in ([128, 128], "128x128") else WeightFormat()


def _is_fp8(numbers: object) -> bool:
    return isinstance(numbers, dict) and (numbers.get("type"), numbers.get("num_bits")) == (
        "float",
        8,
    )
