"""Which of a vLLM model's modules are matrices, and what each kind of them has."""

from typing import Any

import torch
from vllm.distributed import get_pp_group
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.vocab_parallel_embedding import (
    ParallelLMHead,
    UnquantizedEmbeddingMethod,
    VocabParallelEmbedding,
)
from vllm.model_executor.models.interfaces import supports_multimodal
from vllm.model_executor.utils import refill_derived

# vLLM keeps the models that are written for particular GPUs in a package of their own.
_OWN_KERNELS = "vllm.models."
# The code in these reaches a quantised matrix only through its method.
_THROUGH_METHODS = "vllm.models.common.", "vllm.models.nemotron_h.", "vllm.models.qwen3_5."
# In these that holds for the experts alone.
_EXPERTS_THROUGH_METHODS = *_THROUGH_METHODS, "vllm.models.deepseek_v4."


def matrices_of(model: Any) -> dict[str, Any]:
    """Returns them by their paths. A placeholder for another stage's layer has no method."""
    modules = {path: x for path, x in model.named_modules() if getattr(x, "quant_method", None)}
    # vLLM keeps a convolution's weights in a linear layer, which it never calls.
    modules = {path: x for path, x in modules.items() if not path.endswith("conv1d")}
    has_head = any(isinstance(x, ParallelLMHead) for x in modules.values())
    # Some models with tied weights make no head, and multiply by the embedding itself.
    has_logits = any(hasattr(x, "logits_processor") for x in model.modules())
    embedding_is_head = not has_head and has_logits and get_pp_group().is_last_rank
    return {
        path: x
        for path, x in modules.items()
        if isinstance(x, LinearBase | ParallelLMHead | RoutedExperts)
        or (embedding_is_head and path.endswith("embed_tokens") and _is_plain_embedding(x))
    }


def _is_plain_embedding(layer: Any) -> bool:
    """A quantised one must keep its layout, in which vLLM looks tokens up."""
    return is_head(layer) and isinstance(layer.quant_method, UnquantizedEmbeddingMethod)


def is_head(layer: Any) -> bool:
    return isinstance(layer, VocabParallelEmbedding)


def has_usual_forward(layer: Any) -> bool:
    """A forward of a model's own, or a router's, may never call the method that we replace."""
    return type(layer).forward.__module__ in (LinearBase.__module__, ParallelLMHead.__module__)


def has_own_kernels(homes: set[str], for_experts: bool) -> bool:
    """`homes` are the Python modules that define a model's classes."""
    known = _EXPERTS_THROUGH_METHODS if for_experts else _THROUGH_METHODS
    return any(x.startswith(_OWN_KERNELS) and not x.startswith(known) for x in homes)


def outside_the_language_model(model: Any) -> set[Any]:
    """An encoder's calls have patches or frames for tokens, and the scheduler bounds neither."""
    if not supports_multimodal(model):
        return set()
    try:
        inside = {*model.get_language_model().modules()}
    except NotImplementedError:
        inside = set()
    return {x for x in model.modules() if x not in inside and not is_head(x)}


def is_first_with_fewer_experts(model: Any) -> bool:
    """Where experts do not divide evenly, the first GPUs have one more, and so other shapes."""
    configs = (x.moe_config for x in model.modules() if isinstance(x, RoutedExperts))
    return any(0 < x.ep_rank == x.num_experts % x.ep_size for x in configs)


def epilogue_of(layer: Any) -> str:
    return "none" if getattr(layer, "bias", None) is None else "bias"


def refill_zero_bias(owner: Any, layer: Any) -> None:
    """Of a layer that is cut by inputs, only the first rank adds the bias. The others add this."""
    if epilogue_of(layer) == "bias":
        refill_derived(owner, "zero_bias", torch.zeros_like(layer.bias.data))
