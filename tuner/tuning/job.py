"""One sweep of a problem or of a part of a range, as a value that can go to another process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from tuner.backends.interface import Backend
from tuner.core.errors import DeviceError, TunerError
from tuner.core.problem import Problem
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import Effort, Key, RangeResult, Result
from tuner.core.tokens import TokenRange
from tuner.tuning.ahead import first_kernels, rated_alike
from tuner.tuning.duration import rough_seconds
from tuner.tuning.ranges import sweep_range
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
    whole: TokenRange | None = None  # the range that this is a part of
    then: "Job | None" = None  # what its worker will be given next

    def run(self, backend: Backend) -> "Answer":
        is_shared, faults = backend.device.is_shared(), Faults(self.faults)
        try:
            result = self._sweep(backend, faults)
        except DeviceError:
            raise
        except TunerError as error:
            raise JobError(str(error), (*faults,)) from error
        return Answer(result, is_shared, (*faults,))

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
        jobs = [self]
        # Nothing runs on the GPU for the next job, or this one would be blamed for a crash.
        if self.then and rated_alike(self.key, self.then.key, backend.compiler.architecture):
            jobs.append(self.then)
        kernels = (first_kernels(x.key, backend, x.effort, x.library_only) for x in jobs)
        backend.compiler.look_ahead(chain.from_iterable(kernels))

    @property
    def wanted(self) -> Key:
        """The config asked for this problem or range, of which the job may be a part."""
        return self.whole or self.key[0], self.key[1]

    def rough_seconds(self, architecture: int) -> float:
        seconds = rough_seconds(self.key[0], self.effort, architecture, self.library_only)
        return min(seconds, self.budget or seconds)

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
