"""Tells a family what to make plans for, on the card in use."""

from tuner.backends.interface import Backend
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.kernels.family import KernelRequest
from tuner.tuning.measure.ceiling import measure_card


def request_for(
    problem: Problem, backend: Backend, conditions: Conditions, effort: Effort, ragged: bool
) -> KernelRequest:
    return KernelRequest(
        problem=problem,
        card=measure_card(backend, problem),
        architecture=backend.compiler.architecture,
        conditions=conditions,
        effort=effort,
        ragged=ragged,
    )
