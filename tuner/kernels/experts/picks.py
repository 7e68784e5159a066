"""Picks an experts layer's plan for each band of token counts, by the cost models alone."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import GRAIN, Sharing
from tuner.core.problem import MAX_SIZE, Problem
from tuner.core.target import Conditions
from tuner.kernels.cards import ANY_CARD, HOPPER, typical_card, typical_us
from tuner.kernels.experts import pairs, rounded, sorted_pairs, tiles
from tuner.kernels.experts.products import Shapes, products_at
from tuner.kernels.experts.ranking import rings_for
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import byte_tiles, pipeline
from tuner.kernels.linear.ring_shape import RingShape

_MOST_UNSORTED, _MOST_REREADS = 4, 1.2
# By the most pairs that an expert has in a band, on average: its tiles' width. The last band takes
# any count in shares, since a launch for more would start too many blocks that have nothing to do.
_WIDTHS = {HOPPER: {8: 16, 32: 48, 256: 128}, ANY_CARD: {8: 16, 32: 40, 256: 64}}
_LEAST_ROUNDED_WIDTH = 48


def picks(
    p: Problem, workspace_bytes: int, architecture: int, is_invariant: bool = False
) -> Iterator[tuple[int, Steps]]:
    """Yields each band's last count and its plan, for as long as there is a good one."""
    card = typical_card(architecture)
    conditions = Conditions(workspace_bytes=workspace_bytes, batch_invariant=is_invariant)

    def request(tokens: int) -> KernelRequest:
        own = replace(p, n=tokens)
        return KernelRequest(
            problem=own, card=card, architecture=architecture, conditions=conditions
        )

    few = (n for n in range(_MOST_UNSORTED, 0, -1) if _is_sparse(p, n) and not is_invariant)
    if done := next((n for n in few if pairs.variants(request(n))), 0):
        # Shapes that suit one token lose little at a few, but not the other way round.
        yield done, pairs.plan(request(done), pairs.variants(request(1))[0])
    room, widths = sorted_pairs.tokens_at_once(p, workspace_bytes), _WIDTHS[architecture]
    for load, width in widths.items():
        last = max(GRAIN, 1 << round(math.log2(load * p.router.total / p.top_k)))
        is_open = load == max(widths) or last >= room
        if last <= done and not is_open:
            continue
        if not (room and (steps := _sorted(request(min(last, room)), done + 1, width))):
            return
        if is_open:
            yield MAX_SIZE, replace(steps, sharing=Sharing(min(last, room)))
            return
        yield (done := last), steps


def _is_sparse(p: Problem, tokens: int) -> bool:
    """Unsorted pairs read an expert's weights once for each of them."""
    return p.router.pairs(tokens) <= _MOST_REREADS * p.router.touched(tokens)


def _sorted(request: KernelRequest, first: int, width: int) -> Steps | None:
    p, architecture = request.problem, request.architecture
    in_order = request.conditions.batch_invariant
    may_round = in_order or (width >= _LEAST_ROUNDED_WIDTH and rounded.applies(p, architecture))
    if may_round and rounded.can_round(p, architecture):
        width = max(width, byte_tiles.GROUP)
        shape = byte_tiles.filling(rounded.up_rows(p), width)
        return rounded.plan(request, Shapes(width, shape, byte_tiles.filling(256, width)))
    products = products_at(p, width)
    if not all(pipeline.can_copy(x, architecture) for x in products):
        return None
    tokens, router = round(math.sqrt(first * p.n)), p.router
    count = max(router.touched(tokens), router.pairs(tokens) / width)
    count /= router.chance_of_work(tokens)
    up, down = (_ring(x, count, architecture, in_order) for x in products)
    return tiles.plan(request, Shapes(width, up, down)) if up and down else None


def _ring(
    product: Problem, tile_count: float, architecture: int, in_order: bool
) -> RingShape | None:
    """Blocks cannot stay, since that needs the number of SMs."""
    rows = 2 * round(product.m * tile_count / 2)
    whole = replace(product, m=rows, ldc=rows)

    def cost(s: RingShape) -> float:
        unused = math.ceil(product.m / s.rows) * s.rows / product.m
        time = typical_us(architecture, lambda x: pipeline.predict_us(whole, x, architecture, s))
        return math.sqrt(unused) * time

    shapes = [s for s in rings_for(product, architecture, in_order) if not s.stays]
    # An order allows no other kernel, so there a product with few rows takes what there is.
    usual = [s for s in shapes if s.rows >= 64] or (shapes if in_order else [])
    return min(usual, key=cost, default=None)
