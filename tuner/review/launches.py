"""Reads a kernel's tile, and the waves that it makes, from what was stored of its launch."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from tuner.core.plans.plan import Steps, kernels_of
from tuner.core.problem import Problem
from tuner.core.results.result import Timing, Trace

# As in `nvjet_sm90_tst_64x8_...`, `..._gemm_bf16_128x256_tn...` and `..._tilesize128x128x64_...`.
_TILE_IN_NAME = re.compile(r"(?:_|tilesize)([1-9]\d{0,4})x([1-9]\d{0,4})")
_TILE_IN_SUMMARY = re.compile(r"(?:tile|block) ([1-9]\d{0,4})x([1-9]\d{0,4})")
_BEFORE_PRODUCT = "fp8_inputs_", "int8_inputs_", "widen_"


class Occupancy(NamedTuple):
    kernel: Trace
    name: str
    tile: tuple[int, int] | None
    waves: float  # if each SM ran one tile, or one block, at a time


def launches(timing: Timing, problem: Problem, sm_count: int) -> list[Occupancy]:
    """Lists each kernel once: the product, and those that make its inputs or finish its parts."""
    if problem.experts:  # how many blocks have work depends on the routing
        kernels = dict.fromkeys(timing.kernels)
        return [Occupancy(x, readable(x.name), None, math.prod(x.grid) / sm_count) for x in kernels]
    if isinstance(timing.plan, Steps) and timing.plan.library_calls:
        part = timing.plan.library_calls[0].problem
        problem = replace(part, n=min(part.n, problem.n))
    # A quantised layer's default goes in pieces, whose sizes are not stored.
    sized = isinstance(timing.plan, Steps) or not problem.is_quantised
    product = next((x for x in timing.kernels if not x.name.startswith(_BEFORE_PRODUCT)), None)
    found: list[Occupancy] = []
    for kernel in dict.fromkeys(timing.kernels):
        name = readable(kernel.name)
        named = _TILE_IN_NAME.search(name)
        match = (kernel == product and _TILE_IN_SUMMARY.search(timing.summary)) or named
        tile = (int(match[1]), int(match[2])) if match else None
        # A persistent kernel has a block for each SM, and each block takes many tiles.
        work = math.prod(kernel.grid)
        if tile and sized and kernel == product:
            tiles = math.ceil(problem.m / tile[0]) * math.ceil(problem.n / tile[1])
            work = max(work, tiles * problem.batch)
        found.append(Occupancy(kernel, name, tile, work / sm_count))
    return found


def told_apart(timings: list[Timing]) -> list[str]:
    """Returns the plans' summaries. Where two read the same, each gains what only it has."""

    def words(timing: Timing) -> str:
        plan = timing.plan
        twins = [x.plan for x in timings if x.summary == timing.summary and x.plan != plan]
        if not twins:
            return timing.summary
        if isinstance(plan, Steps):
            return f"{timing.summary} ({', '.join(x.name for x in kernels_of(plan)) or plan.name})"
        own = (f"{k} {v}" for k, v in vars(plan).items() if any(vars(x).get(k) != v for x in twins))
        return f"{timing.summary} ({', '.join(own)})"

    return [*map(words, timings)]


def readable(name: str) -> str:
    """Cuts the arguments from a mangled name. CUTLASS's kernels are known by the first of those."""
    if cutlass := re.search(r"\d(cutlass_\w+?)E", name):
        return cutlass[1]
    words, rest = [], re.sub(r"^_ZN?", "", name)
    while rest != name and (length := re.match(r"\d{1,3}", rest)):
        end = length.end() + int(length[0])
        words.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(words) or name
