"""Runs a table's plan in place of one of PyTorch's matrix products, whoever owns the operands."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from tuner.backends.interface import Arguments
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.plans.plan import DEFAULT, Steps
from tuner.core.problem import Problem
from tuner.pytorch import launch
from tuner.pytorch.launch import DTYPES
from tuner.pytorch.table import DeviceTable, table_on
from tuner.pytorch.usage import NO_GRAPH, RAN, UNBEATEN, Fate, Ledger
from tuner.runtime.aliasing import aliased_input
from tuner.runtime.arrays import Layout, address_of, glance
from tuner.runtime.dispatch import Route
from tuner.runtime.layouts import Product, readings
from tuner.runtime.tables import Tables

_TOO_LATE = Fate("its GPU was first used during a capture; run one step before capturing")
_ALIASED = Fate("its output shares memory with an input")
_MADE_IN_GRAPH = Fate("its weights lie in a graph's memory pool, which `overlap` rules out")


class AtenCall(NamedTuple):
    """out = beta · addend + alpha · a @ b."""

    a: Any
    b: Any
    out: Any = None
    addend: Any = None
    alpha: Any = 1
    beta: Any = 0


class _Form(Enum):
    """How a call becomes a row's problem."""

    PLAIN = auto()
    BIAS = auto()
    RESIDUAL = auto()
    COPIED = auto()  # the addend goes to the output first, as in PyTorch's own call
    # Inductor moves a layer's bias into the next kernel, and the sum that follows one into addmm.
    ZERO_BIAS = auto()
    ADDED = auto()


class _Recipe(NamedTuple):
    form: _Form
    product: Product
    shape: Problem  # at one token
    tokens: int


class Products:
    def __init__(self, tables: Tables, ledger: Ledger) -> None:
        self._loaded, self._ledger = tables, ledger
        self.saw_a_capture = False
        self._tables: dict[int, DeviceTable] = {}
        self._zeros: dict[int, int] = {}
        self._recipes: dict[Hashable, _Recipe | str] = {}
        self._is_pooled: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()

    def open(self, index: int) -> DeviceTable:
        if index not in self._tables:
            table = table_on(self._loaded, index)
            self._tables[index], self._zeros[index] = table, table.zeros
        return self._tables[index]

    def run(self, call: AtenCall) -> Any:
        """The output, or None with nothing done. A call that is wrong is PyTorch's to refuse."""
        if not launch.is_on_gpu(call.a):
            return None
        index = call.a.get_device()
        is_captured = launch.is_capturing(index)
        self.saw_a_capture |= is_captured
        if is_captured and index not in self._tables:  # cuBLAS cannot start in a capture
            return self._leave(_TOO_LATE, call)
        table = self.open(index)
        with table.dispatcher.lock, table.device.current():
            if isinstance(recipe := self._recipe(table, call), str):
                return self._leave(Fate(recipe), call)
            route = table.dispatcher.route(recipe.product, readings)
            assert route  # it has a reading
            fate, y = self._attempt(table, route, recipe.form, call, is_captured)
            self._ledger.counts(fate, recipe.shape)[recipe.tokens] += 1
        return y

    def _leave(self, fate: Fate, call: AtenCall) -> None:
        sizes = " @ ".join(str(list(x.shape)) for x in (call.a, call.b))
        self._ledger.counts(fate, f"{str(call.a.dtype).removeprefix('torch.')} {sizes}")[0] += 1

    def _recipe(self, table: DeviceTable, call: AtenCall) -> _Recipe | str:
        """Or else why no row could ever serve."""
        tf32 = launch.uses_tf32(call.a.dtype)
        key = glance(call[:4])[0], call.beta == 0, call.beta == 1, tf32
        if key not in self._recipes:
            try:
                self._recipes[key] = _choose(table, _products(call, tf32))
            except InputError as error:
                self._recipes[key] = str(error)
        return self._recipes[key]

    def _attempt(
        self, table: DeviceTable, route: Route, form: _Form, call: AtenCall, is_captured: bool
    ) -> tuple[Fate, Any]:
        if not is_captured and not _is_long(route):
            return NO_GRAPH, None
        if not route.ways:
            return Fate(route.miss, is_miss=True), None
        if route.ways[0].plan is DEFAULT:
            return UNBEATEN, None
        weights, x = (call.b, call.a) if route.swapped else (call.a, call.b)
        if _overlaps(route.ways[0].plan) and self._may_be_unfinished(weights):
            return _MADE_IN_GRAPH, None
        y = call.a.new_empty(_output_shape(call)) if call.out is None else call.out
        added = address_of(call.addend)
        arguments = Arguments(
            *(weights.data_ptr(), x.data_ptr(), y.data_ptr(), call.alpha),
            beta=call.beta if form in (_Form.RESIDUAL, _Form.COPIED) else 0,
            workspace=0,
            stream=torch._C._cuda_getCurrentRawStream(table.index),
            bias={_Form.BIAS: added, _Form.ZERO_BIAS: self._zeros[table.index]}.get(form, 0),
            residual=added * (form is _Form.RESIDUAL),
        )
        if call.out is not None and (aliased_input(route.problem, arguments) or _loses(form, call)):
            return _ALIASED, None
        if form is _Form.COPIED:
            y.copy_(call.addend)
        if not (ran := table.dispatcher.run_tuned(route.without_default, arguments)):
            return Fate(ran.reason), None
        return RAN, y.add_(call.addend, alpha=call.beta) if form is _Form.ADDED else y

    def _may_be_unfinished(self, weights: Any) -> bool:
        """A graph may cast, pad or gather weights just before their product, unknown to a user."""
        storage = weights.untyped_storage()
        if storage not in self._is_pooled:
            self._is_pooled[storage] = any(
                0 <= storage.data_ptr() - x["address"] < x["total_size"]
                for x in torch.cuda.memory_snapshot()
                if any(x["segment_pool_id"])
            )
        return self._is_pooled[storage]


