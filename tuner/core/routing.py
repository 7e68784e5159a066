"""Which experts each token chooses, in the routings that a layer is tuned and checked on."""

import random
from enum import Enum, auto
from functools import cache
from itertools import accumulate

# Trained routers are held near balance. This is the busiest expert's load over the idlest's.
IMBALANCE = 2
# In a skewed routing, an expert's share falls as this power of its rank.
SKEW = 1.2

Row = tuple[int, ...]


class Routing(Enum):
    BALANCED = auto()
    SKEWED = auto()
    AWKWARD = auto()  # balanced, but some ids are repeated in their row, and some are out of range
    ONE_EXPERT = auto()
    NO_EXPERT = auto()


@cache
def rows_of(routing: Routing, experts: int, top_k: int, count: int) -> list[Row]:
    """The ids are seeded, and those of fewer rows are the start of those of more."""
    rng = random.Random(0)
    outside = -1, experts, -(2**31), 2**31 - 1
    if routing is Routing.ONE_EXPERT:
        return [(experts - 1,) * top_k] * count
    if routing is Routing.NO_EXPERT:
        return [tuple(rng.choices(outside, k=top_k)) for _ in range(count)]

    skewed = [(1 + rank) ** -SKEW for rank in range(experts)]
    shares = [*accumulate(skewed if routing is Routing.SKEWED else _popularity(experts))]
    order, rows = rng.sample(range(experts), experts), []
    for token in range(count):
        chosen: dict[int, None] = {}
        while len(chosen) < top_k:
            chosen |= dict.fromkeys(rng.choices(order, cum_weights=shares, k=top_k - len(chosen)))
        row = [*chosen]
        if routing is Routing.AWKWARD and token % 4 == 1:
            row[-1] = row[0]
        if routing is Routing.AWKWARD and token % 4 == (0 if top_k > 1 else 2):
            row[rng.randrange(top_k)] = outside[token // 4 % len(outside)]
        rows.append(tuple(row))
    return rows


def touched(experts: int, top_k: int, tokens: int) -> float:
    """How many experts the balanced routing reaches, on average."""
    weights = _popularity(experts)
    unit = top_k / sum(weights)
    return max(top_k, sum(1 - (1 - min(1, unit * x)) ** tokens for x in weights))


def _popularity(experts: int) -> list[float]:
    return [IMBALANCE ** (rank / experts) for rank in range(experts)]
