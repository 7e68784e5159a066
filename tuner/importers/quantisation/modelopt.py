"""Reads the block of NVIDIA's ModelOpt. Its groups name layers, and its algorithms give formats."""

from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.names import HEAD
from tuner.importers.quantisation.scheme import FP4_INPUTS, STATIC_INPUTS, Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block, with_any_value
from tuner.importers.stored_formats import StoredFormat, fp8_by_block, fp8_by_channel, nvfp4, other

_LAYER_KEYS = with_any_value("quant_algo group_size")
_LAYER_KEYS |= {"has_zero_point": (False,), "pre_quant_scale": (False,)}
# Where its block lies on top of another quantiser's, these keys are its own.
OWN_KEYS = _LAYER_KEYS | with_any_value(
    """ignore exclude_modules config_groups quantized_layers producer quant_library
    kv_cache_quantized_layers kv_cache_schema_version kv_cache_deployment_supported"""
)


def read(block: Block) -> Scheme:
    algorithm = block.get("quant_algo")
    scheme = Scheme(f"modelopt {algorithm or ''}".strip()[:60], [Rule(block.spared(), None)])
    scheme.check_keys(block, EVERY_BLOCK | OWN_KEYS)
    layers, groups = block.mappings("quantized_layers"), block.mappings("config_groups")
    for name in sorted(layers, key=len, reverse=True):
        scheme.check_keys(layers[name], _LAYER_KEYS)
        entry = ListEntry(name, "quantized_layers")
        scheme.rules.append(Rule([entry], _format(scheme, layers[name])))
    if layers:
        return scheme
    for group in (x for x in groups.values() if x.get("weights")):
        scheme.check_keys(group, _LAYER_KEYS | with_any_value("targets weights input_activations"))
        targets = [ListEntry(x, "targets") for x in group.names("targets") or ["Linear"]]
        size = group.mapping("weights").get("block_structure")
        scheme.rules.append(Rule(targets, _format(scheme, block, size)))
    if algorithm and not groups:
        scheme.rules.append(Rule([ListEntry(HEAD)], None))
        scheme.default = _format(scheme, block)
    return scheme


def _format(scheme: Scheme, settings: Block, block_size: object = None) -> StoredFormat:
    algorithm = str(settings.get("quant_algo") or "no `quant_algo`")
    block_size = block_size or [settings.get("group_size") or 128] * 2
    match algorithm.upper():
        case "FP8":
            scheme.notes.append(STATIC_INPUTS)
            return fp8_by_channel(True)
        case "FP8_PER_CHANNEL_PER_TOKEN":
            return fp8_by_channel(True)
        case "FP8_PB_WO":
            return fp8_by_block(block_size, False)
        case "FP8_BLOCK_SCALES":
            return fp8_by_block(block_size, True)
        case "NVFP4" | "W4A16_NVFP4":
            if settings.get("pre_quant_scale"):
                return other("NVFP4 with a `pre_quant_scale`", 4)
            if algorithm.upper() == "NVFP4":
                scheme.notes.append(FP4_INPUTS)
            return nvfp4(settings.get("group_size"))
    return other(algorithm, algorithm)
