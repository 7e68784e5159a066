"""What vLLM's kernels need from an engine, for a process that starts none."""

import os
from functools import cache

import torch


@cache
def start_vllm():
    """Call this before importing anything from vLLM."""
    # By default it rounds FP8 weights again, to scales that are powers of two. Hopper takes any.
    os.environ["VLLM_USE_DEEP_GEMM_E8M0"] = "0"
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    import vllm.utils.torch_utils  # noqa: F401
    from vllm.v1.worker.workspace import init_workspace_manager

    # That import makes it follow `set_stream`. Until it sees one, it may switch to a new stream.
    torch.cuda.set_stream(torch.cuda.current_stream())
    # With no manager, Marlin would clear a new set of locks at every call.
    init_workspace_manager(torch.device("cuda", torch.cuda.current_device()))
