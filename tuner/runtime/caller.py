"""A runtime's state, and the one way from arrays to a launch, for eager and compiled calls."""

import itertools
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from tuner.backends.interface import Arguments, Backend
from tuner.core.errors import InputError
from tuner.core.model import Experts, Linear
from tuner.runtime import arrays, streams
from tuner.runtime.aliasing import aliased_input
from tuner.runtime.dispatch import Dispatcher, Explanation, Route, What
from tuner.runtime.dynamo import opaque_to_dynamo
from tuner.runtime.experts import ExpertsLayer
from tuner.runtime.layouts import Reading
from tuner.runtime.linear import LinearLayer
from tuner.runtime.tables import Tables

# A compiled graph can hold only plain values, so it names its runtime.
by_handle: weakref.WeakValueDictionary[str, "Caller"] = weakref.WeakValueDictionary()
_numbers = itertools.count()
# A graph may replay long after its runtime has been dropped, so only `close` frees these.
_captured: set[Dispatcher] = set()


class Caller:
    def __init__(self, tables: Tables, backend: Backend, mode: str) -> None:
        self.device, index = backend.device, backend.device.index
        named = tables.named.items()
        self.linears = {x: LinearLayer(x, y, index) for x, y in named if isinstance(y, Linear)}
        self.experts = {x: ExpertsLayer(x, y, index) for x, y in named if isinstance(y, Experts)}
        self.dispatcher = Dispatcher(tables, backend, mode)
        self.latest = Explanation(None, "nothing has run")
        self.handle = f"runtime #{next(_numbers)}"
        by_handle[self.handle] = self
        self._closed = False
        self._finalizer = weakref.finalize(self, self.dispatcher.close)

    @opaque_to_dynamo
    def run(self, layer: LinearLayer | ExpertsLayer, given: Any, stream: Any) -> Any:
        """Arrays like those of an earlier call are not checked again, but for their addresses."""
        try:
            facts, addresses = arrays.glance(given)
        except AttributeError:
            layer.readings(given)  # which says what is no array
            raise
        y, spare_rows = given.out, 0
        handle = None if stream is None else streams.handle_of(stream)
        with self.dispatcher.lock, self.device.current():
            route = self.route(facts, lambda _: layer.readings(given), layer.name)
            if is_new := y is None:
                spare_rows = -route.problem.n % layer.token_multiple if route else 0
                if handle is None:
                    y = arrays.new_output(given.x, layer.output, spare_rows)
                else:
                    make = partial(arrays.new_output, given.x, layer.output, spare_rows)
                    y = streams.made_on(handle, self.device, given.x, make)
            if route:
                handle = streams.current_of(y) if handle is None else handle
                place = arrays.address_of(y), handle, spare_rows
                self.launch(route, layer.arguments(route, given, addresses, place), is_new)
        return y

    def route(
        self, what: What, readings: Callable[[What], list[Reading]], layer: str | None
    ) -> Route | None:
        """The dispatcher's lock is held and the device current, from here until `launch`."""
        if self._closed:
            raise InputError("this runtime is closed; make a new one")
        return self.dispatcher.route(what, readings, layer)

    def launch(self, route: Route, call: Arguments, output_is_new: bool = False) -> None:
        if not output_is_new and (shared := aliased_input(route.problem, call)):
            raise InputError(
                f"the output is also {shared}, in whole or part; give it memory of its own"
            )
        if call.stream and self._finalizer.alive and self.device.is_capturing(call.stream):
            self._finalizer.detach()
            _captured.add(self.dispatcher)
        self.latest = self.dispatcher.run(route, call)

    def close(self) -> None:
        with self.dispatcher.lock:
            self._closed = True
            self._finalizer.detach()
            _captured.discard(self.dispatcher)
            self.dispatcher.close()
