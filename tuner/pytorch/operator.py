"""`gemm_tuner::layer`, which every traced call of ours becomes. It runs as an eager call would."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from operator import itemgetter
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import ExternKernelChoice
from torch._inductor.virtualized import V
from torch.fx.experimental.symbolic_shapes import free_symbols

from tuner.runtime.layer import Layer, by_handle, layer_of


def call(layer: Layer, given: tuple[Any, ...]) -> Any:
    """Calls the operator, where autograd does not see it."""
    # A `no_grad` here would give an exported program that PyTorch cannot load again.
    out, *arrays = [x.detach() if x is not None and x.requires_grad else x for x in given]
    present = presence([x is not None for x in arrays])
    common = layer.handle, [x for x in arrays if x is not None], present
    if out is None:
        type_name, width, stride = layer.output
        return torch.ops.gemm_tuner.layer.default(*common, getattr(torch, type_name), width, stride)
    torch.ops.gemm_tuner.layer.into(*common, out)
    return given[0]


def presence(has: Sequence[bool]) -> str:
    """Spells which of a call's arrays after the output are tensors, and which are None.

    Inductor's cache is keyed by this, so a change to `gemm_tuner_layer` needs a new spelling.
    """
    return "".join(["t" if x else "_" for x in has])


@cache
def spreader(present: str) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    """Returns what picks a call's arrays out of None, the output, and the tensors that it has."""
    places = count(2)
    return itemgetter(1, *(next(places) if x == "t" else 0 for x in present))


def _run(handle: str, tensors: list[Any], present: str, *_: Any, out: Any = None) -> Any:
    given = spreader(present)((None, out, *tensors))
    return layer_of(handle, tensors[0]).operate(given)


def _run_into(handle: str, tensors: list[Any], present: str, out: Any) -> None:
    _run(handle, tensors, present, out=out)


def _like_output(*arguments: Any) -> Any:
    _, (x, *_), _, dtype, width, stride = arguments
    y = x.new_empty((*x.shape[:-1], stride), dtype=dtype)
    return y if width == stride else y[..., :width]


# A graph is cached and loaded with no layer at hand, so the arguments settle the output's shape.
# `torch.library.custom_op` would add a layer of Python, for autograd, to every call.
_library = torch.library.Library("gemm_tuner", "DEF")
_COMMON = "str handle, Tensor[] tensors, str present"
for _schema, _kernel, _fake in (
    (f"layer({_COMMON}, ScalarType dtype, int width, int stride) -> Tensor", _run, _like_output),
    (f"layer.into({_COMMON}, Tensor(a!) out) -> ()", _run_into, lambda *_: None),
):
    _library.define(_schema, tags=[torch.Tag.needs_exact_strides])
    _name = _schema.partition("(")[0]
    _library.impl(_name, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gemm_tuner::{_name}", _fake, lib=_library)


def gemm_tuner_layer(*tensors: Any, handle: str, facts: str, out: Any) -> None:
    """Inductor's code calls this, as it does its `extern_kernels`.

    PyTorch's dispatcher takes longer to reach an operator in Python than a short product takes.
    Users' caches hold such code, so this name and these keywords may change only with the operator.
    """
    layer: Any = layer_of(handle, out)
    layer.fill(out, facts, *tensors)


_LAYER, _DIRECT = torch.ops.gemm_tuner.layer.default, ExternKernelChoice(gemm_tuner_layer)
_through_dispatcher = lowering.fallback_handler(_LAYER, add_to_fallback_set=False)


def _lower(
    handle: str, tensors: list[Any], present: str, dtype: Any, width: int, stride: int
) -> Any:
    (x, *parameters), layer = tensors, by_handle.get(handle)
    is_plain_matrix = len(x.get_size()) == 2 and width == stride
    # The C++ wrapper's code cannot call Python.
    if V.graph.cpp_wrapper or not (is_plain_matrix and layer and present in layer.filled_calls):
        return _through_dispatcher(handle, tensors, present, dtype, width, stride)
    x = ir.ExternKernel.require_contiguous(x)
    parameters = [*map(ir.ExternKernel.realize_input, parameters)]
    layout = ir.FixedLayout(x.get_device(), dtype, [x.get_size()[0], width])
    named = {"handle": handle, "facts": _facts(x, parameters)}
    return _DIRECT.bind([x, *parameters], layout, **named).output_node()


def _facts(x: Any, parameters: list[Any]) -> str:
    """Spells all types, sizes and strides but the token count, or nothing if another can vary."""
    sizes = [x.get_size()[1], *((y.get_size(), y.get_stride()) for y in parameters)]
    return "" if free_symbols(sizes) else repr(([y.get_dtype() for y in (x, *parameters)], sizes))


lowering.register_lowering(_LAYER, type_promotion_kind=None)(_lower)
