"""Reads the blocks of `fp8`, as DeepSeek and Qwen publish it, and of `fbgemm_fp8`."""

from tuner.formats.mxfp4 import MXFP4
from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.per_layer import GPTQMODEL_KEYS, read_layers
from tuner.importers.quantisation.scheme import STATIC_INPUTS, Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block, with_any_value
from tuner.importers.stored_formats import StoredFormat, fp8_by_block, fp8_by_channel, nvfp4, other

_TYPE_KEYS = "fmt", "format", "checkpoint_format"
_E4M3 = None, "e4m3", "e4m3fn", "float8_e4m3fn", "fp8_e4m3", "fp8"
# From the one that overrides the others down.
_EXPERT_KEYS = "moe_quant_algo", "store_dtype", "expert_dtype"
_EXPERTS = dict.fromkeys(("fp4", "mxfp4"), StoredFormat(MXFP4, bits=4)) | {"nvfp4": nvfp4()}
# Only GPTQModel writes these.
_DIVIDING_KEYS = "weight_scale_semantics", "weight_scale_method"
_KEYS = (
    GPTQMODEL_KEYS
    | dict.fromkeys((*_TYPE_KEYS, *_EXPERT_KEYS, *_DIVIDING_KEYS, "weight_block_size"), ())
    | {"modules_to_convert": ()}  # these are embeddings
    | {"activation_scheme": ("dynamic", "static"), "scale_fmt": ("float", "ue8m0")}
    | {"bits": (8,), "group_size": (-1,), "desc_act": (False,), "pack_dtype": ("int32",)}
)
_FBGEMM_BOUND = 1200.0  # transformers' default


def read(block: Block) -> Scheme:
    scheme = read_layers(block, _format, _KEYS)
    if block.get("activation_scheme") == "static":
        scheme.notes.append(STATIC_INPUTS)
    key = next((x for x in _EXPERT_KEYS if block.get(x)), "")
    if (kind := str(block.get(key, "fp8"))).lower() != "fp8":
        unknown = other(f"{kind.upper()} experts, by `{key}: {kind}`", kind)
        experts = _EXPERTS.get(kind.lower(), unknown)
        scheme.rules.append(Rule([ListEntry("experts")], experts))
    return scheme


def read_fbgemm(block: Block) -> Scheme:
    bound = block.get("activation_scale_ub", _FBGEMM_BOUND)
    known = EVERY_BLOCK | with_any_value("activation_scale_ub")
    scheme = read_layers(block, lambda _: fp8_by_channel(bound is None), known)
    if bound is not None:
        scheme.notes.append(
            f"FBGEMM clips x at {bound} (`activation_scale_ub`) as it rounds it, so that an "
            "outlier does not cost a token its precision. No plan does, so these layers have "
            "`quantize_inputs: false`, and x is neither rounded nor clipped."
        )
    return scheme


def _format(settings: Block) -> StoredFormat:
    for key in _TYPE_KEYS:
        if settings.get(key) not in _E4M3:
            return other(f"{settings[key]} weights", 8)
    if any(key in settings for key in _DIVIDING_KEYS) or settings.get("method") == "fp8":
        return other("GPTQModel's FP8, which divides by weight_scale_inv", 8)
    size = settings.get("weight_block_size")
    return fp8_by_block(size, True) if size else fp8_by_channel(True)
