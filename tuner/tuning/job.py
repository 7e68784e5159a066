"""One sweep of a problem or of a part of a range, as a value that can go to another process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tuner.backends.interface import Backend
from tuner.core.dtypes import DType
from tuner.core.errors import DeviceError, TunerError
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import kernels_of
from tuner.core.problem import Problem
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import Effort, Key, RangeResult, Result
from tuner.core.tokens import TokenRange, as_range
from tuner.kernels.bands import band_plan, was_wrong
from tuner.kernels.defaults import default_plan
from tuner.kernels.prologues.byte_inputs import rated_type
from tuner.tuning.families import families_for, ranked_kernels
from tuner.tuning.peers import with_peers
from tuner.tuning.ranges import sweep_range
from tuner.tuning.reach import wants_reach, with_reach
from tuner.tuning.requests import request_for
from tuner.tuning.scopes import sweeps_of
from tuner.tuning.sweep import sweep


@dataclass(frozen=True)
class Job:
    key: Key
    label: str
    effort: Effort
    budget: float | None = None
    stored: Result | RangeResult | None = None
    faults: tuple[Fault, ...] = ()  # of plans that must not win
    similar: tuple[Result, ...] = ()  # a single problem's search starts from their winners
    library_only: bool = False
    searches: bool = True  # or else it only tries the stored winner on fewer tokens
    made_for: Key | None = None  # as the config has it, with its whole range and workspace
    then: "Job | None" = None  # what its worker will be given next

    def run(self, backend: Backend) -> "Answer":
        is_shared, faults = backend.device.is_shared(), Faults(self.faults)
        if self._goes_without_bands(backend.compiler.architecture):
            backend = replace(backend, has_bands=False)
        try:
            result = self._sweep(backend, faults) if self.searches else self.stored
            assert result
            if isinstance(result, Result) and wants_reach(result, self.budget, self.library_only):
                result = with_reach(result, backend, faults)
            if self.searches and not self.budget:
                result = with_peers(result, backend, faults)
        except DeviceError:
            raise
        except TunerError as error:
            raise JobError(str(error), (*faults,)) from error
        return Answer(result, is_shared, (*faults,))

    def _goes_without_bands(self, architecture: int) -> bool:
        """The default that is raced must be the one that the table will have."""
        if self.key[1].batch_invariant or not as_range(self.key[0]).problem.is_beyond_library:
            return False
        return self.library_only or was_wrong(self.faults, self.wanted[1], architecture)

    def _sweep(self, backend: Backend, faults: Faults) -> Result | RangeResult:
        if not self.budget:  # of which it would take a share
            self._look_ahead(backend)
        subject, conditions = self.key
        sweeps: dict[type, Callable[..., Result | RangeResult]]
        sweeps = {Problem: partial(sweep, similar=self.similar), TokenRange: sweep_range}
        return sweeps[type(subject)](
            subject,
            backend,
            conditions,
            effort=self.effort,
            budget=self.budget,
            stored=self.stored,
            faults=faults,
            library_only=self.library_only,
        )

    def _look_ahead(self, backend: Backend) -> None:
        """Names the kernels that are wanted first, so that they compile while others are timed."""
        jobs, architecture = [self], backend.compiler.architecture
        # The card is not measured for the next job, or this one would be blamed for a crash.
        if self.then and self.then._rated_types(architecture) == self._rated_types(architecture):
            jobs.append(self.then)
        backend.compiler.look_ahead(x for job in jobs for x in job._first_kernels(backend))

    def _rated_types(self, architecture: int) -> set[DType]:
        return {rated_type(x.problem, architecture) for x in sweeps_of(self.key[0], Effort.QUICK)}

    def _first_kernels(self, backend: Backend) -> Iterator[Kernel]:
        """Yields them in the order of their use. It may measure the card."""
        (subject, conditions), architecture = self.key, backend.compiler.architecture
        is_invariant = conditions.batch_invariant
        families = [] if self.library_only else families_for(subject, architecture, is_invariant)
        size, has_bands = conditions.workspace_bytes, not self._goes_without_bands(architecture)
        try:
            for _, problem, effort, scope in sweeps_of(subject, self.effort):
                band = band_plan(problem, size, architecture, is_invariant) if has_bands else None
                yield from kernels_of(band or default_plan(problem, size))
                for family in (x for x in families if x.applies(problem, architecture)):
                    request = request_for(problem, backend, conditions, effort, scope.ragged)
                    yield from ranked_kernels(family, request)
        except DeviceError:
            raise
        except TunerError:  # the sweep will meet it too, and report it
            pass

    @property
    def wanted(self) -> Key:
        """Returns the config's problem or range, of which the job may be a part."""
        return self.made_for or self.key

    @property
    def weight(self) -> float:
        """Roughly orders jobs by how long they take. The parts of a range keep their order."""
        subject = self.wanted[0]
        if isinstance(subject, TokenRange):
            return 1e6 * subject.problem.nominal_us
        return subject.nominal_us


class Answer(NamedTuple):
    result: Result | RangeResult
    shared: bool  # another process was on the GPU
    faults: tuple[Fault, ...] = ()


class JobError(TunerError):
    """A job has no result, though it may have found plans to be wrong."""

    def __init__(self, message: str, faults: tuple[Fault, ...] = ()) -> None:
        super().__init__(message)
        self.faults = faults
