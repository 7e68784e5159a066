"""The pipelines that keep a linear layer's order, at any token count."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import Sharing
from tuner.core.problem import MAX_SIZE, Problem
from tuner.kernels.cards import HOPPER, typical_card, typical_us
from tuner.kernels.family import Family, KernelRequest, in_turns, varied
from tuner.kernels.invariant.order import Order, order_of
from tuner.kernels.linear import byte_tiles, pipeline, rounded, warp_shapes, warpgroup_shapes
from tuner.kernels.linear.byte_tiles import TileShape
from tuner.kernels.linear.ring_shape import DEPTHS, RingShape, rows_for, widths_for
from tuner.kernels.linear.rounded import AnyShape
from tuner.kernels.prologues.byte_inputs import in_bytes, tokens_at_once

_WIDE = 32, 64, 96, 128, 256
# Each band's last count, and the widths of block that may serve it. The last takes any in shares.
_BANDS = {
    16: (16,),
    64: (16, 32, 64),
    128: (32, 64, 128),
    256: _WIDE,
    512: _WIDE,
    1024: _WIDE,
    4096: _WIDE,
}
_BAND_ROWS = 16, 32, 48, 64, 96, 128, 192, 256
_MOST_GROUPS = 4  # of warps that multiply, in a block on Hopper


def variants(request: KernelRequest) -> list[AnyShape]:
    p, architecture = request.problem, request.architecture
    return ranked(request, order_of(p, architecture))


def ranked(request: KernelRequest, order: Order) -> list[AnyShape]:
    p, architecture = request.problem, request.architecture
    if order.rounds_x and tokens_at_once(p, request.conditions.workspace_bytes) < p.n:
        return []
    own = in_bytes(p) if order.rounds_x else p
    widths = widths_for(own, (warpgroup_shapes if architecture == HOPPER else warp_shapes).WIDTHS)
    rows = sorted({x for tiles in _tiles(architecture) for x in rows_for(own, tiles or 1)})
    shapes = _rings(own, order, architecture, rows, widths, request.overlap or order.rounds_x)
    costs = ((rounded.predict_us(own, request.card, architecture, s), s) for s in shapes)
    rings = varied(costs, kin=lambda s: (s.groups, s.width, s.blocks_k, s.teams, s.tiles))
    has_tiles = _takes_tiles(own, order, architecture)
    tiles = byte_tiles.variants(replace(request, problem=own)) if has_tiles else []
    return in_turns([tiles, rings[: pipeline.MOST_CANDIDATES]])


def plan(request: KernelRequest, shape: AnyShape) -> Steps:
    return built(request, shape, order_of(request.problem, request.architecture))


def built(request: KernelRequest, shape: AnyShape, order: Order) -> Steps:
    if order.rounds_x:
        steps = rounded.plan(request, shape)
    elif isinstance(shape, TileShape):
        steps = byte_tiles.plan(request, shape)
    else:
        steps = pipeline.plan(request, shape)
    return replace(steps, family=FAMILY.name)


def picks(p: Problem, workspace_bytes: int, architecture: int) -> Iterator[tuple[int, Steps]]:
    """Yields each band's last count and its plan. Together they serve every count, or none."""
    order, most = order_of(p, architecture), max(_BANDS)
    if order.rounds_x:
        most = rounded.most_in_a_band(p, workspace_bytes, most)
    if not most:
        return
    found = []
    for last, widths in _BANDS.items():
        if steps := _band(replace(p, n=min(last, most)), order, architecture, widths):
            found.append((min(last, most), steps))
        if last >= most:
            break
    yield from found[:-1]
    for last, steps in found[-1:]:
        yield MAX_SIZE, replace(steps, sharing=Sharing(last))


def _band(p: Problem, order: Order, architecture: int, widths: Sequence[int]) -> Steps | None:
    own = in_bytes(p) if order.rounds_x else p
    shapes: list[AnyShape] = [*_rings(own, order, architecture, _BAND_ROWS, widths, order.rounds_x)]
    if p.n > pipeline.MAX_TOKENS and _takes_tiles(own, order, architecture):
        shapes = [*byte_tiles.valid_shapes(own)]

    def typical(at: Problem, s: AnyShape) -> float:
        return typical_us(architecture, lambda card: rounded.predict_us(at, card, architecture, s))

    def cost(s: AnyShape) -> float:
        """Many of a band's calls are far from its last count."""
        return typical(own, s) * typical(replace(own, n=math.ceil(0.6 * p.n)), s)

    card = typical_card(architecture)
    request = KernelRequest(problem=p, card=card, architecture=architecture, ragged=True)
    return built(request, min(shapes, key=cost), order) if shapes else None


def _tiles(architecture: int) -> Sequence[int]:
    return (0,) if architecture == HOPPER else warp_shapes.TILES


def _rings(
    p: Problem,
    order: Order,
    architecture: int,
    rows: Sequence[int],
    widths: Sequence[int],
    overlap: bool,
) -> Iterator[RingShape]:
    splits, depths = sorted(order.splits(architecture)), DEPTHS[p.a_dtype.bits]
    for tiles, count, width, (blocks, teams), depth in product(
        _tiles(architecture), rows, widths, splits, depths
    ):
        s = RingShape(count, width, blocks, depth, 0, teams=teams, tiles=tiles)
        if tiles:
            fits = s.strips % tiles == 0 and 2 <= s.warps <= max(warp_shapes.WARPS)
            fits = fits and width <= max(warp_shapes.WIDTHS)
        else:
            fits = s.groups * teams <= _MOST_GROUPS
        if fits and order.is_kept_by(p, s):
            yield from s.with_stages(p, architecture, overlap)


def _takes_tiles(p: Problem, order: Order, architecture: int) -> bool:
    """Tiles of bytes apply scales by channel, and a residual, in another order than a pipeline."""
    is_alike = p.quantization.weight_grid.depth and not p.accumulate and order.parts == 1
    return bool(is_alike) and byte_tiles.applies(p, architecture)


FAMILY: Family[AnyShape] = Family(
    name="ordered",
    headers=lambda p: (rounded if p.quantization.rounded_type else pipeline).FAMILY.headers(p),
    applies=pipeline.can_copy,
    variants=variants,
    build=plan,
    is_invariant=True,
)
