"""Roughly how long a sweep takes, on a Hopper card with 16 host cores and an empty kernel cache."""

from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.tokens import TokenRange
from tuner.tuning.families import families_for
from tuner.tuning.job import Job
from tuner.tuning.scopes import sweeps_of
from tuner.tuning.search.cells import stretches

# At normal effort: to search the library, to build and screen a family, and how many calls are run.
_LIBRARY_S, _FAMILY_S, _CALLS = 0.8, 0.25, 2000
_SCALE = {Effort.QUICK: 0.4, Effort.NORMAL: 1, Effort.EXHAUSTIVE: 12}
_STRETCH_S = 0.45  # to screen and confirm its cells


def rough_seconds(job: Job, architecture: int) -> float:
    def search(problem: Problem, effort: Effort) -> float:
        own = families_for(problem, architecture, job.key[1].batch_invariant)
        families = 0 if job.library_only else len(own)
        on_gpu = _CALLS * problem.nominal_us / 1e6
        return _SCALE[effort] * (_LIBRARY_S + families * _FAMILY_S + on_gpu)

    subject = job.key[0]
    seconds = sum(search(x.problem, x.effort) for x in sweeps_of(subject, job.effort))
    if isinstance(subject, TokenRange):
        seconds += _STRETCH_S * len(stretches(subject.counts, job.effort))
    return min(seconds, job.budget or seconds)
