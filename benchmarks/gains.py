"""Sums up a report of `gemm-tuner verify --json`, by token count and by layer. From the top folder:

gemm-tuner verify benchmarks/configs/reference_suite.yaml --out benchmarks/generated --json |
    python -m benchmarks.gains
python -m benchmarks.gains report.json --only llama70b_tp8 --bands 1 16 64 256
"""

import argparse
import json
import sys
from bisect import bisect_left
from collections import defaultdict
from statistics import geometric_mean

BANDS = [16, 64, 256]
METHODS = "winner", "library", "reading", "rounded_up"


def speedups(problems, method):
    """Over the default. A count of a range weighs as often as it was drawn."""
    times = [x["microseconds"] for x in problems for _ in range(x["draws"])]
    return [x["default"] / x[method] for x in times if method in x]


def groups(problems, bands):
    labels = [
        f"{below + 1} to {last} tokens" if below + 1 < last else f"at {last}"
        for below, last in zip([0, *bands], bands, strict=False)
    ] + ["more"]
    by_band, by_layer = {label: [] for label in labels}, defaultdict(list)
    for problem in problems:
        if problem["tokens"]:  # a plain BLAS call has none
            by_band[labels[bisect_left(bands, problem["tokens"])]].append(problem)
        by_layer[problem["name"]].append(problem)
    return [("all", problems), *(x for x in by_band.items() if x[1]), *by_layer.items()]


def show(problems, bands=BANDS):
    methods = [x for x in METHODS if speedups(problems, x)]
    print(f"{'over the default':24} {'timed':>5}", *(f"{x:>10}  worst" for x in methods))
    for label, own in groups(problems, bands):
        each = (speedups(own, method) for method in methods)
        cells = (f"{geometric_mean(x):9.3f}x {min(x):5.3f}x" if x else " " * 17 for x in each)
        print(f"{label:24} {len(speedups(own, 'winner')):5}", *cells, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("report", nargs="?", type=argparse.FileType(), default=sys.stdin)
    parser.add_argument("--only", default="", help="the layers whose names start so")
    parser.add_argument("--bands", type=int, nargs="+", default=BANDS, help="each one's last count")
    asked = parser.parse_args()
    listed = [x for x in json.load(asked.report)["problems"] if x["name"].startswith(asked.only)]
    if not listed:
        sys.exit(f"no layer's name starts with {asked.only}")
    if bad := sorted({f"{x['name']} is {x['status']}" for x in listed if x["status"] != "ok"}):
        sys.exit(f"a mean would hide that {', '.join(bad)}")
    show(listed, sorted(asked.bands))
