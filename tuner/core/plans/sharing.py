"""How steps that hold only so many tokens serve any count. `steps.hpp` is the same in C++."""

import math
from collections.abc import Iterator
from typing import NamedTuple

TILE = 128  # tokens
# A share starts at a multiple of this many tokens, which keeps its rows aligned.
GRAIN = 16
# A launch has blocks for the most tokens of a share, so a default for few tokens has small shares.
DEFAULT_SHARES = [1 << i for i in range(10, 31)]


class Share(NamedTuple):
    first: int
    tokens: int
    is_tail: bool = False


class Sharing(NamedTuple):
    """The steps run once for each share of the tokens.

    Library calls may need a `multiple` of tokens, and so be given a few more. Unless y has spare
    rows for those, such a count ends with a tail, which has the plan's last steps to itself.
    """

    tokens: int = 0  # the most in a share; 0 where steps are not repeated
    multiple: int = 1
    tail_tokens: int = 0  # the most
    tail_steps: int = 0

    def has_tail(self, count: int, spare_rows: int = 0) -> bool:
        return bool(self.tail_steps) and -count % self.multiple > spare_rows

    def shares(self, count: int, spare_rows: int = 0) -> Iterator[Share]:
        body = count
        if self.has_tail(count, spare_rows):
            body = round_up(max(0, count - self.tail_tokens), math.gcd(self.tail_tokens, TILE))
        if body:
            even = math.ceil(body / math.ceil(body / self.tokens))
            each = min(self.tokens, round_up(even, TILE))
            yield from (Share(first, min(each, body - first)) for first in range(0, body, each))
        if body < count:
            yield Share(body, count - body, is_tail=True)


class EvenSharing(Sharing):
    """Each share has just `tokens` tokens, so that one library plan serves all. The last overlaps.

    Such steps must not add to the output, and so may be run again after a failure.
    """

    def shares(self, count: int, spare_rows: int = 0) -> Iterator[Share]:
        each = self.tokens
        return (Share(min(first, count - each), each) for first in range(0, count, each))


def share_size(room: int, wanted: int) -> int:
    """Returns a share's tokens in a workspace that holds `room`, or 0 if that is too few."""
    return min(room - room % (TILE if room >= TILE else GRAIN), round_up(wanted, GRAIN))


def default_share(tokens: int) -> int:
    """Returns the most tokens that the default for this count takes at once, if it has room."""
    return next((x for x in DEFAULT_SHARES if x >= tokens), DEFAULT_SHARES[-1])


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
