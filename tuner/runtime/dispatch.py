"""Chooses and runs each call's plan, for `Runtime` and PyTorch alike.

`Context` in `templates/launcher/context.hpp` has the same rules.
"""

import threading
import warnings
from collections.abc import Callable, Collection, Hashable
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from tuner.backends.interface import Arguments, Backend
from tuner.backends.runner import Kernels, Runner, default_kernels
from tuner.core.errors import NotTunedError, PartlyRunError, PlanError, TunerError
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import DEFAULT, Lt, Plan, Steps, kernels_of
from tuner.core.problem import Problem
from tuner.core.target import Target
from tuner.runtime.invariance import unmet_request
from tuner.runtime.layouts import Reading
from tuner.runtime.routes import Explanation, Match, Route, Way
from tuner.runtime.rows import RowIndex, bands_for, rows_for
from tuner.runtime.tables import Tables, TunedRow
from tuner.runtime.workspaces import Workspaces

MODES = ("prefer", "require", "insist", "off")
# A server sees shapes without end, and each holds descriptors.
MAX_ROUTES = 16384
_NEIGHBOUR, _BAND = "a neighbouring count's plan", "the default's band"

What = TypeVar("What", bound=Hashable)


class Dispatcher:
    """A generated module on one GPU. A caller holds `lock` from `route` until it has launched."""

    def __init__(self, tables: Tables, backend: Backend, mode: str, workspaces: Workspaces) -> None:
        self.lock = threading.Lock()
        self._tables, self._workspaces = tables, workspaces
        self._backend, self._mode, self._strict = backend, mode, mode in ("require", "insist")
        self._troubles: dict[int, str] = {}  # why winners cannot run, by their generated row's id
        self._asked = False
        self._routes: dict[Hashable, Route | None] = {}
        self._runners: dict[tuple[Problem, int], Runner] = {}
        self._kernels = Kernels(backend)
        self._is_invariant = tables.conditions.batch_invariant
        self._aside = unmet_request(self._is_invariant)
        self._fit = (
            Match(None, self._aside) if self._aside else _match(tables.sources, backend.target)
        )
        own, neighbours = (
            rows_for(x, backend.target) if mode != "off" and not self._aside else []
            for x in (tables.rows, tables.neighbours)
        )
        # Under `insist` only a row's own winner may run.
        bands = bands_for(tables, backend.compiler.architecture) if mode != "insist" else []
        backend.compiler.start(y for x in (*own, *bands) for y in kernels_of(x.steps))
        self.rows = self._load_rows(own)
        self._index = RowIndex(self.rows)
        self._neighbours, self._bands = (RowIndex(self._load_rows(x)) for x in (neighbours, bands))
        self._no_default = self._load_defaults() or self._lack_in(bands)

    def match(self) -> Match:
        lack, joint = self._no_default, "but" if self._fit else "and"
        if self._fit:
            with self.lock, self._backend.device.current():
                lack = "the mode is off" if self._mode == "off" else lack or self._shortfall()
        if lack:
            return Match(self._fit.table, f"{self._fit.reason}; {joint} {lack}")
        return replace(self._fit, complete=bool(self._fit))

    def warn_of_lost_gain(self, library: str) -> None:
        """A strict mode raises at each miss, so it needs no warning that no table fits."""
        if self._mode == "off" or (match := self.match()).complete:
            return
        if match or self._aside:
            warnings.warn(match.reason, stacklevel=3)
        elif not self._strict:
            flag = "--rocblas" if self._backend.target.is_amd else "--cublas"
            advice = f"To tune what this process loaded: gemm-tuner tune {flag} {library}"
            warnings.warn(f"no library plan is tuned: {match.reason}. {advice}", stacklevel=3)

    def close(self) -> None:
        """Python may call this on any thread, while any graph is being captured.

        So kernels are let go and not unloaded, which would have to wait for the whole device.
        """
        self._forget_routes()
        self._kernels.release()
        with self._backend.device.current():
            self._workspaces.close()

    def has_band_for(self, p: Problem) -> bool:
        return any(id(row.source) not in self._troubles for row in self._bands.covering(p))

    def route(
        self, what: What, readings: Callable[[What], list[Reading]], layer: str | None = None
    ) -> Route | None:
        """Returns None for an empty output. `what` stands for the call, and is read only once."""
        key = what, layer
        if route := self._routes.get(key):
            return route
        if key not in self._routes:
            if len(self._routes) >= MAX_ROUTES:
                self._forget_routes()
            found = readings(what)
            self._routes[key] = self._new_route(found, layer) if found else None
        return self._routes[key]

    def run(self, route: Route, call: Arguments) -> Explanation:
        """A launch that fails gives way to the next best, unless it may have changed the output."""
        reason = route.miss
        if route.ways:
            if (explanation := self.run_tuned(route, call)).row is not None:
                return explanation
            reason = explanation.reason
        if self._strict:
            raise NotTunedError(f"{route.problem} has no tuned plan: {reason}")
        if route.fallbacks:
            if isinstance(ran := self._run_first(route.fallbacks, route, call), Explanation):
                return ran
            reason = f"{reason}, and {ran}"
        if self._is_invariant:
            raise NotTunedError(f"{route.problem} has no plan that keeps its bits: {reason}")
        size = route.runner.workspace_used(DEFAULT)
        call = call.with_workspace(self._workspaces.address(call.stream, size))
        return self._run_default(route, call, reason)

    def run_tuned(self, route: Route, call: Arguments) -> Explanation:
        """Runs the first way that will. If none does, the explanation is false and says why."""
        ran = self._run_first(route.ways, route, call)
        return ran if isinstance(ran, Explanation) else Explanation(None, ran)

    def _run_first(self, ways: tuple[Way, ...], route: Route, call: Arguments) -> Explanation | str:
        """Returns what ran, or else why none would."""
        reason, alignment, passed_over = route.miss, call.alignment, False
        if call.spare_rows > route.headroom:
            call = call._replace(spare_rows=route.headroom)
        for way in ways:
            if alignment < way.alignment:
                reason, passed_over = "a pointer is misaligned", True
                continue
            try:
                if size := way.workspace_bytes:
                    call = call.with_workspace(self._workspaces.address(call.stream, size))
                way.runner.launch(way.plan, call)
            except PartlyRunError:
                raise
            except PlanError as error:
                ours = kernels_of(way.plan)
                who = "a launch failed" if ours else "the library refuses the stored plan"
                reason, passed_over = f"{who}: {error}", True
                self._troubles.setdefault(id(way.explanation.row), reason)
                if self._strict:
                    break
            else:
                if passed_over and way.explanation:
                    if self._has_bands(route.problem) and isinstance(way.plan, Steps):
                        return _instead(way.explanation.row, reason, _BAND)
                    return _second_best(way.explanation.row, route.problem, reason)
                return way.explanation
        return reason

    def _run_default(self, route: Route, call: Arguments, reason: str) -> Explanation:
        if not route.is_suspect:
            try:
                route.runner.launch(DEFAULT, call)
            except PlanError as error:
                limit = route.runner.library.limits()
                raise TunerError(
                    f"the default cannot run {route.problem}: {limit or error}"
                ) from error
            return _ran(reason, "the default")
        trouble = "the default was found wrong for these weights"
        if not (plan := route.runner.library.unsplit(call.alignment)):
            raise TunerError(
                f"{route.problem}: {reason}; {trouble}, and no plan is known to be safe"
            )
        route.runner.launch(_interned(plan), call)
        return Explanation(None, f"{reason}; {trouble}, so K was not split")

    def _load(self, kernels: Collection[Kernel]) -> dict[Kernel, str]:
        """Returns why any is broken. Compiling in a call might fall inside a capture."""
        broken = {}
        self._backend.compiler.start(kernels)
        with self._backend.device.current():
            for kernel in kernels:
                try:
                    self._kernels.load(kernel)
                except PlanError as error:
                    broken[kernel] = str(error)
        return broken

    def _load_rows(self, rows: list[TunedRow]) -> list[TunedRow]:
        """Returns those that still have a way to run."""
        broken = self._load(dict.fromkeys(x for row in rows for x in kernels_of(row.steps)))
        for row in rows:
            for kernel in broken.keys() & kernels_of(row.steps):
                self._troubles[id(row.source)] = broken[kernel]
        return [row for row in rows if row.plan or id(row.source) not in self._troubles]

    def _lack_in(self, bands: list[TunedRow]) -> str:
        troubles = (self._troubles[id(x.source)] for x in bands if id(x.source) in self._troubles)
        fate = "refused" if self._is_invariant else "slower"
        return next((f"a count that is not tuned is {fate}: {x}" for x in troubles), "")

    def _load_defaults(self) -> str:
        """Returns why one cannot run, if so. Even an untuned call needs its layer's kernels."""
        users = {
            kernel: p
            for p, sizes in self._tables.defaults.items()
            for n, size in sizes.items()
            for kernel in default_kernels(replace(p, n=n), size)
        }
        for kernel, error in self._load(users).items():
            kind = "a quantised" if users[kernel].is_quantised else "a gated"
            return f"{'an experts' if users[kernel].experts else kind} layer cannot run: {error}"
        return ""

    def _shortfall(self) -> str:
        """Asks the library about each row's plan, which a call would do only on reaching it."""
        for row in self.rows if not self._asked else ():
            if id(row.source) not in self._troubles:
                plan = row.steps or row.plan or DEFAULT
                try:
                    size = self._workspace_for(row.problem, row, plan)
                    with closing(self._new_runner(row.problem, size)) as runner:
                        runner.prepare(plan)
                except TunerError as error:
                    self._troubles[id(row.source)] = str(error)
        self._asked = True
        if not (lost := [row for row in self.rows if id(row.source) in self._troubles]):
            return ""
        first = f"{self._troubles[id(lost[0].source)]} ({lost[0].layer})"
        return f"{len(lost)} of {len(self.rows)} rows cannot run their winner: {first}"

    def _forget_routes(self) -> None:
        self._routes.clear()
        while self._runners:
            self._runners.popitem()[1].close()

    def _new_route(self, readings: list[Reading], layer: str | None) -> Route:
        for problem, swapped in readings:
            if found := self._index.find(problem, layer):
                # A column-major output makes a layer's x the problem's A.
                route = self._tuned_route(*found, swapped, x_is_a=bool(layer) and not swapped)
                break
        else:
            problem, swapped = readings[0]
            miss = self._miss(problem)
            ways = self._first_way(self._neighbours, problem, _ran(miss, _NEIGHBOUR))
            ways += self._first_way(self._bands, problem, _ran(miss, _BAND))
            route = Route(problem, swapped, self._runner(problem), (), miss, fallbacks=(*ways,))
        suspects = (x.endangers(route.problem, self._backend.target) for x in self._tables.suspects)
        return replace(route, is_suspect=any(suspects))

    def _workspace_for(self, problem: Problem, row: TunedRow, plan: Plan) -> int:
        """A row runs as it was tuned, but a default that is all ours is the table's."""
        if problem.is_beyond_library and not isinstance(plan, Steps):
            return self._tables.default_for(problem)[1]
        return row.workspace_bytes

    def _runner(self, problem: Problem, workspace_bytes: int | None = None) -> Runner:
        if workspace_bytes is None:
            _, workspace_bytes = self._tables.default_for(problem)
        if (key := (problem, workspace_bytes)) not in self._runners:
            self._runners[key] = self._new_runner(*key)
        return self._runners[key]

    def _new_runner(self, problem: Problem, workspace_bytes: int) -> Runner:
        default_of, _ = self._tables.default_for(problem)
        return Runner(self._backend, problem, workspace_bytes, self._kernels, default_of)

    def _tuned_route(self, row: TunedRow, problem: Problem, swapped: bool, x_is_a: bool) -> Route:
        ways: list[Way] = []
        plans = [plan for plan in (row.steps, row.plan) if plan]
        if self._is_invariant:  # Only a library plan that is pinned was seen to keep the bits.
            plans = [x for x in plans if isinstance(x, Steps | Lt)]
        trouble = "" if plans else "its winner was withdrawn"
        for plan in plans[:1] if self._mode == "insist" else plans:
            runner = self._runner(problem, self._workspace_for(problem, row, plan))
            try:
                if x_is_a and isinstance(plan, Steps) and any(x.overlap for x in plan.launches):
                    raise PlanError("under overlap, its kernel would take x for the weights")
                told = _second_best(row.source, problem, trouble) if trouble else _best(row)
                ways.append(_way(row, plan, runner, told))
            except PlanError as error:
                trouble = str(error)
            if plan is row.steps and not self._is_invariant:
                ways += self._band_instead(row, problem, trouble)
        if self._is_invariant:  # There the band follows all that the row has.
            ways += self._band_instead(row, problem, trouble)
        # One token matches a row of any stride, at which spare rows might lie outside the output.
        headroom = max(0, row.last_tokens - problem.n) if problem.n > 1 else 0
        return Route(problem, swapped, self._runner(problem), tuple(ways), trouble, headroom)

    def _band_instead(self, row: TunedRow, p: Problem, trouble: str) -> list[Way]:
        return self._first_way(self._bands, p, _instead(row.source, trouble, _BAND))

    def _first_way(self, index: RowIndex, p: Problem, told: Explanation) -> list[Way]:
        """Returns that of the first neighbour, or band, that can run the problem, if one can."""
        for row in index.covering(p) if self._has_bands(p) else ():
            if row.steps and id(row.source) not in self._troubles:
                with suppress(PlanError):
                    return [_way(row, row.steps, self._runner(p, row.workspace_bytes), told)]
        return []

    def _has_bands(self, p: Problem) -> bool:
        return p.is_beyond_library or self._is_invariant

    def _miss(self, p: Problem) -> str:
        if self._mode == "off":
            return "the mode is off"
        if not self._fit:
            return self._fit.reason
        if any(self._index.sized_like(p)):
            return "this shape is tuned with other types, transposes, strides, beta or epilogue"
        return "no row has this problem"


