"""Reads the block of AMD's Quark, whose FP8 tensors are those of `fp8`."""

from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.scheme import Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block, with_any_value
from tuner.importers.stored_formats import StoredFormat, fp8_by_block, fp8_by_channel, other

_KEYS = EVERY_BLOCK | with_any_value(
    """global_quant_config layer_quant_config layer_type_quant_config export algo_config version
    quant_mode kv_cache_quant_config kv_cache_post_rope softmax_quant_spec"""
)
_EXPORT_KEYS = with_any_value("kv_cache_group min_kv_scale pack_method weight_format")
_LAYER_KEYS = with_any_value("weight input_tensors target_device")
_NUMBER_KEYS = with_any_value(
    """dtype qscheme ch_axis group_size block_size symmetric is_dynamic round_method scale_type
    zero_point_type scale_format scale_calculation_mode mx_element_dtype observer_cls
    enable_buffer_reuse max_input_numel"""
) | {"is_scale_quant": (False,)}
_UNQUANTISED = None, "bfloat16", "float16"
# These only change how the weights were found, or are folded into them.
_FOLDED = "smooth", "autosmoothquant", "awq", "gptq", "gptaq", "autoround", "qronos"


def read(block: Block) -> Scheme:
    scheme, export = Scheme("quark", [Rule(block.spared(), None)]), block.mapping("export")
    scheme.check_keys(block, _KEYS)
    scheme.check_keys(export, _EXPORT_KEYS)
    algorithms = block.get("algo_config") or []
    for algorithm in algorithms if isinstance(algorithms, list) else [algorithms]:
        name = algorithm.get("name") if isinstance(algorithm, dict) else algorithm
        if name in ("rotation", "quarot"):
            scheme.note_transform("algo_config")
        else:
            scheme.check_keys({"algo_config": name}, {"algo_config": _FOLDED})
    for key in ("layer_quant_config", "layer_type_quant_config"):
        for name, layer in block.mappings(key).items():
            scheme.rules.append(Rule([ListEntry(name, key)], _of_layer(scheme, layer, export)))
    if layer := block.mapping("global_quant_config"):
        scheme.default = _of_layer(scheme, layer, export)
    else:
        scheme.default = other("no `global_quant_config`", 0)
    return scheme


def _of_layer(scheme: Scheme, layer: Block, export: Block) -> StoredFormat | None:
    # Quark describes a quantised KV cache as the outputs of the layers that fill it.
    outputs = with_any_value("output_tensors") if export.get("kv_cache_group") else {}
    scheme.check_keys(layer, _LAYER_KEYS | outputs)
    if not (stages := layer.sequence("weight")):
        return None
    weights, inputs = stages[0], next(iter(layer.sequence("input_tensors")), Block())
    scheme.check_keys(weights, _NUMBER_KEYS)
    if (kind := str(weights.get("dtype"))) in _UNQUANTISED:
        return None
    if (stored := export.get("weight_format") or "real_quantized") != "real_quantized":
        return other(f"{stored} weights", 16)
    if kind != "fp8_e4m3" or len(stages) > 1:
        last = stages[-1] if kind == "fp8_e4m3" else weights
        return other(f"Quark's {last.get('dtype')}", last.get("dtype"))
    if not weights.flag("symmetric", True) or weights.get("is_dynamic"):
        return other("FP8 with zero points, or quantised as it runs", 8)
    if (grid := weights.get("qscheme")) == "per_block":
        found = fp8_by_block(weights.get("block_size"), False)
    elif grid == "per_tensor" or (grid == "per_channel" and weights.get("ch_axis", 0) in (0, -2)):
        found = fp8_by_channel(False)
    else:
        return other(f"FP8 with scales {grid} along axis {weights.get('ch_axis')}", 8)
    if inputs.get("dtype") in _UNQUANTISED:
        return found
    x = inputs["dtype"] == "fp8_e4m3", inputs.get("group_size"), inputs.get("is_dynamic")
    return scheme.with_quantised_x(found, *x)
