"""Tells the order of the rows in a matrix that a model has already fused. No shape shows it."""

from typing import Any

from tuner.importers.models.gates import has_halves
from tuner.importers.shares import RowOrder

# Every model that has one of these names splits it in the same way.
_BY_KIND_UNDER = "qkv", "Wqkv", "in_proj_weight"
# These are how the classes of attention begin.
_BY_KIND = "Phi3", "Phi4Multimodal", "GPT2", "DecisionTransformerGPT2", "ImageGPT"
_BY_HEAD = "Bloom", "GPTNeoX", "Persimmon", "MiniMaxLightning"
_EITHER = "FalconAttention", "GPTBigCode"


def order_in(module: Any, name: str) -> RowOrder:
    """`name` is that of the module's child or parameter."""
    kind = type(module).__name__
    if name in _BY_KIND_UNDER:
        return RowOrder.BY_KIND
    if name not in ("qkv_proj", "query_key_value", "c_attn"):
        return RowOrder.BY_KIND if has_halves(module, name) else RowOrder.UNKNOWN
    if kind.startswith(_EITHER):
        has_one_kv_head = module.multi_query and not getattr(module, "new_decoder_architecture", 0)
        return RowOrder.BY_KIND if has_one_kv_head else RowOrder.BY_HEAD
    if kind.startswith(_BY_KIND):
        return RowOrder.BY_KIND
    return RowOrder.BY_HEAD if kind.startswith(_BY_HEAD) else RowOrder.UNKNOWN
