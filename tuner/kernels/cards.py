"""What each of NVIDIA's architectures gives our kernels."""

import math
from collections.abc import Callable
from statistics import fmean

from tuner.core.plans.space import Card

FIRST_ARCHITECTURE = 80
FP8_ARCHITECTURE = 89  # from which on a card can round to FP8, and multiply it
HOPPER = 90  # from which on there are clusters, and kernels can overlap
ANY_CARD = 86  # has the least of everything, so its kernels run on every card from sm_80

SM_REGISTERS = 65536
# In KiB, from the CUDA programming guide. Every other architecture from sm_80 on has the least.
_SM_SHARED = {80: 164, 87: 164, 90: 228, 100: 228, 103: 228, 110: 228}
_LEAST_SHARED = 100


def shared_bytes(architecture: int, blocks: int = 1) -> int:
    """Returns what each of so many blocks on an SM may have. The driver keeps 1 KiB for each."""
    return _SM_SHARED.get(architecture, _LEAST_SHARED) // blocks - 1 << 10


def _card(sm_count: int, teraflops: int, gigabytes_per_s: int) -> Card:
    rates = {"flop_per_us": teraflops * 1e6, "bytes_per_us": gigabytes_per_s * 1e3}
    return Card(sm_count=sm_count, l2_bytes=0, **rates)


# Roughly the cards that a plan is picked for where there is no GPU to ask, each with its weight: an
# H100 or H200, and an H100 on PCIe; and an A100, an L40S and an A10.
TYPICAL_CARDS = {
    HOPPER: {_card(132, 800, 3000): 4, _card(114, 600, 1900): 1},
    ANY_CARD: {_card(108, 280, 1700): 1, _card(142, 300, 800): 1, _card(72, 110, 550): 1},
}


def typical_card(architecture: int) -> Card:
    return next(iter(TYPICAL_CARDS[architecture]))


def typical_us(architecture: int, time_on: Callable[[Card], float]) -> float:
    """Returns the weighted geometric mean of a time over those cards."""
    cards = TYPICAL_CARDS[architecture]
    return math.exp(fmean([math.log(time_on(x)) for x in cards], [*cards.values()]))
