"""Times what an eager call to `Runtime` costs the host, beside `F.linear` on the same sizes.

From the top folder, in PyTorch's environment: python -m benchmarks.call_cost
"""

import random
import time
from statistics import median

import torch
from torch.nn import functional

from benchmarks.expert_samples import inputs_for, stacks_for
from benchmarks.tables import table
from tuner import Packed, Runtime

CALLS, ROUNDS = 64, 101  # so few calls never fill the GPU's queue


def host_us(calls):
    """Medians of rounds that take turns in a shuffled order."""
    times = {call: [] for call in calls}
    for _ in range(ROUNDS):
        for call in random.sample(calls, len(calls)):
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            times[call].append(1e6 * (time.perf_counter() - start) / CALLS)
            torch.cuda.synchronize()
    return [median(own) for own in times.values()]


def show(what, rt, ours, theirs):
    ours_us, theirs_us = host_us([ours, theirs])
    ratio, reason = ours_us / theirs_us, rt.last_call().reason
    print(f"{what:24} {ours_us:6.1f} us {theirs_us:6.1f} us {ratio:5.2f}x  {reason}")


def linear(what, table, name, tokens, given_out=False, bound=False):
    rt, layer = Runtime(table), table.linear_layers[name]
    out, in_, dtype = layer.out_features, layer.in_features, torch.bfloat16
    x, weight = torch.randn(tokens, in_, dtype=dtype), torch.randn(out, in_, dtype=dtype)
    y = torch.empty(tokens, out, dtype=dtype) if given_out else None
    own = weight
    if layer.quantization != "none":
        nibbles = torch.randint(256, (out, in_ // 2), dtype=torch.uint8)
        own = Packed("int4", nibbles, torch.rand(out, in_ // 128, dtype=dtype))
    if bound:
        joined = rt.bind(name, own)
        return what, rt, lambda: joined(x), lambda: functional.linear(x, weight)
    return what, rt, lambda: rt.linear(name, x, own, out=y), lambda: functional.linear(x, weight)


def experts(name):
    """Beside one product, though it stands for many of PyTorch's calls."""
    suite = table("experts_suite")
    rt, layer = Runtime(suite), suite.expert_layers[name]
    inputs, weights = inputs_for(layer, 1, 1)[0], [x.ours() for x in stacks_for(layer)]
    one = weights[0][0]
    return (
        "experts",
        rt,
        lambda: rt.experts(name, *inputs, *weights),
        lambda: functional.linear(inputs.x, one),
    )


@torch.no_grad()
def main():
    torch.compile(abs)  # once Dynamo is loaded, each call has to keep it out
    with torch.device("cuda"):
        cases = [
            linear("1 token", table("hf_llama32_1b"), "self_attn_q_proj", 1),
            linear("with out=", table("hf_llama32_1b"), "self_attn_q_proj", 1, given_out=True),
            linear("a bound layer", table("hf_llama32_1b"), "self_attn_q_proj", 1, bound=True),
            linear("256 tokens", table("hf_llama32_1b"), "self_attn_q_proj", 256),
            linear("an untuned count", table("hf_llama32_1b"), "self_attn_q_proj", 3),
            linear("int4", table("hf_llama32_1b_int4"), "self_attn_q_proj", 1),
            experts("qwen"),
        ]
    print(f"{'':24} {'Runtime':>9} {'F.linear':>9}")
    for case in cases:
        show(*case)


if __name__ == "__main__":
    main()
