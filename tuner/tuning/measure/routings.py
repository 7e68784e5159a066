"""Each kind of routing on the device, with enough rows for launches to take turns."""

from array import array
from collections.abc import Callable
from itertools import chain

from tuner.backends.interface import Backend, Span, Values
from tuner.core.dtypes import DType
from tuner.core.problem import Problem
from tuner.core.routing import Routing, rows_of

LEAST_ROWS = 1024
# Keeps a token's sum within fp16, even if it chose one expert over and over.
HEAVIEST = 0.25


def routing_bytes(problem: Problem) -> int:
    """Returns the size of one kind's ids. The weights take as many bytes."""
    return DType.INT32.bytes_of(_rows(problem) * problem.top_k)


def _rows(problem: Problem) -> int:
    return max(problem.n, LEAST_ROWS)


class Routings:
    def __init__(self, backend: Backend, problem: Problem, allocate: Callable[[int], Span]) -> None:
        self._backend, self._problem = backend, problem
        self._ids = {routing: allocate(routing_bytes(problem)) for routing in Routing}
        self.weights = allocate(routing_bytes(problem))
        for routing, span in self._ids.items():
            backend.device.upload(span.address, self._host(routing, _rows(problem)).tobytes())

    def load(self, values: Values) -> None:
        self._backend.probes.fill_scales(self.weights, DType.FP32, values, HEAVIEST)

    def ids(self, routing: Routing, tokens: int, launch: int) -> int:
        first = launch % (_rows(self._problem) // tokens) * tokens
        return self._ids[routing].address + DType.INT32.bytes_of(first * self._problem.top_k)

    def first_ids(self, routing: Routing, tokens: int) -> list[int]:
        """Returns the ids of launch 0."""
        return self._host(routing, tokens).tolist()

    def _host(self, routing: Routing, tokens: int) -> "array[int]":
        p = self._problem
        return array("i", chain(*rows_of(routing, p.router, _rows(p))[:tokens]))
