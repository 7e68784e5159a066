"""Names the kernels that a sweep will want first, so that they compile while others are timed."""

from contextlib import suppress

from tuner.backends.interface import Backend
from tuner.backends.runner import default_kernels
from tuner.core.errors import TunerError
from tuner.core.launch import Kernel
from tuner.core.result import Effort, Key
from tuner.tuning.challengers import brief_for, families_for, ranked_kernels
from tuner.tuning.ranges.anchors import searches_of


def first_kernels(key: Key, backend: Backend, effort: Effort, library_only: bool) -> list[Kernel]:
    """In the order of their use."""
    subject, conditions = key
    architecture, kernels = backend.compiler.architecture, []
    families = [] if library_only else families_for(subject, architecture)
    with suppress(TunerError):  # the sweep will meet it too, and report it
        for search in searches_of(subject, effort):
            problem = search.problem
            kernels += default_kernels(problem, conditions.workspace_bytes)
            for family in (x for x in families if x.applies(problem, architecture)):
                brief = brief_for(problem, backend, conditions, search.effort, search.ragged)
                kernels += ranked_kernels(family, brief)
    return kernels
