"""Lets a compiled model run our kernel at few tokens, and vLLM's at more, with no cost to either.

Dynamo traces a model once for all token counts, so it cannot branch on one. But vLLM then compiles
that graph again for each range of counts. So the graph gets both products, and an operator that
turns into one of them as each range is compiled. The other is dead code there, and the large
counts are left with vLLM's own operators, which its passes fuse as usual.
"""

from typing import Any

import torch
from vllm.compilation.passes.inductor_pass import get_pass_context


def compile_apart(compilation: Any, most_tokens: int) -> None:
    """Has vLLM end a range at that count."""
    ends = compilation.compile_ranges_endpoints or []
    if any(most_tokens < end for end in ends):
        compilation.compile_ranges_endpoints = sorted({*ends, most_tokens})


def _choose(ours: Any, theirs: Any, most_tokens: int) -> Any:
    try:
        last = get_pass_context().compile_range.end
    except AssertionError:  # No range is being compiled, so only the shape is wanted.
        return theirs
    return ours if last <= most_tokens else theirs


_library = torch.library.Library("gemm_tuner", "FRAGMENT")
_library.define("by_count(Tensor(a) ours, Tensor(a) theirs, int most_tokens) -> Tensor(a)")
# An implicit composite stays whole in Dynamo's graph, and is expanded by each compilation.
_library.impl("by_count", _choose, "CompositeImplicitAutograd")
by_count = torch.ops.gemm_tuner.by_count.default
