"""Reads the block of compressed-tensors, and resolves its targets as that library does."""

from tuner.core.dtypes import DType
from tuner.formats.mxfp4 import MXFP4
from tuner.importers.quantisation.entries import ListEntry, Spelling
from tuner.importers.quantisation.scheme import FP4_INPUTS, STATIC_INPUTS, Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block, with_any_value
from tuner.importers.stored_formats import (
    StoredFormat,
    fp8_by_block,
    fp8_by_channel,
    int4,
    int8_by_channel,
    nvfp4,
    other,
)

_KEYS = EVERY_BLOCK | with_any_value(
    """config_groups format quantization_status global_compression_ratio version sparsity_config
    transform_config run_compressed use_optimized_inference"""
)
_GROUP_KEYS = with_any_value("targets weights input_activations format")
_NUMBER_KEYS = with_any_value(
    """num_bits type symmetric group_size strategy block_structure dynamic actorder scale_dtype
    zp_dtype observer observer_kwargs"""
)
_PRESETS = {
    "UNQUANTIZED": None,
    "FP8": fp8_by_channel(True),
    "FP8_DYNAMIC": fp8_by_channel(True),
    "FP8_BLOCK": fp8_by_block([128, 128], True),
    "W4A16": int4(128, False),
    "W4A16_ASYM": int4(128, True),
    "W8A8": int8_by_channel(True),
    "INT8": int8_by_channel(True),
    "NVFP4": nvfp4(),
    "NVFP4A16": nvfp4(),
    "MXFP4A16": StoredFormat(MXFP4, bits=4),
    "MXFP4": other("MXFP4 with a 4-bit x", 4),
}
# These orders only change how the weights were found.
_HARMLESS_ORDERS = None, False, "weight", "static"
_PRESET_NOTES = {"FP8": STATIC_INPUTS, "NVFP4": FP4_INPUTS}
# The layouts that `pack` reads, by the type of the numbers.
_LAYOUTS: dict[DType | None, tuple[str, ...]] = {
    DType.FP8_E4M3: ("float-quantized", "naive-quantized"),
    DType.INT8: ("int-quantized", "naive-quantized", "pack-quantized"),
    DType.INT4: ("pack-quantized",),
    DType.FP4_E2M1: ("pack-quantized", "mxfp4-pack-quantized", "nvfp4-pack-quantized"),
}


def read(block: Block) -> Scheme:
    scheme = Scheme("compressed-tensors", [Rule(block.spared(Spelling.WHOLE), None)])
    scheme.check_keys(block, _KEYS)
    _note_sparsity_and_transforms(scheme, block)
    formats: dict[str, StoredFormat | None] = {}  # of two groups with one target, the later holds
    groups = block.mapping("config_groups")
    for name in groups:
        layout = block.get("format")
        if isinstance(groups[name], dict):
            group = groups.mapping(name)
            targets, found = group.names("targets"), _of_group(scheme, group)
            layout = group.get("format") or layout
        else:  # it is the name of a preset, with only its targets
            targets = groups.names(name)
            found = _PRESETS.get(name.upper(), other(name, name))
            if note := _PRESET_NOTES.get(name.upper()):
                scheme.notes.append(note)
        if found and found.is_ours:
            found = _in_layout(found, layout)
        formats |= dict.fromkeys(targets or ["Linear"], found)
    for target in sorted(formats, key=_precedence):
        scheme.rules.append(Rule([ListEntry(target, "targets", Spelling.WHOLE)], formats[target]))
    return scheme


def _precedence(target: str) -> tuple[bool, bool, str]:
    """Paths go first, then patterns, then classes. Each of those is in alphabetical order."""
    return target.isidentifier() and target[0].isupper(), "re:" in target, target


def _note_sparsity_and_transforms(scheme: Scheme, block: Block) -> None:
    if (layout := block.mapping("sparsity_config").get("format")) not in (None, "dense"):
        scheme.notes.append(
            f"The weights are stored as {layout} (`sparsity_config`). The config is for dense "
            "ones, so decompress them first."
        )
    if not (transforms := block.mapping("transform_config")):
        return
    groups = transforms.mappings("config_groups").values()
    uses = [x for group in groups for x in group.sequence("apply")]
    if uses and all(x.get("location") in ("weight_input", "weight_output") for x in uses):
        scheme.notes.append("The transforms of `transform_config` are all inside the weights.")
    else:
        scheme.note_transform("transform_config")


