"""Launches the plans of a linear layer that PyTorch could also run itself."""

from bisect import bisect
from contextlib import suppress
from functools import cache
from typing import Any

import torch

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import PartlyRunError
from tuner.core.model import Linear
from tuner.core.plans.plan import DEFAULT
from tuner.pytorch import launch
from tuner.pytorch.table import DeviceTable, Gain, TableLayer
from tuner.pytorch.usage import NO_GRAPH, RAN, Fate

UNFIT = Fate("its tensors are not as they were tuned, or its plan cannot run")


@cache
def tuned_on(table: DeviceTable, linear: Linear, dtype: Any, device: Any) -> "TunedLinear":
    return TunedLinear(table, linear, dtype, device)


class TunedLinear(TableLayer):
    def __init__(self, table: DeviceTable, linear: Linear, dtype: Any, device: Any) -> None:
        super().__init__(table, linear)
        in_, out, gains = linear.in_features, linear.out_features, self.gains
        self.linear, self.dtype, self.device = linear, dtype, device
        self.is_out_in = linear.weight_layout == "out_in"
        self.short_calls = self.counts(NO_GRAPH)
        # In elements of x, which are quicker to ask for than its rows.
        self.spans = tuple((x.counts.first * in_, x.counts.last * in_) for x in gains)
        self.long_sizes = frozenset(n * in_ for x in gains for n in _long_counts(linear, x))
        self._sizes = frozenset(n * in_ for x in gains for n in x.counts.each)
        self._shape = (out, in_) if self.is_out_in else (in_, out)
        self._bias_shape = (out,) if linear.epilogue.has_bias else None
        self._tf32 = linear.dtype is DType.TF32

    def serves(self, x: Any) -> bool:
        return x.numel() in self._sizes

    def run(self, x: Any, weight: Any, bias: Any, out: Any = None) -> Any:
        """For an x that it serves. None, with nothing done, unless the plan fits."""
        tokens = x.numel() // self.linear.in_features
        y = self._launch(tokens, x, weight, bias, out) if self._fits(x, weight, bias) else None
        self.counts(UNFIT if y is None else RAN)[tokens] += 1
        return y

    def _fits(self, x: Any, weight: Any, bias: Any) -> bool:
        """The layer may have changed since it was switched."""
        for tensor in (x, weight) if bias is None else (x, weight, bias):
            same = tensor.dtype is self.dtype and tensor.get_device() == self.index
            if not same or not tensor.is_contiguous() or tensor.is_neg():
                return False
        return bool(
            weight.shape == self._shape
            and x.shape[-1:] == (self.linear.in_features,)
            and (None if bias is None else bias.shape) == self._bias_shape
            and launch.uses_tf32(self.dtype) == self._tf32
        )

    def _launch(self, tokens: int, x: Any, weight: Any, bias: Any, out: Any) -> Any:
        if torch._C._cuda_getDevice() != self.index:
            with torch.cuda.device(self.index):
                return self._launch(tokens, x, weight, bias, out)
        dispatcher = self.table.dispatcher
        with dispatcher.lock:
            route = self.route(tokens)
            if not route.ways or route.ways[0].plan is DEFAULT:
                return None
            y = x.new_empty((*x.shape[:-1], self.linear.out_features)) if out is None else out
            # The call that Triton and Inductor make. The public one takes microseconds.
            stream = torch._C._cuda_getCurrentRawStream(self.index)
            a, b, added = weight.data_ptr(), x.data_ptr(), 0 if bias is None else bias.data_ptr()
            call = Arguments(a, b, y.data_ptr(), 1.0, 0.0, 0, stream, added)
            # A launch fails on a thread that has no context yet, which PyTorch will give it.
            with suppress(PartlyRunError):
                return y if dispatcher.run_tuned(route.without_default, call) else None
        return None


def _long_counts(linear: Linear, gain: Gain) -> range:
    """Those at which the plan runs even outside a graph."""
    counts = gain.counts.each
    return counts[bisect(counts, gain.least_us, key=lambda n: linear.problem(n).nominal_us) :]
