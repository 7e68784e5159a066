"""What the families of experts have in common: a product's kernel, and a pair of shapes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tuner.core.plans.launch import Launch
from tuner.core.problem import Problem
from tuner.kernels.formats import scale_type, tokens_format
from tuner.kernels.linear.product import product_constants
from tuner.kernels.source import specialise

# By the product: the sources of its weights, bias, scales and zero points.
_STACKS = "a bias scale_a zero_points", "down down_bias down_scales down_zero_points"


class Shapes(NamedTuple):
    """A plan: the most pairs in a tile, and the shape of each product's kernel."""

    width: int
    up: Any
    down: Any

    def __str__(self) -> str:
        return f"up: {self.up.words}; down: {self.down.words}"


class Body(NamedTuple):
    """The kernel that runs a product in some shape."""

    struct: str
    headers: tuple[str, ...]
    choices: Mapping[str, int]
    launch: Mapping[str, Any]  # keywords for `specialise`
    staying: int = 0  # the blocks that take job after job, if any do


def one_at_a_time(width: int, ups: Sequence[Any], downs: Sequence[Any]) -> Iterator[Shapes]:
    """The two products' times add up, so each shape is timed beside the other product's first."""
    yield Shapes(width, ups[0], downs[0])
    for i in range(1, max(len(ups), len(downs))):
        yield from (Shapes(width, up, downs[0]) for up in ups[i : i + 1])
        yield from (Shapes(width, ups[0], down) for down in downs[i : i + 1])


def crossed(times: Mapping[Shapes, float]) -> Iterator[Shapes]:
    """For each width, pairs the fastest first product with the fastest second."""
    for width in dict.fromkeys(x.width for x in times):
        first, *_ = timed = [x for x in times if x.width == width]
        up = min((x for x in timed if x.down == first.down), key=times.__getitem__).up
        down = min((x for x in timed if x.up == first.up), key=times.__getitem__).down
        yield Shapes(width, up, down)


def products_at(p: Problem, tokens: int) -> list[Problem]:
    return [replace(x, n=tokens) for x in p.products]


def product_launch(
    p: Problem,
    which: int,
    shape: Any,
    body: Body,
    *,
    product: Problem,
    tiles: int,
    parameters: Mapping[str, str],
    chained: bool,
    overlap: bool,
    early: bool,
    gathers: bool = False,
    x_format: str = "",
    by_token: bool = False,
) -> Launch:
    """Builds product 0 or 1 for so many tiles, each of which is a `product`.

    It takes `parameters`, then its stacked arrays. If it is `chained`, the next launch may overlap
    it. It is `early` if it may start before its x has been written. If its tiles go `by_token`,
    a call starts only its own tokens' blocks. `x_format` is for an x that is not as a linear
    layer's would be.
    """
    grid = p.quantization.weight_grid.shape(product.m, product.k)
    stored = {
        "stored_weights": product.a_dtype.bytes_of(product.a.elements) // product.a_dtype.size,
        "stored_scales": math.prod(grid) // p.quantization.scales_at_once * p.is_quantised,
    }
    layer = {"experts": p.experts, "top_k": p.top_k, "tile_parts": shape.blocks(product)}
    stacks = f"const u{8 * p.a_dtype.size}* w", "const u16* bias", f"const {scale_type(p)}* scales"
    arrays = zip((*stacks, "const u8* zero_points"), _STACKS[which].split(), strict=True)
    tokens = x_format or tokens_format(product)
    tokens = f"Gathered<{tokens}>" if gathers else tokens
    jobs = tiles * shape.blocks(product)
    blocks = min(jobs, body.staying or jobs)
    return specialise(
        body.headers,
        body.struct,
        p,
        f"{('up', 'down')[which]}: {shape.words}",
        constants=(
            *product_constants(product, tokens, ragged=product.n > 1, overlap=early),
            ("int", body.choices),
            ("int", layer | {"jobs": jobs, "blocks": blocks}),
            *(("i64", stored), ("bool", {"chained": chained})),
        ),
        parameters={**parameters, **dict(arrays)},
        blocks=blocks // p.n if by_token else blocks,
        grain=int(by_token),
        cluster=body.choices["blocks_k"],
        overlap=overlap,
        **body.launch,
    )
