"""Where the plug-in joins vLLM: around its processing of a model's loaded weights.

vLLM's registries of kernels and layers each reach only some formats, and none sees a whole model,
which the report needs. So this wraps that one function, and works through each `quant_method`.
"""

from functools import wraps
from typing import Any

from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.distributed import get_pp_group, get_tensor_model_parallel_rank
from vllm.model_executor.model_loader import base_loader
from vllm.platforms import current_platform

from tuner.core.errors import InputError
from tuner.core.files import digest
from tuner.engines.finder import Finder
from tuner.engines.report import MissesFile, Outcome, summary
from tuner.engines.settings import MISSES, TABLES, Settings
from tuner.engines.vllm import log
from tuner.engines.vllm.modules import is_first_with_fewer_experts
from tuner.engines.vllm.serving import obstacle_in
from tuner.engines.vllm.takeover import Takeover
from tuner.kernels.workspace import Fitted
from tuner.runtime.invariance import unmet_request


def install(settings: Settings) -> None:
    process, loader = base_loader.process_weights_after_loading, base_loader.BaseModelLoader
    if isinstance(getattr(process, "__self__", None), Plugin):
        return
    plugin = Plugin(settings, process)
    # vLLM hashes these values into its compile cache's key, and gives Ray's workers the names.
    envs.environment_variables |= {TABLES: lambda: plugin.cache_key, MISSES: lambda: ""}
    loader.__init__ = _warning_if_bypassed(loader.__init__)
    base_loader.process_weights_after_loading = plugin.process_weights


class Plugin:
    """One process's state. It sees the model, and then any draft model."""

    def __init__(self, settings: Settings, process: Any) -> None:
        self._settings, self._process = settings, process
        self._finder: Finder | None = None
        untuned = Fitted(batch_invariant=envs.VLLM_BATCH_INVARIANT)
        self._conditions = settings.tables.conditions_of_misses if settings.tables else untuned
        self._misses = MissesFile(self._conditions)
        self.cache_key = settings.tables_digest

    def process_weights(self, model: Any, model_config: Any, device: Any) -> None:
        config, is_invariant = get_current_vllm_config(), self._conditions.batch_invariant
        unmet = unmet_request(is_invariant) if self._settings.tables else ""
        if reason := unmet or obstacle_in(config):
            unwritten = f"; it writes nothing for {MISSES}" if self._settings.misses else ""
            log.warning("gemm-tuner stays out, since %s%s", reason, unwritten)
            self._process(model, model_config, device)
            return
        if not self._finder:
            is_hopper = current_platform.is_device_capability(90)
            self._finder = Finder(self._settings.tables, is_hopper, is_invariant, log)
        takeover = Takeover(model, model_config, config, self._finder)
        takeover.repack()
        self._process(model, model_config, device)
        takeover.take_the_rest()
        # The same tables give another graph where the card or its cuBLAS leaves other layers.
        taken = [(x.path, x.words) for x in takeover.outcomes if x.is_ours]
        self.cache_key = digest(repr((self.cache_key, taken)))
        rank = get_tensor_model_parallel_rank()
        if rank == 0 or is_first_with_fewer_experts(model):
            self._report(model_config.architecture, takeover.outcomes, rank)

    def _report(self, model: str, outcomes: list[Outcome], rank: int) -> None:
        is_in_vain = self._settings.tables and not any(x.is_ours for x in outcomes)
        (log.warning if is_in_vain else log.info)("%s", summary(model, outcomes))
        if path := self._settings.misses:
            if stage := get_pp_group().rank_in_group:
                path = path.with_stem(f"{path.stem}_stage{stage}")
            if rank:
                path = path.with_stem(f"{path.stem}_rank{rank}")
            try:
                log.info("gemm-tuner: %s", self._misses.add(path, outcomes))
            except InputError as error:
                log.warning("gemm-tuner: %s", error)
        elif any(x.miss for x in outcomes):
            log.info("gemm-tuner: set %s=missed.yaml to get a config of what is not tuned", MISSES)


def _warning_if_bypassed(init: Any) -> Any:
    @wraps(init)
    def init_and_warn(loader: Any, *arguments: Any, **keywords: Any) -> None:
        init(loader, *arguments, **keywords)
        if type(loader).load_model is not base_loader.BaseModelLoader.load_model:
            name = type(loader).__name__
            log.warning("gemm-tuner stays out of weights that %s has already processed", name)

    return init_and_warn
