"""Recognises linear modules, and makes the classes that switched modules take."""

import copyreg
from collections.abc import Callable
from typing import Any

import torch

from tuner.config import read_layer
from tuner.pytorch import launch


def is_linear(module: Any) -> bool:
    return isinstance(module, torch.nn.Linear) or is_conv1d(module)


def is_conv1d(module: Any) -> bool:
    """Tells whether it is GPT-2's linear layer."""
    return type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers.")


def linear_of(module: Any, type_of_x: Any, shape: tuple[int, int]) -> Any:
    """Returns the module as a config's linear layer."""
    layout = "in_out" if is_conv1d(module) else "out_in"
    out, in_ = shape[:: 1 if layout == "out_in" else -1]
    dtype = "tf32" if launch.uses_tf32(type_of_x) else type_of_x
    keys = {"dtype": dtype, "in_features": in_, "out_features": out, "weight_layout": layout}
    return read_layer(keys | {"epilogue": "none" if module.bias is None else "bias"})


def subclass(plain: type, plain_state: Callable[[Any], Any], **members: Any) -> type:
    def reduce(self: Any, _protocol: int) -> Any:
        """This class lives in one process, so a pickle or a copy gets the plain one."""
        state = plain_state(self.__getstate__())
        return vars(copyreg)["_reconstructor"], (plain, object, None), state

    members |= {"__reduce_ex__": reduce, "__module__": __name__}
    return type(plain.__name__, (plain,), members)


def plain_class(kind: type) -> type:
    is_ours = kind.__module__ == __name__ and "__reduce_ex__" in vars(kind)
    return kind.__bases__[0] if is_ours else kind