def _is_long(route: Route) -> bool:
    bounds = (launch.least_us(x.plan, x.explanation.row.default_is_wrong) for x in route.ways)
    return route.problem.nominal_us >= min(bounds, default=launch.LONG_US)


def _overlaps(plan: object) -> bool:
    return isinstance(plan, Steps) and any(x.overlap for x in plan.launches)


def _loses(form: _Form, call: AtenCall) -> bool:
    """Whether writing the output could spoil an addend that is yet to be read."""
    if form not in (_Form.COPIED, _Form.ADDED):
        return False
    if form is _Form.COPIED and call.addend.is_set_to(call.out):
        return False
    return bool(call.addend.untyped_storage() is call.out.untyped_storage())


def _output_shape(call: AtenCall) -> tuple[int, ...]:
    return (*call.a.shape[:-1], call.b.shape[-1])


def _choose(table: DeviceTable, products: Iterator[tuple[_Form, Product]]) -> _Recipe:
    """The first that has a row. With none, the first is the one to tune."""
    routes = [(form, x, table.dispatcher.route(x, readings)) for form, x in products]
    # Only a linear layer can have a residual.
    routes = [x for x in routes if x[0] is not _Form.RESIDUAL or not x[2] or x[2].problem.is_linear]
    form, product, route = next((x for x in routes if x[2] and x[2].ways), routes[0])
    if not route:
        raise InputError("its output is empty")
    return _Recipe(form, product, replace(route.problem, n=1), route.problem.n)


def _products(call: AtenCall, tf32: bool) -> Iterator[tuple[_Form, Product]]:
    """The ways to see a call, the best first. Raises `InputError` if there is none."""
    a, b, c, addend = _layouts(call)
    plain = Product(("N", "N"), (a, b, c), False, tf32, Epilogue.NONE, None, False)
    biased = plain._replace(epilogue=Epilogue.BIAS, bias_per_column=True)
    may_have_bias = len(c.shape) == 2 and c.strides[1] == 1
    if addend is None:
        yield _Form.PLAIN, plain
        yield from [(_Form.ZERO_BIAS, biased)] * may_have_bias
        return
    is_bias = addend.strides[1] == 1 and (c.shape[0] == 1 or addend.strides[0] == 0)
    if is_bias := is_bias and may_have_bias and call.beta == 1:
        yield _Form.BIAS, biased
    is_matrix = call.addend.shape == c.shape and 0 not in call.addend.stride()
    if is_matrix and addend == c:
        yield _Form.RESIDUAL, plain._replace(accumulate=True, residual=True)
    if is_matrix or not is_bias:
        yield _Form.COPIED, plain._replace(accumulate=True)
    if is_matrix:
        yield _Form.ADDED, plain


def _layouts(call: AtenCall) -> tuple[Layout, Layout, Layout, Layout | None]:
    """Of a, b, the output and any addend, spread over the output."""
    a, b, out, addend = tensors = call[:4]
    given, shape = [x for x in tensors if x is not None], _output_shape(call)
    if a.dtype not in DTYPES:
        raise InputError("its type is not fp16, bf16, fp32 or fp64")
    if any((x.dtype, x.device) != (a.dtype, a.device) or x.is_neg() for x in given):
        raise InputError("its tensors differ in type or device, or are lazily negated")
    if out is not None and out.shape != shape:
        raise InputError("its output has another shape")
    y = torch.empty(shape, device="meta") if out is None else out
    try:
        addend = addend.expand(shape) if addend is not None and call.beta != 0 else None
    except RuntimeError:
        raise InputError("its addend has another shape") from None
    first, second, third, *last = (
        Layout(DTYPES[a.dtype], tuple(x.shape), x.stride())
        for x in (a, b, y, addend)
        if x is not None
    )
    return first, second, third, last[0] if last else None
