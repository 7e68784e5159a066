"""Runs Llama-3-8B's linear layers from the generated table, checks them, and times them beside
the default, both inside CUDA graphs. From the top folder:

    .venv/bin/python -m examples.transformer_layer
"""

import math
import sys
import time
from statistics import geometric_mean, median

import ml_dtypes
import numpy as np

from generated import llama3_8b
from tuner import Runtime

# The runtime chooses which cuBLAS is loaded, so it comes before CuPy, which may choose another.
tuned, plain = Runtime(llama3_8b), Runtime(llama3_8b, mode="off")

import cupy  # noqa: E402

ROUNDS = 21
TOKENS = 1, 3, 7, 13, 27, 55, 110, 219, 437, 875, 1750
stream = cupy.cuda.Stream(non_blocking=True)
pool = np.random.default_rng(0).uniform(-1, 1, 1_000_003).astype(ml_dtypes.bfloat16)


def random_matrix(rows, cols):
    return np.resize(pool, (rows, cols))


def capture(runtime, name, x, weights, y):
    residual = y if llama3_8b.linear_layers[name].residual else None
    stream.begin_capture()
    for weight in weights:
        runtime.linear(name, x, weight, out=y, residual=residual)
    return stream.end_capture()


def time_graphs(graphs):
    """Median microseconds for each, from replays that take turns."""
    # After 60 ms or so of hard work the card lowers its clock, which must not split the rounds.
    warm = time.monotonic() + 0.1
    while time.monotonic() < warm:
        for graph in graphs:
            graph.launch(stream)
        stream.synchronize()
    marks = [stream.record()]
    for graph in graphs * ROUNDS:
        graph.launch(stream)
        marks.append(stream.record())
    stream.synchronize()
    times = list(map(cupy.cuda.get_elapsed_time, marks, marks[1:]))
    return [1e3 * median(times[i :: len(graphs)]) for i in range(len(graphs))]


def run_layer(name, layer, counts):
    host_weight = random_matrix(layer.out_features, layer.in_features)
    # A model reads each weight once a step, so timing rotates through more than the cache holds.
    copies = math.ceil(2 * cupy.cuda.Device().attributes["L2CacheSize"] / host_weight.nbytes)
    weights = [cupy.asarray(host_weight) for _ in range(copies)] * math.ceil(32 / copies)
    for tokens in counts:
        host_x = random_matrix(tokens, layer.in_features)
        x = cupy.asarray(host_x)
        expected = host_x.astype(np.float64) @ host_weight[-64:].astype(np.float64).T
        if layer.residual:
            residual = random_matrix(tokens, layer.out_features)
            y = tuned.linear(name, x, weights[0], residual=cupy.asarray(residual))
            expected += residual[:, -64:].astype(np.float64)
        else:
            y = tuned.linear(name, x, weights[0])
        got = y.get()[:, -64:].astype(np.float64)
        np.testing.assert_allclose(got, expected, rtol=2**-7, atol=0.02)

        graphs = [capture(runtime, name, x, weights, y) for runtime in (plain, tuned)]
        plain_us, tuned_us = (total / len(weights) for total in time_graphs(graphs))
        print(f"{name:10} {tokens:6} {plain_us:10.2f} {tuned_us:10.2f} {plain_us / tuned_us:8.3f}x")
        yield plain_us / tuned_us


if not (match := tuned.match()):
    sys.exit(match.reason)
print(f"{match.reason}\nlayer      tokens   plain us   tuned us  speed-up")
speedups = []
with stream:
    for name, layer in llama3_8b.linear_layers.items():
        counts = [n for n in TOKENS if llama3_8b.find(match.table, name, n)]
        speedups += run_layer(name, layer, counts)
print(f"geometric mean: {geometric_mean(speedups):.3f}x on {len(speedups)} problems, all right")
