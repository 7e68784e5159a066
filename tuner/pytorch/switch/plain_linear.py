"""Switches a linear module that is not quantised. Each call goes to its plan or to PyTorch."""

from bisect import bisect
from functools import cache
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import PartlyRunError
from tuner.core.model import Linear
from tuner.pytorch import launch, operator
from tuner.pytorch.short_cuts import ShortCuts, is_quick
from tuner.pytorch.switch import compressed, modules
from tuner.pytorch.switch.layers import (
    AdaptedLayer,
    SwitchedLayer,
    adapted_layer,
    count_left,
    count_untuned,
)
from tuner.pytorch.switch.obstacles import PLAIN, UNLIKE, is_exporting, is_watched, obstacle, warn
from tuner.pytorch.table import lack_of_gain
from tuner.pytorch.usage import NO_GRAPH, RAN, Absent, Fate
from tuner.runtime.routes import Route
from tuner.runtime.tables import Tables

_UNFIT = Fate("its tensors are not as they were tuned, or its plan cannot run")


class PlainLayer(SwitchedLayer):
    """A layer that PyTorch can also multiply, and does wherever no tuned plan runs."""

    filled_calls = tuple(operator.presence([True, True, False, False, x]) for x in (False, True))

    def __init__(self, tables: Tables, index: int, linear: Linear) -> None:
        super().__init__(tables, index, linear)
        self.is_out_in, self._tf32 = linear.weight_layout == "out_in", linear.dtype is DType.TF32
        self.short_calls, self._in = self.counts(NO_GRAPH), linear.in_features
        # These are the sizes of x that gain, and those that do even outside a graph.
        self.sizes = {n * self._in for counts, _ in self.gains for n in counts.each}
        self.long_sizes: set[int] = set()
        for counts, row in self.gains:
            least_us = launch.least_us(row.steps, row.default_is_wrong)
            first = bisect(counts.each, least_us, key=lambda n: linear.problem(n).nominal_us)
            self.long_sizes.update(n * self._in for n in counts.each[first:])
        # Compiled code has a short cut to these, which costs the host about what PyTorch's does.
        quick = (counts for counts, row in self.gains if is_quick(row.steps))
        self._quick_sizes = {n * self._in for counts in quick for n in counts.each}
        self._short_cuts, self._ran = ShortCuts(self), self.counts(RAN)

    def run_or_warn(
        self, given: tuple[Any, ...], size: int, cause: str | None, training: bool = False
    ) -> Any:
        """Counts a call, and runs its plan unless `cause` bars that. Returns None if none ran."""
        y, tokens = None, int(size) // self._in
        if size not in self.sizes:
            self.count_untuned(tokens)
            return None
        if cause:
            count_left(self.handle, cause)
        else:
            y = self.run(given) if launch.uses_tf32(self.dtype) == self._tf32 else None
            self.counts(_UNFIT if y is None else RAN)[tokens] += 1
        if y is None and launch.is_capturing(self.index):
            warn("captured", cause or _UNFIT.reason, training)
        return y

    def operate(self, given: tuple[Any, ...]) -> Any:
        out, x, weight, _, _, bias = given
        return self.fill(out, "", x, weight, bias)

    def fill(self, out: Any, facts: str, x: Any, weight: Any, bias: Any = None) -> Any:
        """Makes a call of compiled code, in which x has two dimensions."""
        size, given = x.numel(), (out, x, weight, None, None, bias)
        tokens = size // self._in
        may_be_quick = facts and size in self._quick_sizes and not launch.is_replaced()
        if may_be_quick and self._short_cuts.run(facts, tokens, given):
            self._ran[tokens] += 1
            return out
        if not (size in self.long_sizes or launch.is_capturing(self.index)):
            (self.counts(_UNFIT) if may_be_quick else self.short_calls)[tokens] += 1
        elif (y := self.run_or_warn(given, size, _replacement())) is not None:
            return y
        right = weight.t() if self.is_out_in else weight
        return torch.mm(x, right, out=out) if bias is None else torch.addmm(bias, x, right, out=out)

    def takes(self, route: Route | None, given: Any, addresses: list[int]) -> bool:
        return route is not None and not lack_of_gain(route)

    def launch(self, route: Route, call: Arguments, given: Any, y: Any) -> Any:
        try:
            ran = self.table.dispatcher.run_tuned(route.without_default, call)
        except PartlyRunError:  # The output holds nothing yet, so PyTorch can start again.
            return None
        return None if ran.row is None else y


_plain_layer = cache(PlainLayer)


