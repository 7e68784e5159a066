"""A layer of a table on one GPU, and the one path from its arrays to a launch."""

import itertools
import math
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

from tuner.backends.interface import Arguments
from tuner.core.errors import TunerError
from tuner.core.model import Experts, Linear
from tuner.runtime import arrays, streams
from tuner.runtime.arrays import ALIGNMENT, Place
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.dynamo import is_at_work, is_traced, opaque_to_dynamo
from tuner.runtime.layouts import Reading
from tuner.runtime.routes import Route
from tuner.runtime.signatures.experts import ExpertsSignature
from tuner.runtime.signatures.linear import LinearSignature

# A compiled graph can hold only plain values, so it names its layers.
by_handle: weakref.WeakValueDictionary[str, "Layer"] = weakref.WeakValueDictionary()
_ABSENT = (0,) * 6  # for the operands that a layer lacks, or that a short call leaves out


class CallPath(ABC):
    """Takes the calls of `Runtime`, of switched modules and of `use_tables` to their launch.

    A call is `given` as a tuple of arrays or None, which starts with the output and then x.
    """

    table: DeviceTable
    handle: str  # sets its routes apart from those of the table's other layers
    new_output: Callable[[Any, int], Any]  # from what is given, and a number of spare rows
    name: str | None = None  # of the layer whose rows win a tie
    token_multiple = 1
    glance: Callable[[Any], tuple[Any, list[int]]] = staticmethod(arrays.glance)

    def run(self, given: Any, stream: Any = None) -> Any:
        """Returns the output, or None if the call is left to the caller.

        Arrays like those of an earlier call are not checked again, but for their addresses.
        """
        try:
            facts, addresses = self.glance(given)
        except AttributeError:
            self.readings(given)  # which says what is no array
            raise
        table, y, spare_rows = self.table, given[0], 0
        stream = None if stream is None else streams.handle_of(stream)
        with table.dispatcher.lock, table.current:
            key = self.handle, facts
            route = table.dispatcher.route(key, lambda _: self._read(given), self.name)
            if not self.takes(route, given, addresses):
                return None
            if y is None:
                spare_rows = -route.problem.n % self.token_multiple if route else 0
                if stream is None:
                    y = self.new_output(given, spare_rows)
                else:
                    make = partial(self.new_output, given, spare_rows)
                    y = streams.made_on(stream, table.device, given[1], make)
            if route:
                stream = streams.current_of(y) if stream is None else stream
                place = y.data_ptr() if hasattr(y, "data_ptr") else y.data.ptr, stream, spare_rows
                y = self.launch(route, self.arguments(route, given, addresses, place), given, y)
        return y

    def route_of(self, given: Any) -> Route | None:
        """Checks the arrays as `run` does, but for their addresses, and launches nothing."""
        dispatcher, key = self.table.dispatcher, (self.handle, self.glance(given)[0])
        with dispatcher.lock, self.table.current:
            return dispatcher.route(key, lambda _: self._read(given), self.name)

    @abstractmethod
    def readings(self, given: Any) -> list[Reading]:
        """Returns the problems that the arrays can be read as. With none, there is no route."""

    @abstractmethod
    def takes(self, route: Route | None, given: Any, addresses: list[int]) -> bool:
        """Tells whether to go on. A caller with another way to multiply may decline."""

    @abstractmethod
    def arguments(self, route: Route, given: Any, addresses: list[int], place: Place) -> Arguments:
        """Returns the launch's arguments."""

    @abstractmethod
    def launch(self, route: Route, call: Arguments, given: Any, y: Any, /) -> Any:
        """Returns y, or None if nothing ran."""

    def _read(self, given: Any) -> list[Reading]:
        self.table.check_open()  # Closing forgets every route, so no call gets past this.
        return self.readings(given)