def _of_group(scheme: Scheme, group: Block) -> StoredFormat | None:
    weights, inputs = group.mapping("weights"), group.mapping("input_activations")
    scheme.check_keys(group, _GROUP_KEYS)
    if not weights:
        if inputs:
            scheme.notes.append("A group rounds `input_activations` alone, which no plan does.")
        return None
    for numbers in (weights, inputs):
        scheme.check_keys(numbers, _NUMBER_KEYS)
    bits = weights.get("num_bits", 8)
    if weights.get("dynamic"):
        return other("weights that are quantised as they run", bits)
    if bits == 8:
        found = _fp8(weights) if weights.get("type") == "float" else _int8(weights)
        is_alike = _type_of(inputs) == _type_of(weights) and inputs.flag("symmetric", True)
        x = is_alike, inputs.get("group_size"), inputs.get("dynamic")
        return scheme.with_quantised_x(found, *x) if inputs else found
    if bits != 4:
        return other(f"{bits}-bit weights", bits)
    if weights.get("type") == "float" and weights.get("strategy") == "tensor_group":
        return _nvfp4(scheme, weights, inputs)
    if inputs:
        return other(f"W4A{inputs.get('num_bits', 8)}, which quantises x", 4)
    return _four_bits(weights)


def _in_layout(found: StoredFormat, layout: object) -> StoredFormat:
    readable = None, "mixed-precision", *_LAYOUTS[found.quantization.dtype]
    return found if layout in readable else other(f"the {layout} layout", found.bits)


def _type_of(numbers: Block) -> tuple[object, object]:
    return numbers.get("type", "int"), numbers.get("num_bits", 8)


def _strategy(weights: Block) -> object:
    size = weights.get("group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    return weights.get("strategy") or implied


def _fp8(weights: Block) -> StoredFormat:
    if not weights.flag("symmetric", True):
        return other("FP8 with zero points", 8)
    if (strategy := _strategy(weights)) == "block":
        return fp8_by_block(weights.get("block_structure"), False)
    if strategy in ("tensor", "channel"):
        return fp8_by_channel(False)
    return other(f"FP8 with scales by {strategy}", 8)


def _int8(weights: Block) -> StoredFormat:
    if (kind := weights.get("type", "int")) != "int":
        return other(f"weights of type {kind}", 8)
    if not weights.flag("symmetric", True):
        return other("int8 with zero points", 8)
    if (strategy := _strategy(weights)) not in ("tensor", "channel"):
        return other(f"int8 with scales by {strategy}", 8)
    return int8_by_channel(False)


def _nvfp4(scheme: Scheme, weights: Block, inputs: Block) -> StoredFormat:
    if weights.get("actorder") not in _HARMLESS_ORDERS:
        return other("activation order", 4)
    if not weights.flag("symmetric", True):
        return other("NVFP4 with zero points", 4)
    if inputs and inputs.get("num_bits") != 4:
        return other(f"NVFP4 with x in {inputs.get('num_bits', 8)} bits", 4)
    if inputs:
        scheme.notes.append(FP4_INPUTS)
    return nvfp4(weights.get("group_size"))


def _four_bits(weights: Block) -> StoredFormat:
    size, symmetric = weights.get("group_size"), weights.flag("symmetric", True)
    if (strategy := _strategy(weights)) not in ("group", "channel"):
        return other(f"scales by {strategy}", 4)
    if weights.get("actorder") not in _HARMLESS_ORDERS:
        return other("activation order", 4)
    if (kind := weights.get("type", "int")) == "float":
        is_mx = size == 32 and symmetric and "float" not in str(weights.get("scale_dtype"))
        return StoredFormat(MXFP4, bits=4) if is_mx else other("4-bit floats that are not MXFP4", 4)
    if kind != "int":
        return other(f"weights of type {kind}", 4)
    return int4(size if strategy == "group" else -1, not symmetric)
