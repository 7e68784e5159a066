"""Tells whether a launch of ours may stand in for PyTorch's now, and is worth the host's time."""

from functools import cache
from typing import Any

import torch

from tuner.core.dtypes import DType
from tuner.core.plans.plan import Plan, Steps

# Outside a graph, our launch is sure to be hidden only behind a kernel that outlasts the host's
# work on a whole layer.
LONG_US = 300
# Pieces win where the library's kernels for unaligned outputs are about this much slower.
UNALIGNED_SLOWDOWN = 4
DISPATCH_KEY = "CUDA"
DTYPES = {
    torch.float16: DType.FP16,
    torch.bfloat16: DType.BF16,
    torch.float32: DType.FP32,
    torch.float64: DType.FP64,
}
REPLACED = "PyTorch's own product has been replaced"
_PRODUCTS = "mm", "mm.out", "addmm", "addmm.out", "matmul", "linear"
overridden: set[str] = set()  # those of PyTorch's kernels that `use_tables` has replaced for now


def is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda)


def gpus_in_use() -> list[int]:
    """Returns the GPUs with memory without starting CUDA on any: a rank must keep to its own."""
    indices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return [index for index in indices if torch.cuda.memory_reserved(index)]


def is_capturing(index: int) -> bool:
    """Tells whether the current stream is being captured, faster than the public calls do."""
    stream = torch._C._cuda_getCurrentRawStream(index)  # The default one, 0, never is.
    return bool(stream and torch._C._cuda_isCurrentStreamCapturing())


def is_replaced() -> bool:
    """Tells whether another has replaced PyTorch's products, as batch-invariant modes do."""
    return not _product_keys(DISPATCH_KEY) & torch.library._impls <= overridden


@cache
def _product_keys(dispatch_key: str) -> frozenset[str]:
    return frozenset(f"aten/{name}/{dispatch_key}" for name in _PRODUCTS)


def uses_tf32(dtype: Any) -> bool:
    return dtype is torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"


def least_us(plan: Plan | None, default_is_wrong: bool) -> float:
    """Returns how long a call must be for its plan to run even outside a graph."""
    if default_is_wrong:  # a right result is worth any wait
        return 0
    in_pieces = isinstance(plan, Steps) and plan.library_calls
    return LONG_US / UNALIGNED_SLOWDOWN if in_pieces else LONG_US
