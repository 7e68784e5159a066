"""Times a generated table's FP8 or int4 layers beside PyTorch's and Humming's, from a bf16 x.

From the top folder, in PyTorch's environment, with `humming-kernels` installed:

    python -m benchmarks.quantised_suite fp8_suite
    python -m benchmarks.quantised_suite int4_suite --tokens 2048 --peers bf16
"""

import argparse
from collections import defaultdict
from statistics import geometric_mean, median

import torch

from benchmarks import fp8_peers, int4_peers, tables
from benchmarks.samples import samples_for
from tuner import Runtime

ROUNDS, REPLAY_US = 15, 1500
# An FP8 method may round x, which costs under 2^-5 of the output's norm.
MOST_ERROR = 2**-4


def graph_of(calls, launches, stream):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        calls[0]()
        graph.capture_begin()
        try:
            for i in range(launches):
                calls[i % len(calls)]()
        finally:
            graph.capture_end()
    return graph


def replay_us(graphs):
    """Medians of replays that take turns, each after L2 has been cleared."""
    other, marks = torch.zeros(64 << 20, device="cuda"), []
    for graph in graphs * (3 + ROUNDS):
        marks.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
        other.sum()
        marks[-1][0].record()
        graph.replay()
        marks[-1][1].record()
    torch.cuda.synchronize()
    times = [1e3 * start.elapsed_time(stop) for start, stop in marks[3 * len(graphs) :]]
    return [median(times[i :: len(graphs)]) for i in range(len(graphs))]


def race(methods, copies, tokens, stream):
    m, k = copies[0].widened.shape
    x = torch.randn(tokens, k, device="cuda", dtype=torch.bfloat16)
    launches = max(len(copies), round(REPLAY_US / (3 + m * k * max(1 / 3e6, tokens / 6e8))))
    right, graphs = x.float() @ copies[0].widened.t(), []
    for name, method in methods.items():
        calls = [method(sample, x) for sample in copies]
        if not (error := (calls[0]() - right).norm() / right.norm()) < MOST_ERROR:
            raise SystemExit(f"{name} is off by {error:.1e} of the output's norm")
        torch.cuda.synchronize()
        graphs.append(graph_of(calls, launches, stream))
    torch.cuda.synchronize()
    return [us / launches for us in replay_us(graphs)]


def show(label, rows):
    """Geometric means. Each layer is held to its own fastest peer."""
    times = map(geometric_mean, zip(*rows, strict=True))
    gain = geometric_mean(min(peers) / ours for ours, *peers in rows)
    print(f"{label:28}", *(f"{us:11.2f}" for us in times), f"{gain:9.3f}x")


def main(table, counts, peers, only):
    is_fp8 = all(x.quantization.startswith("fp8") for x in table.linear_layers.values())
    known = (fp8_peers if is_fp8 else int4_peers).PEERS
    peers = peers or [*known][:2]
    if not {*peers} <= {*known}:
        raise SystemExit(f"this table's peers are {', '.join(known)}")
    rt, stream = Runtime(table, mode="insist"), torch.cuda.Stream()
    by_count = defaultdict(list)
    print(f"{'us a call':28}", *(f"{x:>11}" for x in ("gemm-tuner", *peers)), " over best")
    for name, layer in table.linear_layers.items():
        if only and layer.quantization != only:
            continue
        copies = samples_for(layer)
        methods = {"gemm-tuner": lambda w, x, name=name: lambda: rt.linear(name, x, w.packed)}
        for tokens in counts:
            times = race(methods | {x: known[x] for x in peers}, copies, tokens, stream)
            by_count[layer.quantization, tokens].append(times)
            show(f"{name} @{tokens}", [times])
    print("geometric means")
    for (quantization, tokens), rows in by_count.items():
        show(f"{quantization} @{tokens}", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("table", help="a config in benchmarks/configs/")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 64, 256])
    parser.add_argument("--peers", nargs="+", help="default: PyTorch's and Humming")
    parser.add_argument("--only", default="", help="one format of the table's, such as int4_g128")
    arguments = parser.parse_args()
    main(
        tables.table(arguments.table),
        arguments.tokens,
        arguments.peers,
        arguments.only,
    )
