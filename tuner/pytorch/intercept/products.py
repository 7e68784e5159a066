"""Runs a table's plan in place of one of PyTorch's matrix products, whoever owns the operands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from tuner.backends.interface import Arguments
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.plans.plan import Steps
from tuner.pytorch import launch
from tuner.pytorch.launch import DTYPES
from tuner.pytorch.table import lack_of_gain, table_on
from tuner.pytorch.usage import NO_GRAPH, RAN, Fate, Ledger
from tuner.runtime.aliasing import aliased_input
from tuner.runtime.arrays import Layout, Place, glance
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.layer import CallPath
from tuner.runtime.layouts import Product, Reading, readings
from tuner.runtime.routes import Route
from tuner.runtime.tables import Tables

_TOO_LATE = "its GPU was first used during a capture; run one step before capturing"
_ALIASED = Fate("its output shares memory with an input")
_MADE_IN_GRAPH = Fate("its weights lie in a graph's memory pool, which `overlap` rules out")


class AtenCall(NamedTuple):
    """A call that sets out = beta · addend + alpha · a @ b."""

    out: Any
    a: Any
    b: Any
    addend: Any = None
    alpha: Any = 1
    beta: Any = 0


class Products:
    """The products of one `use_tables`, on every GPU."""

    def __init__(self, tables: Tables, ledger: Ledger) -> None:
        self._tables, self._ledger = tables, ledger
        self.saw_a_capture = False
        self._paths: dict[int, _ProductPath] = {}

    def open(self, index: int) -> None:
        self._paths[index] = _ProductPath(table_on(self._tables, index), index, self._ledger)

    def run(self, call: AtenCall) -> Any:
        """Returns the output, or None with nothing done. PyTorch refuses a call that is wrong."""
        if not launch.is_on_gpu(call.a):
            return None
        index = call.a.get_device()
        is_captured = launch.is_capturing(index)
        self.saw_a_capture |= is_captured
        if index not in self._paths:
            if is_captured:  # cuBLAS cannot start in a capture
                return self._leave(_TOO_LATE, call)
            self.open(index)
        try:
            return self._paths[index].run(call)
        except InputError as error:
            return self._leave(str(error), call)

    def _leave(self, reason: str, call: AtenCall) -> None:
        shape = f"{str(call.a.dtype).removeprefix('torch.')} {[*call.a.shape]} @ {[*call.b.shape]}"
        self._ledger.counts(Fate(reason), shape)[0] += 1


class _ProductPath(CallPath):
    """Finds each call's layer by its shape. A call that no row could serve raises `InputError`."""

    handle = "products"

    def __init__(self, table: DeviceTable, index: int, ledger: Ledger) -> None:
        self.table, self._index, self._zeros = table, index, _zeros_on(table)
        self._counts = cache(lambda fate, p: ledger.counts(fate, replace(p, n=1)))
        self._refusals: dict[Any, str] = {}
        self._is_pooled: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()

    def glance(self, call: AtenCall) -> tuple[Any, list[int]]:
        tensors, addresses = glance(call[:4])
        facts = tensors, call.beta == 0, call.beta == 1, launch.uses_tf32(call.a.dtype)
        if self._refusals and facts in self._refusals:
            raise InputError(self._refusals[facts])
        return facts, addresses

    def readings(self, call: AtenCall) -> list[Reading]:
        """The first reading that has a row runs. With none, the first is the one to tune."""
        try:
            if not (found := [x for product in _products(call) for x in readings(product)]):
                raise InputError("its output is empty")
        except InputError as error:
            self._refusals[self.glance(call)[0]] = str(error)
            raise
        # Only a linear layer can have a residual.
        return [x for x in found if x.problem.is_linear or not x.problem.residual]

    def takes(self, route: Route | None, call: AtenCall, addresses: list[int]) -> bool:
        assert route  # It has a reading.
        is_worthwhile = launch.is_capturing(self._index) or _is_long(route)
        if not (fate := lack_of_gain(route) if is_worthwhile else NO_GRAPH):
            weights = call.b if route.swapped else call.a
            if not (_overlaps(route.ways[0].plan) and self._may_be_unfinished(weights)):
                return True
        self._counts(fate or _MADE_IN_GRAPH, route.problem)[route.problem.n] += 1
        return False

    def new_output(self, call: AtenCall, spare_rows: int) -> Any:
        return call.a.new_empty(*_output_shape(call))

    def arguments(self, route: Route, call: Any, addresses: list[int], place: Place) -> Arguments:
        p, (_, a, b, addend), (c, stream, _) = route.problem, addresses, place
        a, b = (b, a) if route.swapped else (a, b)
        bias = (addend if call.beta else self._zeros) if p.epilogue.has_bias else 0
        beta, residual = call.beta if p.accumulate else 0, addend if p.residual else 0
        return Arguments(a, b, c, call.alpha, beta, 0, stream, bias, residual)

    def launch(self, route: Route, arguments: Arguments, call: AtenCall, y: Any) -> Any:
        p, fate = route.problem, _ALIASED
        # Where the row has no place for the addend, it goes to the output before or after.
        is_copied = p.accumulate and not p.residual
        is_added = call.beta != 0 and not (p.accumulate or p.epilogue.has_bias)
        if call.out is None or not (
            aliased_input(p, arguments) or _spoils_addend(call, is_copied, is_added)
        ):
            if is_copied:
                y.copy_(call.addend)
            ran = self.table.dispatcher.run_tuned(route.without_default, arguments)
            fate = Fate(ran.reason) if ran.row is None else RAN
        self._counts(fate, p)[p.n] += 1
        if fate is not RAN:
            return None
        return y.add_(call.addend, alpha=call.beta) if is_added else y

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


