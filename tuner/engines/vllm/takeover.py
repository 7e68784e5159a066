"""Goes through a model's matrices, and takes those that the tables can run well."""

from collections.abc import Callable
from typing import Any

from vllm.model_executor.layers.fused_moe import MoERunner, RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.model_executor.models.interfaces import supports_multimodal

from tuner.core.tokens import Counts
from tuner.engines.finder import Finder, LeftToEngine
from tuner.engines.report import Outcome
from tuner.engines.vllm import experts, repacked, shared
from tuner.engines.vllm.by_count import compile_apart
from tuner.engines.vllm.serving import MOST_FP8_TOKENS, TokenLimits
from tuner.engines.vllm.stored import stored_format


class Takeover:
    """A layer is ours in one of two ways, since each weight is held once.

    4-bit layers and experts are *repacked* in our layout, and so are ours at every token count.
    16-bit and FP8 linear layers are *shared*: vLLM's layout is ours too, so each count can have the
    faster kernel.
    """

    def __init__(self, model: Any, config: Any, finder: Finder) -> None:
        self._model, self._config, self._finder = model, config, finder
        self._limits = TokenLimits.of(config)
        kinds = LinearBase, ParallelLMHead, RoutedExperts
        self._waiting = {path: x for path, x in model.named_modules() if isinstance(x, kinds)}
        # vLLM's processing may pad or widen a weight, so these are the checkpoint's sizes.
        self._bytes = {
            path: sum(x.nbytes for x in layer.parameters(recurse=False))
            for path, layer in self._waiting.items()
        }
        self._towers = _outside_the_language_model(model)
        self._runners = {x.routed_experts: x for x in model.modules() if isinstance(x, MoERunner)}
        self.outcomes: list[Outcome] = []

    def repack(self) -> None:
        """Call this before vLLM processes the weights, while they are as the checkpoint's."""
        for path, layer in [*self._waiting.items()]:
            if isinstance(layer, RoutedExperts):
                self._settle(path, self._take_experts)
            elif stored_format(layer):
                self._settle(path, self._take_repacked)

    def share(self) -> None:
        """Call this after vLLM has processed the weights."""
        for path in [*self._waiting]:
            self._settle(path, self._take_shared)

    def _settle(self, path: str, take: Callable[[str, Any], str]) -> None:
        layer, size = self._waiting.pop(path), self._bytes[path]
        try:
            if layer in self._towers:
                raise LeftToEngine("it is not in the language model")
            self.outcomes.append(Outcome(path, size, True, take(path, layer)))
        except LeftToEngine as left:
            self.outcomes.append(Outcome(path, size, False, str(left), left.miss))

    def _take_experts(self, path: str, layer: Any) -> str:
        self._check_nothing_else_reads_weights()
        keys = experts.keys_of(layer, self._runners.get(layer))
        experts.take(layer, self._finder.find(keys, self._limits.step))
        return "at every token count"

    def _take_repacked(self, path: str, layer: Any) -> str:
        self._check_nothing_else_reads_weights()
        _check_forward(layer)
        if path.endswith("kv_b_proj"):
            raise LeftToEngine("attention runs it on whole contexts, which may have any length")
        repacked.take(layer, self._finder.find(repacked.keys_of(layer), self._limits.step))
        return "at every token count"

    def _take_shared(self, path: str, layer: Any) -> str:
        _check_forward(layer)
        keys, is_head = shared.keys_of(layer), isinstance(layer, ParallelLMHead)
        most = self._limits.head if is_head else self._limits.graph
        most = min(most, MOST_FP8_TOKENS) if "quantization" in keys else most
        tuned = self._finder.find(keys, most)
        shared.take(layer, tuned, most)
        if not is_head:
            compile_apart(self._config.compilation_config, most)
        counts = Counts(1, most)
        have = sum(n in tuned.token_counts for n in counts.each)
        return f"at {counts} tokens" if have == most else f"at {have} of the counts in {counts}"

    def _check_nothing_else_reads_weights(self) -> None:
        if type(self._model).__module__.startswith("vllm.models."):
            raise LeftToEngine("this model has kernels of its own, which may read vLLM's layout")


def _check_forward(layer: Any) -> None:
    """A forward of a model's own, or a router's, may never call the method that we replace."""
    if type(layer).forward.__module__ not in (LinearBase.__module__, ParallelLMHead.__module__):
        raise LeftToEngine(f"{type(layer).__name__} chooses its own kernels")


def _outside_the_language_model(model: Any) -> set[Any]:
    """An encoder's calls have patches or frames for tokens, and the scheduler bounds neither."""
    if not supports_multimodal(model):
        return set()
    try:
        inside = {*model.get_language_model().modules()}
    except NotImplementedError:
        inside = set()
    return {x for x in model.modules() if x not in inside and not isinstance(x, ParallelLMHead)}
