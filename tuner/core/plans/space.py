"""What a library offers for a problem, and what a card can do. The search reads both."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from tuner.core.plans.plan import Pinned, Plan

Size = tuple[int, int]  # along m, along n


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """The values that one cuBLASLt algorithm id lists. Most combinations of them are invalid."""

    algo: int
    tiles: Mapping[int, Size | None]  # None where the library gives no size
    stages: tuple[int, ...]
    options: int
    inner_shapes: tuple[int, ...]
    clusters: Mapping[int, Size]
    splits_k: bool
    swizzles: bool


class Space(Protocol):
    def algorithms(self) -> list[Algorithm]: ...

    def solutions(self, count: int) -> list[Plan]:
        """The plans of a library that lists them whole, not by algorithm. Most promising first."""

    def accepts(self, plan: Pinned) -> bool:
        """Whether the library can run the plan on this problem, within the workspace."""


@dataclass(frozen=True, kw_only=True)
class Card:
    """A card's measured limits, for one element type."""

    sm_count: int
    l2_bytes: int
    flop_per_us: float
    bytes_per_us: float

    def sms_for(self, cluster: int) -> int:
        """Large clusters do not fit the SMs that each group of them has left over."""
        if cluster <= 2:
            return self.sm_count
        return self.sm_count * {3: 39, 6: 34}.get(cluster, 40) // 44