@cache
def _zeros_on(table: DeviceTable) -> int:
    """Returns the address of a bias that adds nothing, for any row. A capture cannot make it."""
    biased = (row.problem for row in table.dispatcher.rows if row.problem.epilogue.has_bias)
    if not (size := max((p.bias_dtype.bytes_of(p.m) for p in biased), default=0)):
        return 0
    with table.device.current():
        address = table.device.allocate(size).address
        table.device.upload(address, bytes(size))
    return address


def _is_long(route: Route) -> bool:
    bounds = (launch.least_us(x.plan, x.explanation.row.default_is_wrong) for x in route.ways)
    return route.problem.nominal_us >= min(bounds, default=launch.LONG_US)


def _overlaps(plan: object) -> bool:
    return isinstance(plan, Steps) and any(x.overlap for x in plan.launches)


def _spoils_addend(call: AtenCall, is_copied: bool, is_added: bool) -> bool:
    """Tells whether writing the output could spoil an addend that is yet to be read."""
    if not (is_added or (is_copied and not call.addend.is_set_to(call.out))):
        return False
    return bool(call.addend.untyped_storage() is call.out.untyped_storage())


def _output_shape(call: AtenCall) -> tuple[int, ...]:
    return (*call.a.shape[:-1], call.b.shape[-1])


def _products(call: AtenCall) -> Iterator[Product]:
    """Yields the ways to see a call, the best first. Raises `InputError` if there is none.

    Inductor moves a layer's bias into the next kernel, and the sum that follows one into addmm.
    """
    a, b, c, addend = _layouts(call)
    tf32 = launch.uses_tf32(call.a.dtype)
    plain = Product(("N", "N"), (a, b, c), False, tf32, Epilogue.NONE, None, False)
    biased = plain._replace(epilogue=Epilogue.BIAS, bias_per_column=True)
    may_have_bias = len(c.shape) == 2 and c.strides[1] == 1
    if addend is None:
        yield plain
        if may_have_bias:
            yield biased  # which is given zeros
        return
    is_bias = addend.strides[1] == 1 and (c.shape[0] == 1 or addend.strides[0] == 0)
    if is_bias := is_bias and may_have_bias and call.beta == 1:
        yield biased
    is_matrix = call.addend.shape == c.shape and 0 not in call.addend.stride()
    if is_matrix and addend == c:
        yield plain._replace(accumulate=True, residual=True)
    if is_matrix or not is_bias:
        yield plain._replace(accumulate=True)  # after a copy to the output, as PyTorch does
    if is_matrix:
        yield plain  # and then a sum


def _layouts(call: AtenCall) -> tuple[Layout, Layout, Layout, Layout | None]:
    """Returns the layouts of a, b, the output and any addend, spread over the output."""
    out, a, b, addend = tensors = call[:4]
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
