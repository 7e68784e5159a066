"""What vLLM's configuration means for us: whether to take part, and at which token counts."""

from typing import Any, NamedTuple

from vllm.config import CompilationMode, CUDAGraphMode
from vllm.platforms import current_platform

# vLLM's compiler hides its rounding of x in the kernel before, so our lead in a step shrinks as the
# batch grows. This is the largest count at which we have measured one.
MOST_8_BIT_TOKENS = 128


class TokenLimits(NamedTuple):
    """The most tokens in a call of each kind."""

    step: int
    graph: int
    head: int

    @classmethod
    def of(cls, config: Any) -> "TokenLimits":
        compilation, scheduler = config.compilation_config, config.scheduler_config
        # Speculation may add tokens to a step, and the last range to be compiled has those too.
        step = max(scheduler.max_num_batched_tokens, *compilation.compile_ranges_endpoints or [0])
        drafts = (
            config.speculative_config.num_speculative_tokens if config.speculative_config else 0
        )
        graph = min(step, compilation.max_cudagraph_capture_size)
        return cls(step, graph, min(graph, scheduler.max_num_seqs * (1 + drafts)))


def obstacle_in(config: Any) -> str:
    """Returns why we must leave the whole model to vLLM, if we must."""
    compilation, offload = config.compilation_config, config.offload_config
    has_graphs = compilation.cudagraph_mode != CUDAGraphMode.NONE
    in_ranges = compilation.mode == CompilationMode.VLLM_COMPILE and compilation.backend != "eager"
    obstacles = {
        "this is not an NVIDIA GPU": not current_platform.is_cuda(),
        "it has not been tested under LoRA": config.lora_config,
        "with no CUDA graphs, our calls cost the host more than they save": not (
            has_graphs and compilation.max_cudagraph_capture_size
        ),
        "this mode of compilation cannot choose kernels by the token count": not (
            in_ranges or compilation.mode == CompilationMode.NONE
        ),
        "weights are offloaded": offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size,
        "micro-batches run on several threads": config.parallel_config.use_ubatching,
        "the weights are shared with another process": config.model_share_config,
    }
    return next((reason for reason, holds in obstacles.items() if holds), "")