def switched_class(module: Any, tables: Tables) -> type | Absent | str:
    """Returns the class that the module is to take, or why it stays with PyTorch."""
    if compressed.was_decompressed(module):
        return "compressed-tensors has widened its weight; switch a model before its first call"
    stock_forward = type(module).forward if modules.is_conv1d(module) else torch.nn.Linear.forward
    if getattr(module.forward, "__func__", None) is not stock_forward:
        return "it has a forward of its own"
    weight = module._parameters.get("weight")
    has_bias_slot = "bias" in module._parameters
    if type(weight) not in PLAIN or weight.dtype not in launch.DTYPES or not has_bias_slot:
        return "its weight or bias is quantised, sharded or computed"
    if not launch.is_on_gpu(weight) or not weight.numel():
        return "its weight is not on a GPU"
    linear = modules.linear_of(module, weight.dtype, weight.shape)
    if tables.conditions.batch_invariant:
        always = adapted_layer(tables, weight.get_device(), linear)
        return always.lack() or _invariant_subclass(module.__class__, always)
    layer = _plain_layer(tables, weight.get_device(), linear)
    return layer.lack() or _subclass(module.__class__, layer)


@cache
def _invariant_subclass(plain: Any, layer: AdaptedLayer) -> type:
    """PyTorch's bits differ from ours, so it gets no call."""

    def forward(self: Any, input: Any = None, x: Any = None) -> Any:
        x = input if x is None else x
        if type(self) is plain:  # A wrapper still holds this after the layer was restored.
            return plain.forward(self, x)
        return layer.attempt((None, x, self.weight, None, None, self.bias), self.training)

    return modules.subclass(plain, dict, forward=forward)


@cache
def _subclass(plain: Any, layer: PlainLayer) -> type:
    """An eager step waits on the host, so most calls must reach PyTorch as soon as they would have.

    The time for deciding is won back from `Module.__getattr__`, by which `self.weight` is found.
    """
    index, long_sizes, tensor = layer.index, layer.long_sizes, torch.Tensor
    stream_of = torch._C._cuda_getCurrentRawStream
    is_capturing = torch._C._cuda_isCurrentStreamCapturing
    out_in, in_, short_calls = layer.is_out_in, layer.shape.k, layer.short_calls

    def forward(self: Any, input: Any = None, x: Any = None) -> Any:
        if x is None:  # nn.Linear calls it `input`, and Conv1D `x`
            x = input
        try:
            weight, bias = self._parameters["weight"], self._parameters["bias"]
        except KeyError:
            count_left(layer.handle, "it has since been pruned, sharded or parametrized")
            return plain.forward(self, x)
        if type(x) is not tensor:
            count_left(layer.handle, "its input is a subclass of Tensor")
            return plain.forward(self, x)

        if is_dynamo_compiling():
            y = compile_or_warn(self, x, weight, bias)
        # A graph replays with no work on the host. The default stream, 0, cannot be captured.
        elif (size := x.numel()) in long_sizes or (stream_of(index) and is_capturing()):
            y = run_or_warn(self, x, weight, bias, size)
        else:
            short_calls[size // in_] += 1
            y = None
        if y is not None:
            return y
        if out_in:
            return functional.linear(x, weight, bias)
        return torch.addmm(bias, x.view(-1, x.size(-1)), weight).view(*x.shape[:-1], self.nf)

    def compile_or_warn(self: Any, x: Any, weight: Any, bias: Any) -> Any:
        if type(self) is plain or x.is_nested or is_exporting():
            return None
        if not layer.fits((None, x, weight, None, None, bias)):
            count_left(layer.handle, UNLIKE)
        elif not layer.may_be_tuned(x):
            count_untuned(layer, x)
        elif cause := obstacle(x, (x, weight, bias)):
            count_left(layer.handle, cause)
            warn("compiled", cause, self.training)
        else:
            rows = x.reshape(-1, x.shape[-1]).contiguous()
            y = operator.call(layer, (None, rows, weight, None, None, bias))
            return y.view(*x.shape[:-1], y.shape[-1])
        return None

    def run_or_warn(self: Any, x: Any, weight: Any, bias: Any, size: int) -> Any:
        # A wrapper may still hold `forward` after the layer is restored.
        if type(self) is plain:
            return None
        cause = obstacle(x, (x, weight, bias)) or _watcher()
        return layer.run_or_warn((None, x, weight, None, None, bias), size, cause, self.training)

    return modules.subclass(plain, dict, forward=forward)


def _watcher() -> str | None:
    return "a tracer or a mode is watching" if is_watched() else _replacement()


def _replacement() -> str | None:
    return launch.REPLACED if launch.is_replaced() else None
