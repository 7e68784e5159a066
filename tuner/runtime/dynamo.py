"""What `torch.compile` may trace of the runtime. This never imports PyTorch itself."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def is_traced(array: Any) -> bool:
    """Tells whether a call on this array is being compiled or exported, and not run."""
    compiler = sys.modules["torch"].compiler
    is_tracing = compiler.is_dynamo_compiling() or compiler._is_exporting_flag
    return bool(is_tracing) and hasattr(array, "data_ptr")


def opaque_to_dynamo(method: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Makes each call of the method a graph break."""
    disabled: list[Callable[Parameters, Returned]] = []

    @wraps(method)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        if not is_at_work():  # switching it off takes microseconds
            return method(*arguments, **keywords)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(method))
        return disabled[0](*arguments, **keywords)

    return call


def is_at_work() -> bool:
    """Tells whether PyTorch is compiling or exporting, or Dynamo would trace the next frame."""
    if "torch._dynamo" not in sys.modules:
        return False
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling() or torch.compiler._is_exporting_flag:
        return True
    return torch._C._dynamo.eval_frame.get_eval_frame_callback() is not None
