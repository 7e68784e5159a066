"""Picks a quantised linear layer's plan for each band of token counts, by the cost models alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from operator import truediv
from statistics import fmean

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import Sharing
from tuner.core.problem import MAX_SIZE, Problem
from tuner.core.tokens import Counts
from tuner.kernels.cards import ANY_CARD, HOPPER, typical_card, typical_us
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import byte_tiles, pipeline, rounded, small_batch, warp_shapes
from tuner.kernels.linear.byte_tiles import TileShape
from tuner.kernels.linear.ring_shape import DEPTHS, RingShape
from tuner.kernels.linear.rounded import AnyShape
from tuner.kernels.prologues.byte_inputs import can_stage, in_bytes

# The small-batch kernel's last count, and the one that it has where no pipeline can follow it.
_SMALL, _SMALL_ALONE = 8, 32
# A band may end at any of these. Each has the widths of block that may serve the counts up to it.
_ENDS = {16: (16,), 32: (16, 32), 64: (32, 64), 128: (32, 64, 128), 256: (64, 128)}
_ENDS |= dict.fromkeys((384, 512, 768, 1024, 1536, 2048, 4096), (64, 96, 128))
_ROWS = 16, 32, 48, 64, 96, 128, 192, 256
# Each band is a kernel to compile, so a band takes in the one below unless it would lose this much.
_MOST_LOSS = 1.2
# A mean of so high a power is nearly the worse of a band's two ends, and the other breaks ties.
_POWER = 8
# Beyond these counts it is quicker to widen the weights for the library.
_MOST_BY_WARPS, _MOST_WIDENED_BYTES = 2048, 512
# Up to the first count, rounding x costs more than 8-bit products save. Tiles follow the second.
_MOST_UNROUNDED, _MOST_IN_BYTE_RINGS = 32, 256


def picks(p: Problem, workspace_bytes: int, architecture: int) -> Iterator[tuple[int, Steps]]:
    """Yields each band's last count and its plan, for as long as there is a good one."""
    if not small_batch.applies(p, architecture):
        return
    # A ring needs sm_89 for an x in FP8, and older cards should have more than 8 tokens without it.
    has_rings = pipeline.can_copy(p, HOPPER)
    last = _SMALL if pipeline.can_copy(p, architecture) else _SMALL_ALONE
    request = _request(replace(p, n=last), ANY_CARD)  # so that one kernel serves every card
    shape = small_batch.ranked_shapes(request.problem, typical_card(HOPPER), ANY_CARD)[0]
    yield last, small_batch.plan(request, shape)
    if has_rings:
        yield from reversed([*_Rings(p, workspace_bytes, architecture).down_to(last + 1)])


def _request(p: Problem, architecture: int) -> KernelRequest:
    card = typical_card(architecture)
    return KernelRequest(problem=p, card=card, architecture=architecture, ragged=True)


class _Rings:
    """Only Hopper's bands round x to FP8, since the others must run on sm_80."""

    def __init__(self, p: Problem, workspace_bytes: int, architecture: int) -> None:
        self._p, self._architecture = p, architecture
        self._most_rounded = 0  # tokens at once
        if p.quantize_inputs and can_stage(p, architecture):
            tokens = rounded.most_in_a_band(p, workspace_bytes, max(_ENDS))
            self._most_rounded = tokens if tokens >= _MOST_WIDENED_BYTES else 0
        self._has_byte_x = bool(self._most_rounded) or p.dtype.is_fp8
        self._has_tiles = self._has_byte_x and byte_tiles.applies(in_bytes(p), architecture)

    def down_to(self, first: int) -> Iterator[tuple[int, Steps]]:
        most = max(_ENDS) if self._architecture == HOPPER or self._most_rounded else _MOST_BY_WARPS
        if self._architecture == HOPPER and self._p.a_dtype.bits == 8 and not self._has_byte_x:
            most = _MOST_WIDENED_BYTES
        above, kind_above = None, None  # of the band above, which may take in more of its kind
        for counts in reversed(Counts(first, most).cut_after(_ENDS)):
            rounds = bool(self._most_rounded) and counts.last > _MOST_UNROUNDED
            own = in_bytes(self._p) if rounds else self._p
            ends = [replace(own, n=n) for n in counts]
            shapes = [*self._shapes(ends[-1], rounds)]
            if (kind := (rounds, type(shapes[0]))) != kind_above:
                above, kind_above = None, kind
            losses = self._losses(ends, [*shapes, above] if above else shapes)
            best = min(losses, key=losses.__getitem__)
            if not above or losses[above] > _MOST_LOSS * losses[best]:
                above = best
                yield self._band(counts.last, rounds, best)

    def _shapes(self, p: Problem, rounds: bool) -> Iterator[AnyShape]:
        """A product overlaps the launch that `rounds` its x."""
        if self._has_tiles and p.n > _MOST_IN_BYTE_RINGS:
            yield from byte_tiles.valid_shapes(p)
            return
        widths = next(x for last, x in _ENDS.items() if p.n <= last)
        # By warps, a split of k would need the workspace.
        kinds = [(0, 1), (0, 2), (0, 4)] if self._architecture == HOPPER else [(1, 1), (2, 1)]
        choices = _ROWS, widths, kinds, DEPTHS[p.a_dtype.bits], (1, 2, 4)
        for rows, width, (tiles, cluster), depth, teams in product(*choices):
            bare = RingShape(rows, width, cluster, depth, 0, teams=teams, tiles=tiles)
            if bare.strips % (tiles or 1) == 0 and 2 <= bare.warps <= max(warp_shapes.WARPS):
                yield from bare.with_stages(p, self._architecture, overlap=rounds)

    def _losses(self, ends: list[Problem], shapes: list[AnyShape]) -> dict[AnyShape, float]:
        """Returns each shape's time over the best one's, mostly at the end that suits it less."""
        times = {x: [self._typical_us(p, x) for p in ends] for x in shapes}
        least = [min(each) for each in zip(*times.values(), strict=True)]
        return {
            shape: fmean(x**_POWER for x in map(truediv, each, least)) ** (1 / _POWER)
            for shape, each in times.items()
        }

    def _typical_us(self, p: Problem, shape: AnyShape) -> float:
        architecture = self._architecture
        return typical_us(architecture, lambda x: rounded.predict_us(p, x, architecture, shape))

    def _band(self, last: int, rounds: bool, shape: AnyShape) -> tuple[int, Steps]:
        """A plan that rounds x takes it in shares, and so the last one serves any count."""
        tokens = min(last, self._most_rounded) if rounds else last
        request = _request(replace(self._p, n=tokens), self._architecture)
        if not rounds:
            if isinstance(shape, TileShape):
                return last, byte_tiles.plan(request, shape)
            return last, pipeline.plan(request, shape)
        steps = rounded.plan(request, shape)
        if tokens == last < max(_ENDS):
            return last, steps
        return MAX_SIZE if last == max(_ENDS) else last, replace(steps, sharing=Sharing(tokens))
