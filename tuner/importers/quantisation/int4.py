"""Reads the blocks of AWQ, GPTQ and AutoRound, which writes the tensors of either."""

from tuner.importers.quantisation.per_layer import GPTQMODEL_KEYS, read_layers
from tuner.importers.quantisation.scheme import Scheme
from tuner.importers.quantisation.settings import Block, with_any_value
from tuner.importers.stored_formats import StoredFormat, int4, other

# These say how the weights were found, or which kernel should load them.
_HARMLESS = with_any_value(
    """act_group_aware amp autoround_version batch_size cache_block_outputs damp_auto_increment
    damp_percent dataset disable_exllama do_fuse enable_minmax_tuning enable_norm_bias_tuning
    enable_quanted_input exllama_config fuse_max_seq_len gradient_accumulate_steps iters
    low_gpu_mem_usage lr max_input_length minmax_lr model_file_base_name model_name_or_path
    model_seqlen module_name_preceding_first_block modules_to_fuse nsamples pad_token_id provider
    scale_dtype seqlen static_attention_dtype static_attention_granularity static_kv_dtype
    static_kv_granularity to_quant_block_names tokenizer true_sequential use_cuda_fp16
    use_exllama"""
)
_SHARED = GPTQMODEL_KEYS | _HARMLESS
_SHARED |= with_any_value(
    """bits group_size sym data_type pack_dtype backend activation act_bits act_data_type
    act_dynamic act_group_size act_sym"""
)
_GPTQ_LAYOUT = "checkpoint_format", "format"
_AWQ_LAYOUT = "version", "format", "checkpoint_format"
_GPTQ = _SHARED | with_any_value("desc_act static_groups is_marlin_format")
_GPTQ |= dict.fromkeys(_GPTQ_LAYOUT, ())
_AWQ = _SHARED | with_any_value("zero_point w_bit q_group_size") | {"desc_act": (False,)}
_AWQ |= dict.fromkeys(_AWQ_LAYOUT, ())
_AUTOROUND = _SHARED | with_any_value("packing_format") | {"desc_act": (False,)}
# What `pack` calls the tensors of each layout. The first is that of a block that names none.
_OF_GPTQ, _OF_AWQ = {"gptq": "gptq", "gptq_v2": "gptq_v2"}, {"gemm": "awq"}
_OF_AUTOROUND = {
    **dict.fromkeys(("auto_round:auto_gptq", "auto_round:gptq"), "gptq"),
    **dict.fromkeys(("auto_round:auto_awq", "auto_round:awq"), "awq"),
    **dict.fromkeys(("auto_round:gptqmodel", "auto_round"), "gptq_v2"),
}


def read_gptq(block: Block) -> Scheme:
    return read_layers(block, _gptq, _GPTQ)


def read_awq(block: Block) -> Scheme:
    return read_layers(block, _awq, _AWQ)


def read_autoround(block: Block) -> Scheme:
    return read_layers(block, _autoround, _AUTOROUND)


def _gptq(settings: Block) -> StoredFormat:
    layout = "marlin" if settings.flag("is_marlin_format") else _layout(settings, _GPTQ_LAYOUT)
    found = _format(settings, layout, _OF_GPTQ, not settings.flag("sym", True))
    # With one group, or with groups that were fixed beforehand, g_idx stays in order.
    has_groups = found.quantization.weight_grid.depth
    if settings.flag("desc_act") and has_groups and not settings.flag("static_groups"):
        return other("activation order", 4)
    return found


def _awq(settings: Block) -> StoredFormat:
    layout = "llm-awq" if settings.get("backend") == "llm-awq" else _layout(settings, _AWQ_LAYOUT)
    return _format(settings, layout, _OF_AWQ, settings.flag("zero_point", True))


def _autoround(settings: Block) -> StoredFormat:
    layout = _layout(settings, ("packing_format",))
    return _format(settings, layout, _OF_AUTOROUND, not settings.flag("sym", True))


def _layout(settings: Block, keys: tuple[str, ...]) -> str:
    return next((str(settings[key]).lower() for key in keys if settings.get(key)), "")


def _format(
    settings: Block, layout: str, readable: dict[str, str], zero_points: bool
) -> StoredFormat:
    bits = settings.get("bits", settings.get("w_bit", 4))
    if (kind := settings.get("data_type") or "int") not in ("int", "int_sym", "int_asym"):
        return other(f"{bits}-bit weights of type {kind}", bits)
    if layout and layout not in readable:
        return other(f"the {layout} layout", bits)
    if (words := settings.get("pack_dtype") or "int32") != "int32":
        return other(f"words of {words}", bits)
    if bits != 4:
        return other(f"{bits}-bit weights", bits)
    if settings.get("act_bits") not in (None, 16, 32):
        return other(f"W4A{settings['act_bits']}, which quantises x", 4)
    if settings.get("activation"):
        return other("`activation`, which quantises x", 4)
    found = int4(settings.get("group_size", settings.get("q_group_size", 128)), zero_points)
    return found._replace(source=readable[layout or next(iter(readable))])
