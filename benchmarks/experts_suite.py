"""Times a generated table's experts layers beside transformers' and Humming's, from a bf16 x.

From the top folder, in PyTorch's environment, with `humming-kernels` installed:

    python -m benchmarks.experts_suite
    python -m benchmarks.experts_suite --peers grouped_mm --layers qwen mixtral
    python -m benchmarks.experts_suite hf_qwen3_moe --tokens 1 32
"""

import argparse
import math
from collections import defaultdict
from statistics import geometric_mean

import torch

from benchmarks import tables
from benchmarks.expert_peers import PEERS
from benchmarks.expert_samples import copy_of, inputs_for, reference, stacks_for
from benchmarks.quantised_suite import graph_of, replay_us
from tuner import Runtime

OURS = "gemm-tuner"
LEAST_LAUNCHES, REPLAY_US, BYTES_PER_US = 8, 1500, 3e6
# Of the output's norm. A method that rounds to FP8 does so before both products.
MOST_ERROR, MOST_FP8_ERROR = 2**-6, 2**-3


def attempt(what, work, *arguments):
    """None if it fails, so that the other methods are still timed."""
    try:
        return work(*arguments)
    except Exception as error:
        print(f"{what} is missing: {type(error).__name__}: {error}", flush=True)
        return None


def with_copies(method, layer, stacks, counts, copies):
    if not (found := method(layer, stacks, counts)):
        return None
    weights, copy, call = found
    return call, [weights, *([*map(copy, weights)] for _ in range(copies - 1))]


def checked_graph(entrant, inputs, right, most_error, stream):
    call, copies = entrant
    calls = [call(copies[i % len(copies)], each) for i, each in enumerate(inputs)]
    if not (error := (calls[-1]() - right).norm() / right.norm()) < most_error:
        raise ArithmeticError(f"it is off by {error:.1e} of the output's norm")
    torch.cuda.synchronize()
    # The calls keep alive whatever the graph reads.
    return graph_of(calls, len(calls), stream), calls


def race(name, layer, methods, counts, stream):
    """For each token count, the time of each method that ran."""
    stacks = stacks_for(layer)
    one_expert = sum(x.nbytes for x in stacks) / layer.experts
    # Twice the L2 cache is read before a copy's turn comes again.
    cache = torch.cuda.get_device_properties().L2_cache_size
    copies = 1 + math.ceil(2 * cache / (layer.top_k * one_expert))
    entrants = {
        who: attempt(f"{name}: {who}", with_copies, method, layer, stacks, counts, copies)
        for who, method in methods.items()
    }
    for tokens in counts:
        floor_us = min(layer.experts, tokens * layer.top_k) * one_expert / BYTES_PER_US
        launches = max(LEAST_LAUNCHES, round(REPLAY_US / (5 + floor_us)))
        inputs = inputs_for(layer, tokens, launches)
        right, graphs = reference(stacks, inputs[-1]), {}
        for who, entrant in entrants.items():
            rounds = layer.quantize_inputs if who == OURS else layer.quantization.startswith("fp8")
            check = inputs, right, MOST_FP8_ERROR if rounds else MOST_ERROR, stream
            what = f"{name} @{tokens}: {who}"
            if entrant and (graph := attempt(what, checked_graph, entrant, *check)):
                graphs[who] = graph
        torch.cuda.synchronize()
        times = replay_us([graph for graph, _ in graphs.values()])
        yield tokens, {who: us / launches for who, us in zip(graphs, times, strict=True)}


def gain(times):
    others = [us for who, us in times.items() if who != OURS]
    return min(others) / times[OURS] if others and OURS in times else None


def main(table, names, peers, asked):
    rt, stream = Runtime(table, mode="insist"), torch.cuda.Stream()
    if not (match := rt.match()):
        raise SystemExit(match.reason)
    if unknown := {*names} - {*table.expert_layers}:
        raise SystemExit(f"no layer is named {unknown.pop()}; try {', '.join(table.expert_layers)}")
    torch.manual_seed(0)
    columns, gains, complete = (OURS, *peers), defaultdict(list), True
    print(f"{'us a call':22}", *(f"{x:>11}" for x in columns), " over best")
    for name in names or table.expert_layers:

        def call(weights, inputs, name=name):
            return lambda: rt.experts(name, *inputs, *weights)

        def ours(layer, stacks, counts, call=call):
            return [x.ours() for x in stacks], copy_of, call

        counts = sorted(asked or {x.last_tokens for x in match.table.rows if x.layer == name})
        methods = {OURS: ours} | {x: PEERS[x] for x in peers}
        for tokens, times in race(name, table.expert_layers[name], methods, counts, stream):
            cells = [f"{times[x]:11.2f}" if x in times else f"{'-':>11}" for x in columns]
            if ratio := gain(times):
                gains[tokens].append(ratio)
                cells.append(f"{ratio:9.3f}x")
            print(f"{f'{name} @{tokens}':22}", *cells, flush=True)
            complete &= OURS in times
    print("geometric means, over the best peer")
    for tokens, ratios in sorted(gains.items()):
        print(f"@{tokens:<5} {geometric_mean(ratios):6.3f}x  of {len(ratios)} layers")
    if not complete:
        raise SystemExit(f"{OURS} itself is missing above")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "table", nargs="?", default="experts_suite", help="a config in benchmarks/configs/"
    )
    parser.add_argument("--layers", nargs="+", default=[], help="default: all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[*PEERS])
    parser.add_argument("--tokens", nargs="+", type=int, help="default: the last of each row")
    arguments = parser.parse_args()
    module = tables.table(arguments.table)
    main(module, arguments.layers, arguments.peers, arguments.tokens)
