"""Generated tables on one GPU: the state that all of their layers share."""

import weakref
from dataclasses import replace
from functools import cached_property

from tuner.backends.interface import Arguments, Backend
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.core.tokens import Counts
from tuner.runtime.aliasing import aliased_input
from tuner.runtime.dispatch import Dispatcher
from tuner.runtime.routes import Explanation, Route
from tuner.runtime.tables import Tables, TunedRow
from tuner.runtime.workspaces import StreamWorkspaces, Workspaces

# A graph may replay long after its runtime has been dropped, so only `close` frees these.
_kept: set[Dispatcher] = set()


class DeviceTable:
    def __init__(
        self, tables: Tables, backend: Backend, mode: str, workspaces: Workspaces | None = None
    ) -> None:
        workspaces = workspaces or StreamWorkspaces(backend, tables.conditions.workspace_bytes)
        self.device, self.overlap = backend.device, tables.conditions.overlap
        self.is_invariant = tables.conditions.batch_invariant
        self.dispatcher = Dispatcher(tables, backend, mode, workspaces)
        self.current = self.device.current()  # made once, and so entered only under the lock
        self.latest = Explanation(None, "nothing has run")
        self._closed = False
        self._finalizer = weakref.finalize(self, self.dispatcher.close)

    @cached_property
    def rows_by_shape(self) -> dict[Problem, list[tuple[Counts, TunedRow]]]:
        """The rows that a layer could run, with their token counts, by the problem at one token."""
        found: dict[Problem, list[tuple[Counts, TunedRow]]] = {}
        for row in self.dispatcher.rows:
            p, is_interval = row.problem, row.first_tokens < row.last_tokens
            if p.batch == 1 and not (is_interval and row.axis == "k"):
                counts = Counts(row.first_tokens if is_interval else p.n, p.n)
                found.setdefault(replace(p, n=1), []).append((counts, row))
        return found

    def is_open_on(self, gpu: int | None) -> bool:
        return not self._closed and self.device.index == gpu

    def check_open(self) -> None:
        if self._closed:
            raise InputError("this runtime is closed; make a new one")

    def launch(self, route: Route, call: Arguments, output_is_new: bool = False) -> None:
        """Runs the tuned plan, or else does what the mode says, under the dispatcher's lock."""
        if not output_is_new and (shared := aliased_input(route.problem, call)):
            raise InputError(
                f"the output is also {shared}, in whole or part; give it memory of its own"
            )
        if call.stream and self._finalizer.alive and self.device.is_capturing(call.stream):
            self.keep()
        self.latest = self.dispatcher.run(route, call)

    def keep(self) -> None:
        """Keeps the workspaces until `close`, even if this object is dropped."""
        self._finalizer.detach()
        _kept.add(self.dispatcher)

    def close(self) -> None:
        with self.dispatcher.lock:
            self._closed = True
            self._finalizer.detach()
            _kept.discard(self.dispatcher)
            self.dispatcher.close()
