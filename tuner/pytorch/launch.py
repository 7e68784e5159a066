"""Launches a table's plans on tensors, where that is worth the host's time."""

from bisect import bisect
from contextlib import suppress
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import torch

from tuner import backends
from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import PartlyRunError
from tuner.core.model import Experts, Linear
from tuner.core.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.tokens import Counts
from tuner.runtime.dispatch import Dispatcher, Explanation
from tuner.runtime.layouts import Reading

# Our launch costs the host up to 15 us more than PyTorch's. Outside a graph that is sure to be
# hidden only behind a kernel that outlasts the host's work on a whole layer.
LONG_US = 300
# Pieces win where the library's kernels for unaligned outputs are about this much slower.
UNALIGNED_SLOWDOWN = 4
# A compiled graph can hold only plain values, so it names its layers.
by_handle: dict[str, "TunedLinear"] = {}


class Gain(NamedTuple):
    """Token counts at which a plan replaces the default."""

    counts: Counts
    in_pieces: bool
    default_is_wrong: bool


def is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda)


def uses_tf32(dtype: Any) -> bool:
    return dtype is torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"


@cache
def table_on(module: ModuleType, device: int) -> "DeviceTable":
    """It lasts as long as the process, since a captured graph may still use its kernels."""
    return DeviceTable(module, device)


class DeviceTable:
    """A generated module on one GPU."""

    def __init__(self, module: ModuleType, index: int) -> None:
        self.index = index
        backend = backends.open_backend(index)
        self._device, self.dispatcher = backend.device, Dispatcher(module, backend, "prefer")
        self.dispatcher.warn_of_lost_gain("torch")
        self._linears: dict[Linear, TunedLinear] = {}
        self._gains: dict[Problem, list[Gain]] = {}  # by the problem at one token
        for row in self.dispatcher.rows:
            p, is_interval = row.problem, row.first_tokens < row.last_tokens
            if p.batch == 1 and not (is_interval and row.axis == "k"):
                gains = self._gains.setdefault(replace(p, n=1), [])
                # PyTorch has no product for quantised experts, so there our default will do.
                if row.steps or row.plan != DEFAULT or (p.experts and p.is_quantised):
                    counts = Counts(row.first_tokens if is_interval else p.n, p.n)
                    gains.append(Gain(counts, bool(row.source.pieces), row.source.default_is_wrong))

    def lack(self, layer: Linear | Experts) -> str:
        """Why there is nothing to gain, if so."""
        problem = layer.problem(1)
        if problem not in self._gains:
            match = self.dispatcher.match()
            return f"the table has no layer of {_in_words(layer)}" if match else match.reason
        return "" if self._gains[problem] else "nothing beat the default"

    def spans(self, layer: Experts) -> tuple[tuple[int, int], ...]:
        return tuple((x.counts.first, x.counts.last) for x in self._gains[layer.problem(1)])

    def tuned(self, linear: Linear, weight: Any) -> "TunedLinear":
        if linear not in self._linears:
            self._linears[linear] = TunedLinear(
                self, linear, weight, self._gains[linear.problem(1)]
            )
        return self._linears[linear]

    def run(self, layer: Linear | Experts, tokens: int, call: Arguments) -> Explanation:
        """Its tuned plan, or else its default."""
        with self.dispatcher.lock, self._device.current():
            route = self.dispatcher.route((layer, tokens), _readings)
            assert route  # it has a reading
            return self.dispatcher.run(route, call)


class TunedLinear:
    """All the layers of one shape."""

    def __init__(self, table: DeviceTable, linear: Linear, weight: Any, gains: list[Gain]) -> None:
        in_, out = linear.in_features, linear.out_features
        self.linear, self._table = linear, table
        self.dtype, self.device, self.index = weight.dtype, weight.device, table.index
        # In elements of x, which are quicker to ask for than its rows.
        self.spans = tuple((x.counts.first * in_, x.counts.last * in_) for x in gains)
        self.long_sizes = frozenset(n * in_ for x in gains for n in _long_counts(linear, x))
        self._sizes = frozenset(n * in_ for x in gains for n in x.counts.each)
        self._shape = (out, in_) if linear.weight_layout == "out_in" else (in_, out)
        self._bias_shape = (out,) if linear.epilogue.has_bias else None
        self._tf32 = linear.dtype is DType.TF32
        self.handle = f"{linear.problem(1)} #{len(by_handle)}"
        by_handle[self.handle] = self

    def serves(self, x: Any) -> bool:
        return x.numel() in self._sizes

    def run(self, x: Any, weight: Any, bias: Any) -> Any:
        """None, with nothing done, unless the plan fits. The layer may have changed meanwhile."""
        table, dtype, index, shape = self._table, self.dtype, self.index, x.shape
        if not self.serves(x):
            return None
        for tensor in (x, weight) if bias is None else (x, weight, bias):
            same = tensor.dtype is dtype and tensor.get_device() == index
            if not same or not tensor.is_contiguous() or tensor.is_neg():
                return None
        if (
            weight.shape != self._shape
            or shape[-1:] != (self.linear.in_features,)
            or (None if bias is None else bias.shape) != self._bias_shape
            or uses_tf32(dtype) != self._tf32
        ):
            return None
        if torch._C._cuda_getDevice() != index:
            with torch.cuda.device(index):
                return self.run(x, weight, bias)

        dispatcher = table.dispatcher
        with dispatcher.lock:
            route = dispatcher.route((self, x.numel() // shape[-1]), _readings)
            if not (route and route.ways) or route.ways[0].plan is DEFAULT:
                return None
            y = x.new_empty((*shape[:-1], self.linear.out_features))
            # The call that Triton and Inductor make. The public one takes microseconds.
            stream = torch._C._cuda_getCurrentRawStream(index)
            a, b, added = weight.data_ptr(), x.data_ptr(), 0 if bias is None else bias.data_ptr()
            call = Arguments(a, b, y.data_ptr(), 1.0, 0.0, 0, stream, added)
            # A launch fails on a thread that has no context yet, which PyTorch will give it.
            with suppress(PartlyRunError):
                return y if dispatcher.run_tuned(route, call) else None
        return None


def _in_words(layer: Linear | Experts) -> str:
    problem = layer.problem(1)
    if isinstance(layer, Experts):
        sizes = f"hidden_size {layer.hidden_size} and intermediate_size {layer.intermediate_size}"
        chosen = f"top {layer.top_k} of {layer.experts} experts"
        return f"{problem.inputs}, {chosen}, with {sizes}, and epilogue {layer.epilogue}"
    wanted = f"{problem.inputs} {layer.weight_layout}, {layer.in_features} to "
    wanted += f"{layer.out_features}, with epilogue {layer.epilogue} and no residual"
    unrounded = problem.quantization.is_fp8 and not layer.quantize_inputs
    return wanted + ", and with `quantize_inputs: false`" * unrounded


def _readings(call: tuple[TunedLinear | Linear | Experts, int]) -> list[Reading]:
    """A layer is quicker to hash than its description."""
    layer, tokens = call
    described = layer.linear if isinstance(layer, TunedLinear) else layer
    return [Reading(described.problem(tokens), swapped=False)]


def _long_counts(linear: Linear, gain: Gain) -> range:
    """Those at which the plan runs even outside a graph. A right result is worth any wait."""
    counts = gain.counts.each
    if gain.default_is_wrong:
        return counts
    least_us = LONG_US / (UNALIGNED_SLOWDOWN if gain.in_pieces else 1)
    return counts[bisect(counts, least_us, key=lambda n: linear.problem(n).nominal_us) :]
