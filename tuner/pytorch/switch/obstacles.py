"""Says why a switched module's call must stay with PyTorch, in eager code or as Dynamo traces."""

import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

# A subclass of these may hold no memory of its own, or mean something else by it.
PLAIN = torch.Tensor, torch.nn.Parameter
UNLIKE = "its tensors were cast or moved, or are not as tuned"
_GRAD = "it needs a gradient; run it under torch.no_grad() or torch.inference_mode()"


def obstacle(x: Any, tensors: Iterable[Any]) -> str | None:
    """Returns None if PyTorch would just multiply them, with no gradient, cast or other meaning."""
    if torch.compiler._is_exporting_flag:  # `is_exporting`, without a call
        return "it is being exported, and an exported program must run without its table"
    has_grad = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None:
            if type(tensor) not in PLAIN:
                return "one of its tensors is a subclass of Tensor"
            if has_grad and tensor.requires_grad:
                return _GRAD
    if torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") != x.dtype:
        return "autocast changes its type"
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return "it runs under a transform"
    return None if x.layout is torch.strided and not x.is_nested else "its input is not dense"


def is_exporting() -> bool:
    """Reads PyTorch's flag, since up to 2.11 its function is true under `torch.compile` too."""
    return bool(torch.compiler._is_exporting_flag)


def is_watched() -> bool:
    """Tells whether a tracer or a mode would miss our launch. One that sets the device need not."""
    if torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
        return True
    if not torch._C._len_torch_function_stack():
        return False
    return any(type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())


# Dynamo calls this as it compiles, and leaves it out of the graph.
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def warn(how: str, cause: str, training: bool) -> None:
    if not (training and cause == _GRAD):
        warnings.warn(f"a switched layer was {how} untuned: {cause}", stacklevel=1)
