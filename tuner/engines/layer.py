"""A layer of a table as an engine calls it, with its workspace from PyTorch's allocator."""

import logging
from typing import Any

import torch

from tuner.backends.interface import Arguments
from tuner.core.model import Experts, Linear
from tuner.core.tokens import Counts
from tuner.pytorch import operator
from tuner.pytorch.short_cuts import ShortCuts
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.layer import Layer
from tuner.runtime.routes import Route


class TorchWorkspaces:
    """Gives each launch a temporary tensor of the size that it needs.

    So an engine's memory profiling sees it, its graphs pool it with their other temporaries, and
    streams cannot share it, however many the engine makes.
    """

    def __init__(self) -> None:
        self.like: Any = None  # a tensor on the call's device
        self._held: Any = None

    def address(self, stream: int, size: int) -> int:
        self._held = self.like.new_empty(size, dtype=torch.uint8)
        return int(self._held.data_ptr())

    def close(self) -> None:
        self.like = self._held = None


class EngineLayer(Layer):
    """Stands for all of a model's modules of one shape. It runs on PyTorch's current stream."""

    def __init__(
        self,
        table: DeviceTable,
        described: Linear | Experts,
        workspaces: TorchWorkspaces,
        log: logging.Logger,
    ) -> None:
        super().__init__(table, None, described)
        self._workspaces, self._log = workspaces, log
        # The engine has no such product, or else none with our bits.
        self.takes_every_call = self.shape.is_beyond_library or table.is_invariant
        self._has_warned = False
        # A plan that pads the tokens needs spare rows, which only our own output has.
        if isinstance(described, Linear) and self.token_multiple == 1:
            p = self.shape
            has = True, True, p.is_quantised, p.quantization.zero_points, p.epilogue.has_bias
            present = operator.presence(has)
            self.filled_calls, self._spread = (present,), operator.spreader(present)
        self._short_cuts = ShortCuts(self)

    def lacks(self, counts: Counts) -> list[int]:
        return [n for n in counts.each if n not in self.token_counts]

    def __call__(self, *arrays: Any) -> Any:
        """Takes the arrays that follow the output in the layer's signature."""
        if torch.compiler.is_compiling():
            return operator.call(self, (None, *arrays))
        return self.run((None, *arrays))

    def fill(self, out: Any, facts: str, *tensors: Any) -> None:
        """Runs a call of Inductor's code."""
        given = self._spread((None, out, *tensors))
        if not self._short_cuts.run(facts, out.shape[0], given):
            self.run(given)

    def launch(self, route: Route, call: Arguments, given: Any, y: Any, /) -> Any:
        dispatcher, self._workspaces.like = self.table.dispatcher, y
        try:
            if self.takes_every_call or route.is_suspect:
                if (ran := dispatcher.run(route, call)).row is None and self.takes_every_call:
                    self._warn_once(route, "is slow", ran.reason)
            elif not (ran := dispatcher.run_tuned(tuned := route.without_default, call)):
                if tuned.ways:
                    self._warn_once(route, "is left to PyTorch", ran.reason)
                _multiply_as_pytorch(given, y)
        finally:
            self._workspaces.close()
        return y

    def _warn_once(self, route: Route, fate: str, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._log.warning("gemm-tuner: %s %s, since %s", route.problem, fate, reason)


def _multiply_as_pytorch(given: Any, y: Any) -> None:
    """A 16-bit layer with no plan for this count runs just as the engine would have run it."""
    _, x, weight, _, _, bias = given
    if bias is None:
        torch.mm(x, weight.t(), out=y)
    else:
        torch.addmm(bias, x, weight.t(), out=y)
