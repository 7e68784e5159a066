"""Names the kernels that a sweep will want first, so that they compile while others are timed."""

from tuner.backends.interface import Backend
from tuner.backends.runner import default_kernels
from tuner.core.errors import DeviceError, TunerError
from tuner.core.plans.launch import Kernel
from tuner.core.results.result import Effort, Key
from tuner.tuning.families import families_for, ranked_kernels
from tuner.tuning.measure.ceiling import rated_type
from tuner.tuning.requests import request_for
from tuner.tuning.scopes import sweeps_of


def first_kernels(key: Key, backend: Backend, effort: Effort, library_only: bool) -> list[Kernel]:
    """In the order of their use. It may measure the card."""
    subject, conditions = key
    architecture, kernels = backend.compiler.architecture, []
    families = [] if library_only else families_for(subject, architecture)
    try:
        for _, problem, own_effort, scope in sweeps_of(subject, effort):
            kernels += default_kernels(problem, conditions.workspace_bytes)
            for family in (x for x in families if x.applies(problem, architecture)):
                request = request_for(problem, backend, conditions, own_effort, scope.ragged)
                kernels += ranked_kernels(family, request)
    except DeviceError:
        raise
    except TunerError:  # the sweep will meet it too, and report it
        pass
    return kernels


def rated_alike(one: Key, other: Key, architecture: int) -> bool:
    """Whether the same measurements of the card serve both."""
    first, second = (
        {rated_type(x.problem, architecture) for x in sweeps_of(subject, Effort.QUICK)}
        for subject, _ in (one, other)
    )
    return first == second