class Layer(CallPath):
    """A linear layer or experts. One with no name stands for all the modules of its shape."""

    # The calls for which Inductor makes the output and calls `fill`, by `operator.presence`.
    filled_calls: tuple[str, ...] = ()

    def __init__(self, table: DeviceTable, name: str | None, described: Linear | Experts) -> None:
        self.table, self.name, self.described = table, name, described
        self.shape = described.problem(1)
        self.signature: LinearSignature | ExpertsSignature
        if isinstance(described, Linear):
            self.signature = LinearSignature(name or "the layer", described, table.device.index)
            self.token_multiple = described.quantization.token_multiple
        else:
            self.signature = ExpertsSignature(name or "the layer", described, table.device.index)
        p, self._pickers = self.shape, [_picker(self.signature.operands, x) for x in (False, True)]
        self.output = arrays.Output(arrays.type_named(p.out_dtype), p.outputs, p.ldc)
        self.new_output = partial(arrays.new_output, self.output)
        # Its bands then give the same bits as its rows, so it can do without any that it has lost.
        self.keeps_bits = table.is_invariant and table.dispatcher.has_band_for(p)
        self._needs_alignment = p.is_beyond_library or p.dtype.is_fp8  # of scales or of stacks
        # The handle says what the layer computes, so it is the same in the next process.
        digest = zlib.crc32(repr((described, table.overlap, table.is_invariant)).encode())
        stem = f"{type(self).__name__} {name or self.shape} {digest:08x}"
        handles = (f"{stem} #{number}" for number in itertools.count(1))
        self.handle = next(x for x in handles if by_handle.setdefault(x, self) is self)

    @cached_property
    def token_counts(self) -> frozenset[int]:
        rows = self.table.rows_by_shape.get(self.shape, ())
        return frozenset(n for counts, _ in rows for n in counts.each)

    def call(self, given: tuple[Any, ...], stream: Any) -> Any:
        """Runs a call, or puts the operator in the graph that is being traced."""
        if not is_at_work():
            return self.run(given, stream)
        if stream is None and is_traced(given[1]):
            from tuner.pytorch import operator

            return operator.call(self, given)
        return self.operate(given, stream)

    # This is what the operator does when its graph runs.
    operate: Callable[..., Any] = opaque_to_dynamo(CallPath.run)

    def readings(self, given: Any) -> list[Reading]:
        return self.signature.readings(given)

    def takes(self, route: Route | None, given: Any, addresses: list[int]) -> bool:
        if self._needs_alignment and route and math.gcd(ALIGNMENT, *addresses) != ALIGNMENT:
            self.signature.check_addresses(given, addresses)
        return True

    def arguments(self, route: Route, given: Any, addresses: list[int], place: Place) -> Arguments:
        values = [*self.signature.scalars, *place, *addresses, *_ABSENT]
        return tuple.__new__(Arguments, self._pickers[route.swapped](values))

    def launch(self, route: Route, call: Arguments, given: Any, y: Any, /) -> Any:
        self.table.launch(route, call, given[0] is None)
        return y


def _picker(operands: Sequence[str], swapped: bool) -> Callable[[Any], tuple[Any, ...]]:
    """Puts a call's values in the order of `Arguments`, in half the time of its constructor."""
    names = ["alpha", "beta", "c", "stream", "spare_rows", *operands]
    if not swapped:  # A column-major output makes x the problem's A.
        other = {"a": "b", "b": "a", "scale_a": "scale_b", "scale_b": "scale_a"}
        names = [other.get(x, x) for x in names]
    return itemgetter(*(names.index(x) if x in names else -1 for x in Arguments._fields))


def layer_of(handle: str, x: Any) -> Layer:
    """Returns the layer that a graph names, or else a twin that is open and on x's GPU.

    A graph that was loaded names the layers of another process.
    """
    gpu, layer = arrays.gpu_of(x), by_handle.get(handle)
    if layer and layer.table.is_open_on(gpu):
        return layer
    stem = handle.rpartition("#")[0]
    twins = [twin for key, twin in by_handle.items() if key.startswith(stem)]
    if not twins:
        advice = "make its `Runtime`, or switch its model, before it runs, and keep that alive"
        raise TunerError(f"a compiled graph calls `{handle}`, which this process lacks; {advice}")
    # One that does not fit says why when it is called.
    layer = next((twin for twin in twins if twin.table.is_open_on(gpu)), layer or twins[0])
    by_handle.setdefault(handle, layer)
    return layer


class BoundLayer:
    """A layer of a table, joined to its weights. `Runtime.bind` makes one."""

    def __init__(self, layer: Layer, method: Callable[..., Any], weights: dict[str, Any]) -> None:
        self.name, self.token_counts = layer.name, layer.token_counts
        self._layer, self._method, self._weights = layer, method, weights

    def __call__(self, x: Any, *routing: Any, **keywords: Any) -> Any:
        """Takes what `Runtime.linear` or `Runtime.experts` does, less the name and the weights."""
        return self._method(self.name, x, *routing, **self._weights, **keywords)

    def __deepcopy__(self, memo: dict[int, Any]) -> "BoundLayer":
        """A copy of a model has weights of its own, and shares the runtime."""
        return BoundLayer(self._layer, self._method, deepcopy(self._weights, memo))
