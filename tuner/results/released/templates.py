"""Cuts a stored template back into the headers that were joined to make it."""

import re
from functools import cache

from tuner.core.plans.header import Header

# Each header of those releases, by the start of the comment on its first line.
_STEMS = {
    "An experts layer in two launches": "expert_pairs",
    "Adds up each token's sorted pairs": "expert_sum",
    "Applies what is left of an epilogue": "finish",
    "Copies up to P::n rows": "copy_rows",
    "Hopper's instructions for": "hopper",
    "How the numbers of W or of x are stored": "formats",
    "How weights get from memory": "dense_weights",
    "Leaves x in the workspace": "fp8_inputs",
    "One warp's part of a product": "warp_product",
    "Runs one of an experts layer's two": "expert_tiles",
    "Sorts the pairs by expert": "expert_sort",
    "The instructions for 4-bit weights": "four_bits",
    "The instructions for FP8": "fp8",
    "The instructions that the kernels are made of": "primitives",
    "The pipeline's decoder for 4-bit weights": "grouped_weights",
    "The pipeline's decoder for FP8 weights": "scaled_weights",
    "What becomes of a sum": "epilogues",
    "What the kernels of an experts layer share": "experts",
    "Writes 4-bit rows to the workspace": "widen_groups",
    "Writes quantised rows to the workspace": "widen",
    "y[n, m] = x[n, k] * transpose(W) for a few tokens": "small_batch",
    "y[n, m] = x[n, k] * transpose(W) for up to": "pipeline",
}
_SEAM = re.compile(rf"(?<=\n)\n(?=// (?:{'|'.join(map(re.escape, _STEMS))}))")


@cache
def headers_of(template: str) -> tuple[Header, ...]:
    """Joined again, the headers give the same text to the byte."""

    def stem_of(text: str) -> str:
        stems = (x for start, x in _STEMS.items() if text.startswith(f"// {start}"))
        return next(stems, "template")

    return tuple(Header(stem_of(text), text) for text in _SEAM.split(template))
