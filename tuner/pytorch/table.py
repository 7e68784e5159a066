"""A generated module on one GPU, and those of its layers that modules have been switched to."""

from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from tuner import backends
from tuner.backends.interface import Arguments
from tuner.core.model import Experts, Linear
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.tokens import Counts
from tuner.pytorch import launch
from tuner.pytorch.usage import RAN, UNBEATEN, Absent, Fate, ledger_of
from tuner.runtime.dispatch import Dispatcher, Explanation, Route
from tuner.runtime.layouts import Reading
from tuner.runtime.tables import Tables

# A compiled graph can hold only plain values, so it names its layers.
by_handle: dict[str, "TableLayer"] = {}


class Gain(NamedTuple):
    """Token counts at which a plan replaces the default."""

    counts: Counts
    least_us: float  # of a call that is worth launching outside a graph


@cache
def table_on(tables: Tables, device: int) -> "DeviceTable":
    """It lasts as long as the process, since a captured graph may still use its kernels."""
    return DeviceTable(tables, device)


class DeviceTable:
    def __init__(self, tables: Tables, index: int) -> None:
        self.index, self.ledger, self.overlap = index, ledger_of(tables), tables.conditions.overlap
        backend = backends.open_backend(index)
        self.device, self.dispatcher = backend.device, Dispatcher(tables, backend, "prefer")
        if tables.rows or tables.layers:
            self.dispatcher.warn_of_lost_gain("torch")
        self.gains: dict[Problem, list[Gain]] = {}  # by the problem at one token
        for row in self.dispatcher.rows:
            p, is_interval = row.problem, row.first_tokens < row.last_tokens
            if p.batch == 1 and not (is_interval and row.axis == "k"):
                gains = self.gains.setdefault(replace(p, n=1), [])
                # PyTorch has no product for quantised experts, so there our default will do.
                if row.steps or row.plan != DEFAULT or (p.experts and p.is_quantised):
                    counts = Counts(row.first_tokens if is_interval else p.n, p.n)
                    gains.append(Gain(counts, launch.least_us(row.steps, row.default_is_wrong)))

    @cached_property
    def zeros(self) -> int:
        """The address of a bias that adds nothing, for any row. A capture cannot make it."""
        biased = (row.problem for row in self.dispatcher.rows if row.problem.epilogue.has_bias)
        if not (size := max((p.bias_dtype.bytes_of(p.m) for p in biased), default=0)):
            return 0
        with self.device.current():
            address = self.device.allocate(size).address
            self.device.upload(address, bytes(size))
        return address

    def lack(self, layer: Linear | Experts) -> Absent | str:
        """Why there is nothing to gain, if so."""
        if (problem := layer.problem(1)) not in self.gains:
            match = self.dispatcher.match()
            reason = f"the table has no layer of {_in_words(layer)}" if match else match.reason
            return Absent(reason, problem)
        return "" if self.gains[problem] else UNBEATEN.reason


class TableLayer:
    """All the modules of one shape. It counts their calls."""

    def __init__(self, table: DeviceTable, described: Linear | Experts) -> None:
        self.table, self.described, self.index = table, described, table.index
        shape = described.problem(1)
        self.gains = table.gains[shape]
        self.counts = cache(lambda fate: table.ledger.counts(fate, shape))
        # For each product, how many fp32 scales its weights have, or 0 if they are not in FP8.
        self.fp8_scale_counts = [
            max(1, shape.experts) * p.a_scale_bytes // 4 if p.quantization.is_fp8 else 0
            for p in shape.products
        ]
        self.handle = f"{shape} #{len(by_handle)}"
        by_handle[self.handle] = self

    def route(self, tokens: int) -> Route:
        """The caller holds the dispatcher's lock."""
        route = self.table.dispatcher.route((self, tokens), _readings)
        assert route  # it has a reading
        return route

    def launch(self, tokens: int, call: Arguments) -> Explanation:
        """Its tuned plan, or else its default."""
        with self.table.dispatcher.lock, self.table.device.current():
            route = self.route(tokens)
            ran = self.table.dispatcher.run(route, call)
        self.counts(_fate(route, ran))[tokens] += 1
        return ran

    def count_untuned(self, tokens: int) -> None:
        """A call that is left to PyTorch, as no plan gains at its token count, which may be 0."""
        with self.table.dispatcher.lock, self.table.device.current():
            route = self.route(tokens) if tokens else None
        if not route:
            self.counts(Fate("no token count that it can have is tuned"))[0] += 1
        else:
            self.counts(UNBEATEN if route.ways else Fate(route.miss, True))[tokens] += 1


@cache
def layer_on(table: DeviceTable, described: Linear | Experts) -> TableLayer:
    return TableLayer(table, described)


def _readings(call: tuple[TableLayer, int]) -> list[Reading]:
    """A layer is quicker to hash than its description."""
    layer, tokens = call
    return [Reading(layer.described.problem(tokens), swapped=False)]


def _fate(route: Route, ran: Explanation) -> Fate:
    if not route.ways:
        return Fate(route.miss, is_miss=True)
    way = route.ways[0 if ran is route.ways[0].explanation else -1]
    if ran and way.plan is not DEFAULT:
        return RAN
    return UNBEATEN if ran and not ran.row.steps else Fate(ran.reason)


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
