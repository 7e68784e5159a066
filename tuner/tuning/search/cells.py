"""Cuts a range of token counts into cells, and picks the counts to search and to time.

A range is cut into stretches, and those into cells wherever the default changes its kernels.
Within a cell, then, the default's time does not fall as the count grows.
A plan's time jumps only where it needs another column of tiles. A plan that wins on both sides of
each such step, and at the cell's ends, therefore has nowhere to lose.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tuner.core.results.result import Effort
from tuner.core.tokens import Counts

# For each doubling of the count.
STRETCHES = {Effort.QUICK: 4, Effort.NORMAL: 8, Effort.EXHAUSTIVE: 32}
ANCHORS = {Effort.QUICK: 1, Effort.NORMAL: 2, Effort.EXHAUSTIVE: 8}
MOST_LOW_ANCHORS = 4  # below 128 tokens, where few tiles are in the running
# The library's tiles are multiples of 8 wide, so finer stretches would mostly share their winners.
MIN_STRETCH = 8


def stretches(counts: Counts, effort: Effort) -> list[Counts]:
    """Cuts the counts into runs so short that the same few plans lead at all of them."""
    return counts.cut_after(_grid(counts.last, STRETCHES[effort], MIN_STRETCH))


def anchors(counts: Counts, effort: Effort) -> list[int]:
    """Returns the counts that get a search of their own."""
    grid = _grid(counts.last, ANCHORS[effort], MIN_STRETCH)
    sparse = set(_grid(128, min(ANCHORS[effort], MOST_LOW_ANCHORS), MIN_STRETCH))
    return [*(n for n in grid if n >= counts.first and (n >= 128 or n in sparse)), counts.last]


def witnesses(counts: Iterable[int], tile_width: int) -> list[int]:
    """Returns where a plan must win to get these counts: at both ends, and beside each step."""
    return ends_of_each(counts, kind=lambda n: -(-n // tile_width))


def ends_of_each(counts: Iterable[int], kind: Callable[[int], Hashable]) -> list[int]:
    """Returns the first and last count of each kind, in order."""
    alike = defaultdict(list)
    for count in counts:
        alike[kind(count)].append(count)
    return sorted({end for own in alike.values() for end in (own[0], own[-1])})


def _grid(below: int, per_doubling: int, least_step: int) -> Iterator[int]:
    """Yields every power of two, and even steps between them."""
    count = 1
    while count < below:
        yield count
        power = 1 << count.bit_length() - 1
        count += min(power, max(least_step, power // per_doubling))
