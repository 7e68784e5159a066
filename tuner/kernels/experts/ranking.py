"""Which widths of tile, and which shapes for them, are worth timing on an experts layer."""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain, zip_longest

from tuner.core.problem import Problem
from tuner.core.routing import Routing, rows_of
from tuner.kernels.experts.products import AnyShape, Shapes, one_at_a_time, products_at
from tuner.kernels.family import RELATIVE_PENALTY, KernelRequest
from tuner.kernels.linear import pipeline, small_batch
from tuner.kernels.linear.small_batch import Shape
from tuner.kernels.source import FIRST_ARCHITECTURE

WIDTHS = 2, 4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256
WIDTHS_TRIED, SHAPES_EACH = 2, 9
# A block that reads more of x than of W loses this much for each further W's worth.
X_LOSS = 0.3
# Tiles are counted over about this many tokens of the balanced routing.
SAMPLE_TOKENS = 512
MAX_REGISTER_WIDTH = 16  # where there are pipelines

Ranking = list[tuple[float, AnyShape]]


def ranked(request: KernelRequest) -> list[Shapes]:
    """The best few widths take turns, so that a short list has some of each."""
    options = []
    for width, tiles in tile_counts(request.problem).items():
        ups, downs = (shapes_for(request, x, tiles) for x in products_at(request.problem, width))
        if ups and downs:
            plans = one_at_a_time(width, *([s for _, s in x[:SHAPES_EACH]] for x in (ups, downs)))
            options.append((ups[0][0] + downs[0][0], width, [*plans]))
    best = (plans for *_, plans in sorted(options)[:WIDTHS_TRIED])
    return [x for x in chain(*zip_longest(*best)) if x]


def tile_counts(p: Problem, limit: int = WIDTHS[-1]) -> dict[int, float]:
    """The mean number of tiles, by each width that is neither mostly empty nor far too narrow."""
    calls = math.ceil(SAMPLE_TOKENS / p.n)
    rows = rows_of(Routing.BALANCED, p.experts, p.top_k, calls * p.n)
    loads = [x for i in range(calls) for x in Counter(chain(*rows[i * p.n :][: p.n])).values()]
    widest = next(x for x in WIDTHS if x >= min(limit, max(8, *loads)))
    narrowest = min(sum(loads) / len(loads), 64) * 0.6
    fitting = (x for x in WIDTHS if narrowest <= x <= widest)
    return {x: sum(math.ceil(load / x) for load in loads) / calls for x in fitting}


def shapes_for(request: KernelRequest, product: Problem, tiles: float) -> Ranking:
    """Ranks as for one linear layer with all the tiles' rows. The two kernels take turns."""
    rows = 2 * round(product.m * tiles / 2)
    whole, card = replace(product, m=rows, ldc=rows), request.card
    has_rings = pipeline.applies(product, request.architecture)
    registers: Ranking = []
    rings: Ranking = []
    if product.n <= (MAX_REGISTER_WIDTH if has_rings else small_batch.MAX_TOKENS):
        shapes = small_batch.valid_shapes(product, FIRST_ARCHITECTURE)
        registers += ((small_batch.predict_us(whole, card, s), s) for s in shapes)
    if has_rings:
        wide = (s for s in pipeline.valid_shapes(product, False) if s.width == product.n)
        rings += ((pipeline.predict_us(whole, card, s), s) for s in wide if s.blocks_k <= 2)

    kinds = [_varied(product, each) for each in (registers, rings) if each]
    return [x for x in chain(*zip_longest(*sorted(kinds))) if x]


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
