"""Chooses an imported config's workspace. It is part of a result's key, so it has few sizes."""

from tuner.core.errors import InputError, PlanError
from tuner.core.plans.gates import most_tokens
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.importers.draft import Line
from tuner.importers.weight import Weight
from tuner.kernels.defaults import default_plan
from tuner.kernels.experts import sorted_pairs

# Each stream has a workspace, so a long prefill is better run in shares than given more.
MOST_WORKSPACE = 1 << 30


def workspace_lines(weights: list[Weight], tokens: int, notes: list[str]) -> list[Line]:
    """Returns the `workspace` line, or none if the default size will do."""
    size = max(map(_least_workspace, weights))
    remark = "the widest layer needs this much"
    problems = {x.problem() for x in weights if x.top_k}
    needed = max((sorted_pairs.workspace_for(p, tokens) for p in problems), default=0)
    if needed > size:
        size = min(1 << (needed - 1).bit_length(), MOST_WORKSPACE)
        fitting = min(tokens, *(sorted_pairs.room(p, size) for p in problems))
        remark = f"the experts run {fitting} tokens at once"
        if fitting < tokens:
            notes.append(
                f"Beyond about {fitting} tokens the experts run in shares, each of which reads "
                "their weights. More `workspace` avoids that."
            )
    if size <= Conditions.workspace_bytes:
        return []
    return [Line({"workspace": f"{size >> 20}MiB"}, remark)]


def _least_workspace(weight: Weight) -> int:
    """Gives the first size in which the weight's default can run."""
    size = Conditions.workspace_bytes
    if weight.top_k or weight.gate or weight.format.is_ours:
        while not _has_room(weight.problem(), size):
            if (size := 2 * size) > 2 * MOST_WORKSPACE:
                sizes = f"{weight.in_features} to {weight.out_features}"
                raise InputError(f"{weight.path}, of {sizes}, is too large for any workspace")
    return size


def _has_room(problem: Problem, size: int) -> bool:
    if not problem.is_beyond_library:
        return most_tokens(problem, size) > 0
    try:
        default_plan(problem, size)
    except PlanError:
        return False
    return True
