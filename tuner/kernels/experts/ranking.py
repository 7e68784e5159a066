"""Which widths of tile, and which shapes for them, are worth timing on an experts layer."""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain, zip_longest

from tuner.core.problem import Problem
from tuner.core.routing import Routing, rows_of
from tuner.kernels import pipeline, small_batch
from tuner.kernels.experts.products import AnyShape, Shapes, one_at_a_time, products_at
from tuner.kernels.family import RELATIVE_PENALTY, Brief
from tuner.kernels.source import FIRST_ARCHITECTURE

WIDTHS = 2, 4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256
WIDTHS_TRIED = 3
# Tiles are counted over about this many tokens of the usual routing.
SAMPLE_TOKENS = 512
MAX_REGISTER_WIDTH = 16  # where there are pipelines

Ranking = list[tuple[float, AnyShape]]


def ranked(brief: Brief) -> list[Shapes]:
    """The best few widths take turns, so that a short list has some of each."""
    options = []
    for width, tiles in tile_counts(brief.problem).items():
        ups, downs = (shapes_for(brief, x, tiles) for x in products_at(brief.problem, width))
        if ups and downs:
            plans = one_at_a_time(width, [s for _, s in ups], [s for _, s in downs])
            options.append((ups[0][0] + downs[0][0], width, [*plans]))
    best = (plans for *_, plans in sorted(options)[:WIDTHS_TRIED])
    return [x for x in chain(*zip_longest(*best)) if x]


def tile_counts(p: Problem) -> dict[int, float]:
    """The mean number of tiles, by each width that is neither mostly empty nor far too narrow."""
    calls = math.ceil(SAMPLE_TOKENS / p.n)
    rows = rows_of(Routing.USUAL, p.experts, p.top_k, calls * p.n)
    loads = [x for i in range(calls) for x in Counter(chain(*rows[i * p.n :][: p.n])).values()]
    widest = next((x for x in WIDTHS if x >= max(8, *loads)), WIDTHS[-1])
    narrowest = min(sum(loads) / len(loads), 64) * 0.6
    fitting = (x for x in WIDTHS if narrowest <= x <= widest)
    return {x: sum(math.ceil(load / x) for load in loads) / calls for x in fitting}


def shapes_for(brief: Brief, product: Problem, tiles: float) -> Ranking:
    """As for one linear layer with all the tiles' rows. The fastest come first, but varied."""
    rows = 2 * round(product.m * tiles / 2)
    whole, card = replace(product, m=rows, ldc=rows), brief.card
    has_rings = pipeline.applies(product, brief.architecture)
    costs: Ranking = []
    if product.n <= (MAX_REGISTER_WIDTH if has_rings else small_batch.MAX_TOKENS):
        shapes = small_batch.valid_shapes(product, FIRST_ARCHITECTURE)
        costs += ((small_batch.predict_us(whole, card, s), s) for s in shapes)
    if has_rings:
        rings = (s for s in pipeline.valid_shapes(product, False) if s.width == product.n)
        costs += ((pipeline.predict_us(whole, card, s), s) for s in rings if s.blocks_k <= 2)

    relatives: Counter[object] = Counter()
    ranking: Ranking = []
    for cost, shape in sorted(costs):
        unused = math.ceil(product.m / shape.rows) * shape.rows / product.m
        kin = type(shape), shape[0], shape[1]
        ranking.append((cost * unused**0.5 * (1 + RELATIVE_PENALTY * relatives[kin]), shape))
        relatives[kin] += 1
    return sorted(ranking)
