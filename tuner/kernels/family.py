"""All that the sweep knows of a family of our own plans."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Generic, TypeVar

from tuner.core.plans.plan import Steps
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.kernels.cards import HOPPER
from tuner.kernels.headers import code_digest

Variant = TypeVar("Variant")
# A variant ranks this much lower for every relative ahead of it.
RELATIVE_PENALTY = 0.02


@dataclass(frozen=True, kw_only=True)
class KernelRequest:
    """What a family is asked to make plans for."""

    problem: Problem
    card: Card
    architecture: int  # 90 for sm_90
    conditions: Conditions = Conditions()
    effort: Effort = Effort.NORMAL
    ragged: bool = False  # a plan must serve every smaller token count too

    @property
    def overlap(self) -> bool:
        return self.conditions.overlap and self.architecture >= HOPPER


@dataclass(frozen=True, kw_only=True)
class Family(Generic[Variant]):
    name: str
    headers: Callable[[Problem], tuple[str, ...]]  # that its kernels for a problem may include
    applies: Callable[[Problem, int], bool]  # to a problem, on an architecture
    needs: str = "sm_80 or later"  # of a card, for a user whose card lacks it
    variants: Callable[[KernelRequest], Sequence[Variant]]  # the most promising first
    build: Callable[[KernelRequest, Variant], Steps]
    # After a shortlist, the sweep tries the variants that are nearest to the fastest.
    distance: Callable[[Variant, Variant], float] = lambda _one, _other: 0
    # And then those that it makes from the times of all so far.
    crossed: Callable[[Mapping[Variant, float]], Iterable[Variant]] | None = None
    for_experts: bool = False  # and then for nothing else
    is_invariant: bool = False  # A config with `batch_invariant` has these alone, and others none.
    # It only falls further behind as the token count grows, so a range may give up on it.
    fades: bool = False
    # Set if its plans, with the library's own choices, are what a user would otherwise run. A
    # range's plans must then beat them, and `verify` compares with them, in these words.
    baseline: str | None = None

    def digest(self, problem: Problem) -> str:
        """The digest changes when a newer gemm-tuner would generate other kernels for a problem."""
        return code_digest(self.headers(problem))


def varied(
    costs: Iterable[tuple[float, Variant]], kin: Callable[[Variant], Hashable]
) -> list[Variant]:
    """Ranks the cheapest first, but so that a shortlist is not all of one kind."""
    relatives: Counter[Hashable] = Counter()
    ranked = []
    for cost, variant in sorted(costs):
        ranked.append((cost * (1 + RELATIVE_PENALTY * relatives[kin(variant)]), variant))
        relatives[kin(variant)] += 1
    return [variant for _, variant in sorted(ranked)]


def in_turns(rankings: Iterable[Iterable[Variant]]) -> list[Variant]:
    """Takes the first of each ranking, then the second, so that a shortlist has some of each."""
    return [x for turn in zip_longest(*rankings) for x in turn if x is not None]
