"""Which widths of tile, and which shapes for them, are worth timing on an experts layer."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from tuner.core.problem import Problem
from tuner.core.routing import ELSEWHERE, Routing, rows_of
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER
from tuner.kernels.experts.products import Shapes, one_at_a_time, products_at
from tuner.kernels.family import RELATIVE_PENALTY, KernelRequest, in_turns
from tuner.kernels.linear import pipeline, small_batch, warp_shapes
from tuner.kernels.linear.ring_shape import DEPTHS, RingShape, rows_for
from tuner.kernels.linear.small_batch import Shape

WIDTHS = 2, 4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256
WIDTHS_TRIED, SHAPES_EACH = 2, 9
# A block that reads more of x than of W loses this much for each further W's worth.
X_LOSS = 0.3
# Tiles are counted over about this many tokens of the balanced routing.
SAMPLE_TOKENS = 512
MAX_REGISTER_WIDTH = 16  # where there are pipelines
MAX_DECODING_WIDTH = 160  # beyond which gathering x falls behind

Ranking = list[tuple[float, Shape | RingShape]]


class Filling(NamedTuple):
    """What the balanced routing makes of a width, on average over the calls that have work."""

    tiles: float
    width: int  # that a tile's products have


def ranked(request: KernelRequest) -> list[Shapes]:
    """The best few widths take turns, so that a short list has some of each."""
    options = []
    for width, filling in fillings(request.problem).items():
        ups, downs = (shapes_for(request, x, filling) for x in products_at(request.problem, width))
        if ups and downs:
            plans = one_at_a_time(width, *([s for _, s in x[:SHAPES_EACH]] for x in (ups, downs)))
            options.append((ups[0][0] + downs[0][0], width, [*plans]))
    options.sort()
    best = options[:WIDTHS_TRIED]
    # The two kernels have models of their own, so a width that a pipeline can take has its turn.
    if best and all(width % 8 for _, width, _ in best):
        best += [x for x in options if x[1] % 8 == 0][:1]
    return in_turns(plans for *_, plans in best)


def fillings(p: Problem) -> dict[int, Filling]:
    """Goes through each width that is neither mostly empty nor far too narrow."""
    calls = math.ceil(SAMPLE_TOKENS / p.n)
    rows = rows_of(Routing.BALANCED, p.router, calls * p.n)
    chosen = (itertools.chain(*rows[i * p.n :][: p.n]) for i in range(calls))
    busy = [*filter(None, (Counter(x for x in ids if x != ELSEWHERE) for ids in chosen))]
    loads = [x for call in busy for x in call.values()]
    limit = MAX_DECODING_WIDTH if p.is_quantised else WIDTHS[-1]
    widest = next(x for x in WIDTHS if x >= min(limit, max(8, *loads)))
    narrowest = min(sum(loads) / len(loads), 64) * 0.6

    def filling(width: int) -> Filling:
        counts = [math.ceil(load / width) for load in loads]
        tiles = [x / count for x, count in zip(loads, counts, strict=True) for _ in range(count)]
        widths = [width - i * narrowing_of(width) for i in (2, 1, 0)]
        used = mean(next(x for x in widths if x >= pairs) for pairs in tiles)
        return Filling(len(tiles) / len(busy), round(used))

    return {x: filling(x) for x in WIDTHS if narrowest <= x <= widest}


def narrowing_of(width: int) -> int:
    """A narrow product takes as long as its weights do, whatever its width."""
    return 0 if width < 64 else 16 if width <= 160 else 32


def shapes_for(request: KernelRequest, product: Problem, filling: Filling) -> Ranking:
    """Ranks as for one linear layer with all the tiles' rows. The two kernels take turns."""
    rows = 2 * round(product.m * filling.tiles / 2)
    whole, card = replace(product, m=rows, ldc=rows), request.card
    has_rings = pipeline.applies(product, request.architecture)
    registers: Ranking = []
    rings: Ranking = []
    in_order = request.conditions.batch_invariant
    if not in_order and product.n <= (MAX_REGISTER_WIDTH if has_rings else small_batch.MAX_TOKENS):
        shapes = small_batch.valid_shapes(product, FIRST_ARCHITECTURE)
        registers += ((small_batch.predict_us(whole, card, s), s) for s in shapes)
    if has_rings and product.n % 8 == 0:
        for s in rings_for(product, request.architecture, in_order):
            used = s._replace(width=filling.width if s.narrowing else s.width)
            own = replace(whole, n=used.width)
            rings.append((pipeline.predict_us(own, card, request.architecture, used), s))

    kinds = [_varied(product, each) for each in (registers, rings) if each]
    return in_turns(sorted(kinds))


def rings_for(p: Problem, architecture: int, in_order: bool = False) -> Iterator[RingShape]:
    """Blocks may stay. On Hopper two may split k, unless it must be summed `in_order`."""
    kinds = [(x, 1) for x in warp_shapes.TILES]
    if architecture == HOPPER:
        kinds = [(0, 1)] if in_order else [(0, 1), (0, 2)]
    for (tiles, cluster), depth in itertools.product(kinds, DEPTHS[p.a_dtype.bits]):
        narrowing = narrowing_of(p.n) if cluster == 1 else 0
        for rows in rows_for(p, tiles or 1):
            bare = RingShape(rows, p.n, cluster, depth, 0, narrowing=narrowing, tiles=tiles)
            # Two blocks of more rows would be short of registers.
            most = 0 if cluster > 1 or not pipeline.can_stay(p) else 1 if rows > 128 else 2
            for stays in range(most + 1) if bare.warps in warp_shapes.WARPS else ():
                yield from bare._replace(stays=stays).with_stages(p, architecture, overlap=False)


def _varied(product: Problem, costs: Ranking) -> Ranking:
    relatives: Counter[object] = Counter()
    ranking: Ranking = []
    for cost, shape in sorted(costs):
        unused = math.ceil(product.m / shape.rows) * shape.rows / product.m
        tokens_read = product.n * product.dtype.bits / (shape.rows * product.a_dtype.bits)
        cost *= math.sqrt(unused) * (
            1 + X_LOSS * max(0, tokens_read - 1) * isinstance(shape, Shape)
        )
        ranking.append((cost * (1 + RELATIVE_PENALTY * relatives[shape[:2]]), shape))
        relatives[shape[:2]] += 1
    return sorted(ranking)
