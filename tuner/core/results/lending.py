"""Which results may serve a call that they were not tuned for, until `tune` has done better.

A plan for experts that takes x as it is also serves experts that may round it, unless they must
keep their bits. A config that names no workspace takes results that were tuned with any size that
its table holds.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.core.results.result import UNFINISHED, Key, RangeResult, Result
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange, as_range

AnyResult = TypeVar("AnyResult", Result, RangeResult, Result | RangeResult)


class Standing(NamedTuple):
    """A lent result gives way to a key's own, unless that was cut short or tried no family."""

    is_complete: bool
    tried_ours: bool
    has_room: bool
    may_round_alike: bool
    is_own: bool


def product_of(p: Problem) -> Problem:
    """Returns one problem for all that run the same plans at this token count."""
    return replace(p, quantize_inputs=False) if p.experts else p


def pool_of(tokens: TokenRange, conditions: Conditions) -> Hashable:
    """Returns a key that is shared by all results that one might lend to another."""
    product = replace(tokens, problem=product_of(tokens.problem))
    return product.fixed, conditions.cache, conditions.overlap, conditions.batch_invariant


def may_serve(stored: Key, wanted: Key) -> bool:
    """Says whether the keys allow it, at the counts that both have."""
    own, other = as_range(stored[0]), as_range(wanted[0])
    return pool_of(own, stored[1]) == pool_of(other, wanted[1]) and _allows(stored, wanted)


def lend(stored: AnyResult, p: Problem, conditions: Conditions) -> AnyResult | None:
    """Returns a result of p's pool as it would serve p, if it may. It keeps its workspace."""
    if not _allows(stored.key, (p, conditions)):
        return None
    if stored.conditions.workspace_bytes > (most := conditions.workspace_bytes):
        if not _fits(stored, most):
            return None
        stored = replace(stored, conditions=replace(stored.conditions, workspace_bytes=most))
    own = as_range(stored.key[0]).problem
    if own.quantize_inputs == p.quantize_inputs:
        return stored
    # The families that round have had no turn at it, so `tune` measures again where they apply.
    own = replace(own, quantize_inputs=True)
    if isinstance(stored, Result):
        return replace(stored, problem=own)
    return replace(stored, range=replace(stored.range, problem=own))


def standing(result: Result | RangeResult, stored_as: Key, wanted: Key) -> Standing:
    """Orders the results that could serve a problem. `wanted` has that problem's own workspace."""
    one, other = (as_range(key[0]).problem for key in (stored_as, wanted))
    return Standing(
        not result.cut_short,
        bool(result.families),
        result.conditions.workspace_bytes >= wanted[1].workspace_bytes,
        one.quantize_inputs == other.quantize_inputs,
        stored_as[1] == wanted[1],
    )


def is_cramped(result: Result | RangeResult, conditions: Conditions) -> bool:
    """Says whether it was tuned with less room than its last count now has."""
    own = conditions.at(as_range(result.key[0]).problem)
    return result.conditions.workspace_bytes < own.workspace_bytes


def to_improve_on(result: AnyResult, conditions: Conditions) -> AnyResult:
    """A search takes over the turns that its stored result had, but not those in another size."""
    if result.conditions == conditions.at(as_range(result.key[0]).problem):
        return result
    return replace(result, families=dict.fromkeys(result.families, UNFINISHED))


def _allows(stored: Key, wanted: Key) -> bool:
    rounds, may_round = (as_range(key[0]).problem.quantize_inputs for key in (stored, wanted))
    if rounds != may_round and (rounds or wanted[1].batch_invariant):
        return False
    if wanted[1].is_fitted:
        return stored[1].workspace_bytes >= Conditions.workspace_bytes
    return stored[1].workspace_bytes == wanted[1].workspace_bytes


def _fits(result: Result | RangeResult, workspace_bytes: int) -> bool:
    """Only the library knows how much its own plans take."""
    ours = (plan for x in result.outcomes if isinstance(plan := x.winner.plan, Steps))
    return as_range(result.key[0]).problem.is_beyond_library and all(
        not plan.library_calls and plan.scratch_bytes <= workspace_bytes for plan in ours
    )
