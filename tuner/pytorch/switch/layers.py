"""The layers of a table that modules are switched to. All the modules of one shape share one."""

import math
from functools import cache, partial
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import has_static_value, statically_known_true

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import NotTunedError
from tuner.core.model import Experts, Linear
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.pytorch import launch, operator
from tuner.pytorch.switch import fp8_scales
from tuner.pytorch.switch.obstacles import UNLIKE, is_watched, obstacle, warn
from tuner.pytorch.table import lack_of_gain, table_on
from tuner.pytorch.usage import RAN, UNBEATEN, Absent, Fate, ledger_of
from tuner.runtime.arrays import ALIGNMENT, type_named
from tuner.runtime.layer import Layer, by_handle
from tuner.runtime.layouts import Reading
from tuner.runtime.routes import Explanation, Route
from tuner.runtime.tables import Tables

Form = tuple[Any, tuple[int, ...]] | None  # a tensor's type and shape, or None if there is none
captured: set[int] = set()  # the addresses of adapted weights that a CUDA graph reads
_LAST_WEIGHT = -4  # its place in a call, before its scales, zero points and bias


class SwitchedLayer(Layer):
    """Takes only contiguous tensors of its own types and sizes, and counts its calls."""

    def __init__(self, tables: Tables, index: int, described: Linear | Experts) -> None:
        super().__init__(table_on(tables, index), None, described)
        p, self.index = self.shape, index
        self.dtype = _torch_type(p.dtype)
        self.counts = cache(partial(ledger_of(tables).counts, shape=p))
        # PyTorch has no product for quantised experts, so there even our default is a gain.
        self.gains = [
            (counts, row)
            for counts, row in self.table.rows_by_shape.get(p, ())
            if row.steps or row.plan != DEFAULT or (p.experts and p.is_quantised)
        ]
        # Sizes are in elements of x, which are quicker to ask for than its rows.
        self._spans = tuple((x.first * p.k, x.last * p.k) for x, _ in self.gains)
        routing = [(torch.int32, p.top_k), (torch.float32, p.top_k)] if p.experts else []
        self._by_token = (self.dtype, p.k), *routing
        self._weights = tuple(form for x in p.products for form in _forms(x, p.experts))
        # FP8 scales may also come in the checkpoint's form. This has ours, by place in a call.
        self._fp8_scales = {
            place: math.prod(form[1])
            for place, form in enumerate(self._weights, 1 + len(self._by_token))
            if p.quantization.is_fp8 and form and form[0] is torch.float32
        }

    def lack(self) -> Absent | str:
        """Returns why there is nothing to gain by the switch, or else an empty string."""
        if self.keeps_bits:
            return ""
        if self.shape in self.table.rows_by_shape:
            return "" if self.gains else UNBEATEN.reason
        match, words = self.table.dispatcher.match(), _in_words(self.described)
        return Absent(f"the table has no layer of {words}" if match else match.reason, self.shape)

    def may_be_tuned(self, x: Any) -> bool:
        """Tells whether x may have a token count that gains, with no guard on a dynamic one."""
        size = x.numel()
        return self.keeps_bits or not all(
            statically_known_true(size < least) or statically_known_true(size > most)
            for least, most in self._spans
        )

    def fits(self, given: tuple[Any, ...]) -> bool:
        """Tells whether types, sizes and devices are still as switched. Dynamo can trace this."""
        leading = given[1].shape[:-1]
        forms = *[(dtype, (*leading, width)) for dtype, width in self._by_token], *self._weights
        for place, form in enumerate(forms, 1):
            if (tensor := given[place]) is None or form is None:
                if (tensor is None) != (form is None):
                    return False
            elif tensor.get_device() != self.index or (
                place not in self._fp8_scales and (tensor.dtype, tensor.shape) != form
            ):
                return False
        return True

    def glance(self, given: Any) -> tuple[Any, list[int]]:
        """Reads only what `readings` does, which is quicker than what serves any array."""
        facts, addresses = [*given], [0] * len(given)
        for place, x in enumerate(given):
            if x is not None:
                facts[place] = x.dtype, x.shape, x.get_device(), x.is_contiguous(), x.is_neg()
                addresses[place] = x.data_ptr()
        return tuple(facts), addresses

    def readings(self, given: Any) -> list[Reading]:
        is_ready = (
            self.fits(given)
            and all(x is None or (x.is_contiguous() and not x.is_neg()) for x in given[1:])
            and all(
                (given[place].dtype, given[place].numel()) == (torch.float32, count)
                for place, count in self._fp8_scales.items()
            )
        )
        return self._readings_at(given[1].numel() // self.shape.k if is_ready else 0)

    def count_untuned(self, tokens: int) -> None:
        """Counts a call that is left to PyTorch for its token count, which is 0 if dynamic."""
        dispatcher = self.table.dispatcher
        with dispatcher.lock, self.table.device.current():
            route = dispatcher.route((self.handle, tokens), lambda _: self._readings_at(tokens))
        unknown = Fate("no token count that it can have is tuned")
        self.counts((lack_of_gain(route) or UNBEATEN) if route else unknown)[tokens] += 1

    def _readings_at(self, tokens: int) -> list[Reading]:
        return [Reading(self.described.problem(tokens), swapped=True)] if tokens else []


class AdaptedLayer(SwitchedLayer):
    """A quantised, experts or invariant layer. PyTorch has no such product, so a miss is ours."""

    def attempt(self, given: tuple[Any, ...], training: bool) -> Any:
        """Returns the output. If the module must make it, this warns and returns None."""
        if not (cause := obstacle(given[1], given)):
            if is_dynamo_compiling() or is_watched():
                if self.fits(given):
                    return operator.call(self, given)
            elif (y := self.run(given)) is not None or (y := self._run_copies(given)) is not None:
                return y
        self.give_up(cause or UNLIKE, training)
        return None

    def give_up(self, cause: str, training: bool) -> None:
        """Call this before a module multiplies in a way of its own. It may forbid that."""
        if self.table.is_invariant:
            raise NotTunedError(f"a switched layer cannot keep its bits, since {cause}")
        count_left(self.handle, cause)
        warn("run", cause, training)

    def operate(self, given: tuple[Any, ...]) -> Any:
        return self._run_copies(given) if (y := self.run(given)) is None else y

    def takes(self, route: Route | None, given: Any, addresses: list[int]) -> bool:
        return route is not None and math.gcd(ALIGNMENT, *addresses) == ALIGNMENT

    def launch(self, route: Route, call: Arguments, given: Any, y: Any) -> Any:
        if call.stream and torch._C._cuda_isCurrentStreamCapturing():
            captured.add(given[_LAST_WEIGHT].data_ptr())
        ran = self.table.dispatcher.run(route, call)
        self.counts(_fate(route, ran))[route.problem.n] += 1
        if ran.row is None:
            warn("run", f"{ran.reason}. Tuning each token count in use would be faster", False)
        return y

    def _run_copies(self, given: tuple[Any, ...]) -> Any:
        """Copies each tensor that kernels cannot read as it is. Returns None unless they fit."""
        if not self.fits(given):
            return None
        if not given[1].numel():
            return self.new_output(given, 0)
        if launch.is_capturing(self.index):  # The graph also reads what is copied.
            captured.add(given[_LAST_WEIGHT].data_ptr())
        tensors = [*given]
        for place, count in self._fp8_scales.items():
            tensors[place] = fp8_scales.in_fp32(given[place], count)
        tensors = [x if x is None else x.resolve_neg().contiguous() for x in tensors]
        tensors = [x.clone() if x is not None and x.data_ptr() % ALIGNMENT else x for x in tensors]
        weights = range(-len(self._weights), 0)
        if self.table.overlap and any(tensors[place] is not given[place] for place in weights):
            # Our kernel reads these while the one before it runs, so that must not be the copy.
            given[1].new_ones(1, dtype=torch.int32)
        return self.run(tensors)


adapted_layer = cache(AdaptedLayer)


# Dynamo runs the two counters as it compiles and leaves them out, so there a call counts once.
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def count_left(handle: str, cause: str) -> None:
    layer: Any = by_handle[handle]
    layer.counts(Fate(cause))[0] += 1


def count_untuned(layer: SwitchedLayer, x: Any) -> None:
    """Counts an untuned call. A dynamic token count is not noted, as that would add a guard."""
    is_known = torch.is_tensor(size := x.numel()) or has_static_value(size)
    _count_untuned(layer.handle, int(size) if is_known else 0)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _count_untuned(handle: str, size: int) -> None:
    layer: Any = by_handle[handle]
    layer.count_untuned(size // layer.shape.k)


def _torch_type(dtype: DType) -> Any:
    return getattr(torch, type_named(dtype))


def _forms(p: Problem, experts: int) -> list[Form]:
    """Returns the forms of one product's weight, scales, zero points and bias."""
    format_, stack = p.quantization, (experts,) if experts else ()
    grid = format_.weight_grid.shape(p.m, p.k)
    each = (
        format_.stored_as(p.m, p.k) if p.is_quantised else (p.dtype, (p.a.cols, p.a.rows)),
        (format_.scale_dtype(p.dtype), grid) if p.is_quantised else None,
        (DType.UINT8, grid) if format_.zero_points else None,
        (p.dtype, (p.m,)) if p.epilogue.has_bias else None,
    )
    return [x and (_torch_type(x[0]), (*stack, *x[1])) for x in each]


def _fate(route: Route, ran: Explanation) -> Fate:
    if not (ways := route.ways):
        return Fate(route.miss, is_miss=True)
    way = ways[0] if ran is ways[0].explanation else ways[-1]
    if ran.row is not None and way.plan is not DEFAULT:
        return RAN
    return UNBEATEN if ran and not ran.row.steps else Fate(ran.reason)


def _in_words(layer: Linear | Experts) -> str:
    problem = layer.problem(1)
    if isinstance(layer, Experts):
        sizes = f"hidden_size {layer.hidden_size} and intermediate_size {layer.intermediate_size}"
        chosen = f"top {layer.top_k} of {layer.experts} experts"
        return f"{problem.inputs}, {chosen}, with {sizes}, and epilogue {problem.epilogue_in_words}"
    wanted = f"{problem.inputs} {layer.weight_layout}, {layer.out_features}x"
    wanted += f"{layer.in_features}, with epilogue {problem.epilogue_in_words} and no residual"
    if problem.quantization.is_fp8 and not layer.quantize_inputs:
        wanted += ", and with `quantize_inputs: false`"
    return wanted
