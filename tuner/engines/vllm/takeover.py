"""Goes through a model's matrices, and takes those that the tables can run well."""

from collections.abc import Callable
from typing import Any

from vllm.config import CompilationMode
from vllm.model_executor.layers.fused_moe import MoERunner, RoutedExperts
from vllm.model_executor.layers.fusion.quant_activation import get_input_quant_key

from tuner.core.tokens import Counts
from tuner.engines.finder import Finder, LeftToEngine
from tuner.engines.layer import EngineLayer
from tuner.engines.report import Miss, Outcome
from tuner.engines.vllm import experts, in_place, modules, repacked
from tuner.engines.vllm.by_count import compile_apart
from tuner.engines.vllm.readers import stored_format
from tuner.engines.vllm.serving import MOST_8_BIT_TOKENS, TokenLimits
from tuner.engines.vllm.stored import Repacking, method_name, take_over

# At which counts we run a layer, what tuning would add to them, and when vLLM runs it anyway.
Taken = tuple[str, Miss | None, str]


class Takeover:
    """A layer is ours in one of two ways, since each weight is held once.

    Packed layers and experts are *repacked* in our layout, and so are ours at every token count.
    Other linear layers are read *in place*, and so vLLM can keep the large counts, unless the
    table is invariant.
    """

    def __init__(self, model: Any, model_config: Any, config: Any, finder: Finder) -> None:
        self._model_config, self._finder = model_config, finder
        self._compilation, self._limits = config.compilation_config, TokenLimits.of(config)
        self._is_dummy = config.load_config.load_format == "dummy"
        self._waiting = modules.matrices_of(model)
        # vLLM's processing may pad or widen a weight, so these are the checkpoint's sizes.
        self._bytes = {
            path: sum(x.nbytes for x in layer.parameters(recurse=False))
            for path, layer in self._waiting.items()
        }
        self._towers = modules.outside_the_language_model(model)
        self._homes = {type(x).__module__ for x in model.modules()}
        self._runners = {x.routed_experts: x for x in model.modules() if isinstance(x, MoERunner)}
        self.outcomes: list[Outcome] = []

    def repack(self) -> None:
        """Call this before vLLM processes the weights, while they are as the checkpoint's."""
        for path, layer in [*self._waiting.items()]:
            if isinstance(layer, RoutedExperts) or stored_format(layer):
                self._settle(path, self._take_repacked)

    def take_the_rest(self) -> None:
        """Call this after vLLM has processed the weights."""
        for path in [*self._waiting]:
            self._settle(path, self._take_in_place)

    def _settle(self, path: str, take: Callable[[Any], Taken]) -> None:
        layer, size = self._waiting.pop(path), self._bytes[path]
        try:
            self._check_calls_reach_us(path, layer)
            self.outcomes.append(Outcome(path, size, True, *take(layer)))
        except LeftToEngine as left:
            self.outcomes.append(Outcome(path, size, False, str(left), left.miss))

    def _check_calls_reach_us(self, path: str, layer: Any) -> None:
        if layer in self._towers:
            raise LeftToEngine("it is not in the language model")
        if isinstance(layer, RoutedExperts):
            return
        if not modules.has_usual_forward(layer) or hasattr(layer, "process_weights_after_loading"):
            raise LeftToEngine(f"{type(layer).__name__} chooses its own kernels")
        if path.endswith("kv_b_proj"):
            raise LeftToEngine("attention reads its weights itself")
        if modules.is_head(layer) and self._model_config.head_dtype != self._model_config.dtype:
            raise LeftToEngine(f"its output is {self._model_config.head_dtype}")

    def _take_repacked(self, layer: Any) -> Taken:
        is_experts = isinstance(layer, RoutedExperts)
        if modules.has_own_kernels(self._homes, is_experts):
            raise LeftToEngine("this model has kernels of its own, which may read vLLM's layout")
        if not (stored := stored_format(layer)):
            raise LeftToEngine(f"we have no kernel for its format ({method_name(layer)})")
        ours: type[Repacking]
        if is_experts:
            ours = experts.ExpertsMethod
            keys = experts.keys_of(layer, self._runners.get(layer), stored)
        else:
            ours, keys = repacked.LinearMethod, repacked.keys_of(layer, stored)
        tuned = self._finder.find(keys, self._limits.step)
        take_over(layer, ours, stored, tuned)
        if self._is_dummy:
            stored.mend_dummy_scales(layer)
        words, miss = _at_every_count(tuned, self._limits.step)
        if is_experts and tuned.shape.router.total < layer.global_num_experts:
            words += f", but tuned without `total_experts: {layer.global_num_experts}`"
        return words, miss, ""

    def _take_in_place(self, layer: Any) -> Taken:
        keys, is_head = in_place.keys_of(layer), modules.is_head(layer)
        if self._finder.is_invariant:
            most = self._limits.head if is_head else self._limits.step
            in_place.take(layer, tuned := self._finder.find(keys, most), most)
            layer.requires_unquantized_input = True
            return *_at_every_count(tuned, most), ""
        most = self._limits.head if is_head else self._limits.graph
        most = min(most, MOST_8_BIT_TOKENS) if "quantization" in keys else most
        tuned = self._finder.find(keys, most)
        in_place.take(layer, tuned, most)
        if not is_head and self._compilation.mode == CompilationMode.VLLM_COMPILE:
            compile_apart(self._compilation, most)
            # Some models round x in the kernel before. At few tokens that is work for nothing, and
            # at many the compiler fuses the two again.
            layer.requires_unquantized_input = True
        # With no compiler to fuse them again, to part the two would slow the large counts down.
        unless = "the model has rounded x for vLLM" if get_input_quant_key(layer) else ""
        counts = Counts(1, most)
        if lacking := tuned.lacks(counts):
            words = f"at {most - len(lacking)} of the counts in {counts}"
            return words, (tuned.shape, counts), unless
        return f"at {counts} tokens", None, unless


def _at_every_count(tuned: EngineLayer, most: int) -> tuple[str, Miss | None]:
    """Only an invariant layer is taken with gaps."""
    counts = Counts(1, most)
    if lacking := tuned.lacks(counts):
        words = f"at every token count, but {len(lacking)} in {counts} are not tuned"
        return words, (tuned.shape, counts)
    return "at every token count", None
