"""Races batch-invariant 16-bit layers against vLLM's invariant kernel and cuBLAS's default.

    gemm-tuner tune benchmarks/configs/invariant_llama.yaml --cublas torch \\
        --out benchmarks/generated
    python -m benchmarks.invariant_llama

Each layer gets one log-uniform count from each of so many equal stretches of its range.
"""

import argparse
import math
import random
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch

from benchmarks import tables
from benchmarks.race import Race
from tuner import Runtime

MOST_TOKENS = 2048
STRETCHES = {16: "1 to 16 tokens", 64: "17 to 64", 256: "65 to 256", MOST_TOKENS: "more"}


def weights_for(layer):
    """Copies that total twice the L2 cache, so that no call finds its own there."""
    weight = torch.randn(layer.out_features, layer.in_features, device="cuda").bfloat16()
    count = math.ceil(2 * torch.cuda.get_device_properties().L2_cache_size / weight.nbytes)
    return [weight.clone() for _ in range(max(2, count))]


def gains(race, rt, name, weights, tokens):
    from vllm.model_executor.determinism.batch_invariant import linear_batch_invariant

    x = torch.randn(tokens, weights[0].shape[1], device="cuda").bfloat16()
    methods = {"ours": partial(rt.linear, name), "vLLM": linear_batch_invariant}
    methods["cuBLAS"] = torch.nn.functional.linear
    entrants = {who: [partial(run, x, w) for w in weights] for who, run in methods.items()}
    right, launches = x.float() @ weights[0].float().T, len(weights) * math.ceil(8 / len(weights))
    us = race.times(f"{name} @{tokens}", entrants, launches, right, lambda _: 2**-7)
    print(f"{f'{name} @{tokens}':30}", *(f"{us[x]:8.1f}" for x in methods), flush=True)
    return us["vLLM"] / us["ours"], us["cuBLAS"] / us["ours"]


def main(asked):
    module, rng = tables.table("invariant_llama", asked.out), random.Random(asked.seed)
    rt, race, groups = Runtime(module, mode="insist"), Race(compile_only=False), defaultdict(list)
    print(f"{'us':30} {'ours':>8} {'vLLM':>8} {'cuBLAS':>8}")
    for name in (x for x in module.linear_layers if x.startswith("llama")):
        weights = weights_for(module.linear_layers[name])
        for index in range(asked.samples):
            tokens = int((MOST_TOKENS + 1) ** ((index + rng.random()) / asked.samples))
            stretch = next(words for most, words in STRETCHES.items() if tokens <= most)
            both = gains(race, rt, name, weights, tokens)
            for group in ("all", stretch, name):
                groups[group].append(both)
    print(f"{'our speed over':39} {'vLLM':>8} {'cuBLAS':>8}")
    for group in sorted(groups, key=lambda x: x.startswith("llama")):
        means = (geometric_mean(x) for x in zip(*groups[group], strict=True))
        print(f"{group:39}", *(f"{x:7.3f}x" for x in means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=tables.OUT, help="where the table was tuned")
    parser.add_argument("--samples", type=int, default=22, help="counts for each layer")
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
