"""A model of how long a tiling takes. It only orders what to time, and never picks a winner.

The constants are fitted to exhaustive bf16 sweeps of 13 shapes on an H100. Each is relative to a
rate that is measured on the card in use.
"""

import math

from tuner.core.plans.space import Card, Size
from tuner.core.problem import LAUNCH_US, Problem

# With most SMs idle, or with operands in L2, one SM loads this many times its share of DRAM's rate.
SM_LOAD_BURST = 5.0
# Arithmetic, tile loads and DRAM reads overlap, but not fully: a p-norm is a softened maximum.
OVERLAP = 5.0
# Partial sums are written, then read by a second kernel.
PARTIAL_SUM_TRIPS = 2.5


def predict_us(
    problem: Problem, card: Card, tile: Size, split_k: int = 1, cluster: Size = (1, 1)
) -> float:
    p, (tile_m, tile_n) = problem, tile
    sm_flop_rate = card.flop_per_us / card.sm_count
    sm_byte_rate = card.bytes_per_us / card.sm_count
    rounds = waves(p, card, tile, split_k, cluster)
    depth = rounds * p.k / split_k

    # Padding costs arithmetic, but what lies outside the matrices is not loaded.
    arithmetic = (8 if p.dtype.is_complex else 2) * tile_m * tile_n * depth / sm_flop_rate
    loaded = (min(tile_m, p.m) + min(tile_n, p.n)) * depth * p.dtype.size
    loads = loaded / (SM_LOAD_BURST * sm_byte_rate)
    weights = p.weight_bytes / card.bytes_per_us
    main_loop = math.pow(arithmetic**OVERLAP + loads**OVERLAP + weights**OVERLAP, 1 / OVERLAP)

    stores = rounds * tile_m * tile_n * p.out_dtype.size / sm_byte_rate
    return LAUNCH_US + main_loop + stores + _reduction_us(p, card, split_k)


def waves(problem: Problem, card: Card, tile: Size, split_k: int, cluster: Size) -> int:
    """Blocks run an SM each, so a last wave that is nearly empty costs as much as a full one."""
    along_m = math.ceil(problem.m / (tile[0] * cluster[0]))
    along_n = math.ceil(problem.n / (tile[1] * cluster[1]))
    at_once = max(1, card.sm_count // (cluster[0] * cluster[1]))
    return math.ceil(along_m * along_n * problem.batch * split_k / at_once)


def _reduction_us(problem: Problem, card: Card, split_k: int) -> float:
    if split_k == 1:
        return 0
    partial_sums = (
        split_k * problem.m * problem.n * problem.batch * problem.out_dtype.accumulator.size
    )
    return LAUNCH_US + PARTIAL_SUM_TRIPS * partial_sums / card.bytes_per_us
