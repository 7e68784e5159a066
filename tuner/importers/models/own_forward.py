"""Finds the product that a subclass of `nn.Linear` computes, by running its own `forward`."""

from contextlib import suppress
from typing import Any

_PRODUCTS = "mm", "addmm", "bmm", "baddbmm"
# Beside views, these leave the values of x and the weights as they are.
_COPIES = "_to_copy", "clone", "_unsafe_view"


class _Stopped(Exception):
    """The forward pass has reached its first operation that computes anything."""


def groups_in_forward(module: Any) -> int | None:
    """Counts the products of its batch, each with its own rows of the weight and its own part of x.

    A plain product gives 1. The result is None if the module starts with anything else, such as
    a change to x or to the weight.
    """
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    operands = []

    class Watch(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(
            self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            name = function.__name__.partition(".")[0]
            if function.is_view or name in _COPIES:
                return function(*arguments, **keywords or {})
            if name in _PRODUCTS:
                operands.extend(arguments[-2:])
            raise _Stopped

    # Any count of groups divides the outputs, so it can also share out so many rows of x.
    out, in_ = module.weight.shape
    rows = module.weight.new_empty(2 * out, in_)
    # It may also raise because it takes other arguments.
    with suppress(Exception), torch.no_grad(), Watch():
        module.eval()(rows)
    if not operands:
        return None
    x, weight = operands
    groups = len(weight) if weight.ndim == 3 else 1
    has_own_rows = weight.shape[-2:] == (in_, out / groups) and weight.stride()[-2:] == (1, in_)
    is_side_by_side = x.numel() == rows.numel() and x.stride(-2) == groups * in_
    return groups if has_own_rows and is_side_by_side else None
