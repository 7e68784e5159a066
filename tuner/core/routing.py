"""Which experts each token chooses, in the routings that a layer is tuned and checked on."""

import math
import random
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from itertools import accumulate, islice
from typing import NamedTuple

# Trained routers are held near balance. This is the busiest expert's load over the idlest's.
IMBALANCE = 2
# In a skewed routing, an expert's share falls as this power of its rank.
SKEW = 1.2
ELSEWHERE = -1  # the id of any expert on another GPU
# With expert parallelism, rows are drawn and put in order 2 to this power at a time.
_BLOCK_BITS = 10

Row = tuple[int, ...]


class Routing(Enum):
    # These two are timed. They choose among the experts of all GPUs.
    BALANCED = auto()
    SKEWED = auto()
    # The rest are for checks. They choose among this GPU's, which is the most work that it can get.
    ALL_HERE = auto()  # balanced
    AWKWARD = auto()  # balanced, but some ids are repeated in their row, and some are out of range
    ONE_EXPERT = auto()
    NO_EXPERT = auto()


class Router(NamedTuple):
    """Each token chooses `top_k` of `total` experts, and `experts` of those are on this GPU.

    Its figures are averages under the balanced routing, so no capacity may be sized by them.
    """

    experts: int
    top_k: int
    total: int

    def describe(self, noun: str = "") -> str:
        words = f"top {self.top_k} of {self.total} {noun}".rstrip()
        return f"{words} with {self.experts} here" if self.experts < self.total else words

    def pairs(self, tokens: int) -> float:
        """Returns how many pairs this GPU gets."""
        return tokens * self.top_k * self.experts / self.total

    def load(self, tokens: int) -> float:
        """Returns how many pairs one expert gets."""
        return tokens * self.top_k / self.total

    def touched(self, tokens: int) -> float:
        """Returns how many of this GPU's experts get any."""
        weights = _popularity(Routing.BALANCED, self.total)
        unit = self.top_k / sum(weights)
        own = (weights[rank] for rank in _own_ranks(Routing.BALANCED, self))
        return max(self.pairs(1), sum(1 - (1 - min(1, unit * x)) ** tokens for x in own))

    def chance_of_work(self, tokens: int) -> float:
        """Returns the share of calls in which this GPU gets a pair. Plans differ only in those."""
        others = math.comb(self.total - self.experts, self.top_k)
        return 1 - (others / math.comb(self.total, self.top_k)) ** tokens


@cache
def rows_of(routing: Routing, router: Router, count: int) -> list[Row]:
    """The ids are seeded, and those of fewer rows are the start of those of more."""
    return [*islice(_rows(routing, router, random.Random(0)), count)]


def _rows(routing: Routing, router: Router, rng: random.Random) -> Iterator[Row]:
    experts, top_k, total = router
    outside = -1, experts, -(2**31), 2**31 - 1
    while routing is Routing.ONE_EXPERT:
        yield (experts - 1,) * top_k
    while routing is Routing.NO_EXPERT:
        yield tuple(rng.choices(outside, k=top_k))

    ids = rng.sample(range(experts), experts)
    if total > experts and routing in (Routing.BALANCED, Routing.SKEWED):
        own = dict(zip(_own_ranks(routing, router), ids, strict=True))
        choices = _choices(_popularity(routing, total), top_k, rng)
        yield from _evened(tuple(own.get(rank, ELSEWHERE) for rank in x) for x in choices)
    for token, ranks in enumerate(_choices(_popularity(routing, experts), top_k, rng)):
        row = [ids[rank] for rank in ranks]
        if routing is Routing.AWKWARD and token % 4 == 1:
            row[-1] = row[0]
        if routing is Routing.AWKWARD and token % 4 == (0 if top_k > 1 else 2):
            row[rng.randrange(top_k)] = outside[token // 4 % len(outside)]
        yield tuple(row)


def _choices(weights: list[float], top_k: int, rng: random.Random) -> Iterator[list[int]]:
    """Yields each token's experts, by rank. One is repeated only once all have been chosen."""
    ranks, shares = range(len(weights)), [*accumulate(weights)]
    while True:
        row: list[int] = []
        while wanted := min(top_k - len(row), len(ranks)):
            chosen: dict[int, None] = {}
            while lacking := wanted - len(chosen):
                chosen |= dict.fromkeys(rng.choices(ranks, cum_weights=shares, k=lacking))
            row += chosen
        yield row


def _evened(rows: Iterator[Row]) -> Iterator[Row]:
    """Orders rows so that even the first few have this GPU's share, and the very first has work.

    A timing may have only a few launches of one token, which chance could leave with nothing to do.
    So rows are sorted by their work, and taken 0, 1/2, 1/4, 3/4 and so on of the way round that
    list, from the middle of those that have any.
    """
    size, is_first = 1 << _BLOCK_BITS, True
    places = [int(f"{i:0{_BLOCK_BITS}b}"[::-1], 2) for i in range(size)]
    while True:
        block = sorted(islice(rows, size), key=lambda row: row.count(ELSEWHERE))
        busy = sum(max(row) > ELSEWHERE for row in block)
        if busy or not is_first:
            yield from (block[(busy // 2 + place) % size] for place in places)
            is_first = False


def _own_ranks(routing: Routing, router: Router) -> list[int]:
    """This GPU's experts are spread evenly over the ranks. Under skew it has the busiest of all."""
    start = 0 if routing is Routing.SKEWED else router.total // 2
    return [(start + i * router.total) // router.experts for i in range(router.experts)]


def _popularity(routing: Routing, experts: int) -> list[float]:
    if routing is Routing.SKEWED:
        return [(1 + rank) ** -SKEW for rank in range(experts)]
    return [IMBALANCE ** (rank / experts) for rank in range(experts)]