def _way(row: TunedRow, plan: Plan, runner: Runner, told: Explanation) -> Way:
    """Raises `PlanError` if the plan cannot run."""
    runner.prepare(plan)
    if not row.plan:  # It was tuned with another version of the library.
        runner.require_suggestions(plan)
    return Way(plan, runner, runner.alignment(plan), runner.workspace_used(plan), told)


def _best(row: TunedRow) -> Explanation:
    what = "the default ran, as nothing beat it" if row.plan == DEFAULT else "the tuned plan ran"
    if row.steps:
        what = "the generated kernel ran" if row.steps.is_one_kernel else "the generated steps ran"
    return Explanation(row.source, f"{row.layer}: {what}")


@lru_cache(64)
def _ran(reason: str, what: str) -> Explanation:
    return Explanation(None, f"{reason}; {what} ran")


@lru_cache(64)
def _interned(plan: Plan) -> Plan:
    """Returns one object for equal plans, since a runner knows a plan that is ready by its id."""
    return plan


def _second_best(row: Any, problem: Problem, trouble: str) -> Explanation:
    what = "the default" if problem.is_beyond_library else "the best library plan"
    return _instead(row, trouble, what)


def _instead(row: Any, trouble: str, what: str) -> Explanation:
    return Explanation(row, f"{row.layer}: {what} ran, since {trouble}")


def _match(tables: dict[Target, Any], here: Target) -> Match:
    if here in tables:
        return Match(tables[here], f"tuned for {here}")
    others = f"; tuned for {' and '.join(map(str, tables))}" if tables else ""
    return Match(None, f"no table for {here}{others}")
