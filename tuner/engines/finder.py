"""Finds the table's layer for an engine's module, or says why the engine should keep it."""

import logging

from tuner import backends
from tuner.config import read_layer
from tuner.core.errors import InputError
from tuner.core.model import Experts, Linear, layers_that_serve
from tuner.core.tokens import Counts
from tuner.engines.layer import EngineLayer, TorchWorkspaces
from tuner.engines.report import Miss
from tuner.kernels.invariant.order import obstacle_to
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.tables import Tables


class LeftToEngine(Exception):
    """Says why a module is not ours. With a `miss`, tuning that at those counts would cure it."""

    def __init__(self, reason: str, miss: Miss | None = None) -> None:
        super().__init__(reason)
        self.miss = miss


class Finder:
    """The user's tables on the current GPU. With none, it opens no GPU, and finds only misses."""

    def __init__(
        self, tables: Tables | None, is_hopper: bool, is_invariant: bool, log: logging.Logger
    ) -> None:
        self.is_invariant = is_invariant
        self._is_hopper, self._log, self._workspaces = is_hopper, log, TorchWorkspaces()
        self._layers: dict[Linear | Experts, EngineLayer] = {}
        self._table: DeviceTable | None = None
        if tables:
            # What a handle for the default would hold comes out of the engine's KV cache.
            backend = backends.open_backend(lean=True)
            self._table = DeviceTable(tables, backend, "prefer", self._workspaces)
            self._table.keep()  # An engine's graphs last as long as its process.

    def find(self, keys: dict[str, object], most_tokens: int) -> EngineLayer:
        """Returns the layer that a config's keys describe, for calls of up to so many tokens.

        A plain 16-bit layer needs only some count tuned, since its misses run cuBLAS as the engine
        would. An invariant layer needs none, since its bits matter more. Any other needs them all.
        Raises `LeftToEngine` otherwise.
        """
        wanted, counts = self._described(keys), Counts(1, most_tokens)
        shape = wanted.problem(1)
        if shape.is_beyond_library and not self._is_hopper:
            raise LeftToEngine("our kernels for such a layer lead only on Hopper")
        if self.is_invariant and (reason := obstacle_to(shape)):
            raise LeftToEngine(f"`batch_invariant` {reason}")
        if not self._table:
            raise LeftToEngine("no table was given", (shape, counts))
        match = self._table.dispatcher.match()
        layers = [self._layer(self._table, x) for x in layers_that_serve(wanted)]
        if kept := next((x for x in layers if x.keeps_bits), None):
            return kept
        if shape.is_beyond_library and match and not match.complete:
            raise LeftToEngine(match.reason)
        layer = min(layers, key=lambda x: len(x.lacks(counts)))
        lacking = layer.lacks(counts)
        if len(lacking) == most_tokens:
            absent = f"no table has its shape and format with a {shape.dtype} x, at {counts} tokens"
            raise LeftToEngine(absent if match else match.reason, (shape, counts))
        if lacking and layer.takes_every_call:
            gap = f"it must be tuned over {counts} tokens, and lacks {_in_words(lacking)}"
            raise LeftToEngine(gap if match else f"{gap}; {match.reason}", (shape, counts))
        return layer

    @staticmethod
    def _described(keys: dict[str, object]) -> Linear | Experts:
        try:
            return read_layer(keys)
        except InputError as error:
            raise LeftToEngine(f"it cannot be tuned: {error}") from error

    def _layer(self, table: DeviceTable, described: Linear | Experts) -> EngineLayer:
        if described not in self._layers:
            self._layers[described] = EngineLayer(table, described, self._workspaces, self._log)
        return self._layers[described]


def _in_words(counts: list[int]) -> str:
    if counts[-1] - counts[0] == len(counts) - 1:
        return str(Counts(counts[0], counts[-1]))
    return f"{len(counts):,} counts, from {counts[0]} on"
