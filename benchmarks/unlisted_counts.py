"""Times what a table runs at counts that it does not list, beside what tuning them would give.

    gemm-tuner tune benchmarks/configs/few_counts.yaml --out build/few_counts
    python -m benchmarks.unlisted_counts

Layers are summed up by the first word of their names.
"""

import argparse
import math
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks import tables
from tuner.backends import open_backend
from tuner.core.plans.plan import DEFAULT
from tuner.kernels.workspace import Fitted
from tuner.runtime.rows import RowIndex, bands_for, rows_for
from tuner.runtime.tables import load
from tuner.tuning.measure.bench import WARM_UP_US, open_bench
from tuner.tuning.sweep import sweep

MOST_TOKENS, ROUNDS = 4096, 11


def problems(loaded, samples, seed):
    """Each layer gets one log-uniform count from each of so many equal stretches."""
    rng = random.Random(seed)
    for name, layer in loaded.named.items():
        for index in range(samples):
            count = math.ceil(MOST_TOKENS ** ((index + rng.random()) / samples))
            yield name, layer.problem(count)


def first_plan(p, *kinds):
    rows = (row for kind in kinds for row in RowIndex(kind).covering(p))
    return next((row.steps or DEFAULT for row in rows), None)


def main(asked):
    backend, loaded = open_backend(library=asked.cublas), load(tables.table(asked.table, asked.out))
    own = [rows_for(x, backend.target) for x in (loaded.rows, loaded.neighbours)]
    if not own[0]:
        raise SystemExit(f"{asked.table} is not tuned for {backend.target}")
    bands, ratios = bands_for(loaded, backend.compiler.architecture), defaultdict(list)
    print(f"{'':32} {'tuned, us':>10} {'the table':>10} {'no table':>10}")
    for name, p in problems(loaded, asked.samples, asked.seed):
        conditions = Fitted().at(p)
        plans = [sweep(p, backend, conditions).winner.plan]
        # Beyond its last band, a layer runs what the bench's default is too.
        plans += [first_plan(p, *kinds) or DEFAULT for kinds in ((*own, bands), (bands,))]
        room = max(conditions.workspace_bytes, loaded.conditions.workspace_bytes)
        with open_bench(backend, p, replace(conditions, workspace_bytes=room)) as bench:
            if wrong := next(filter(None, map(bench.check.full, plans)), None):
                raise SystemExit(f"{name} @{p.n}: {wrong}")
            rounds = bench.rounds(plans, ROUNDS, warm_up_us=WARM_UP_US)
        tuned, *others = (median(rounds[x]) for x in plans)
        ratios[name.split("_")[0]].append([x / tuned for x in others])
        cells = (f"{x / tuned:9.2f}x" for x in others)
        print(f"{f'{name} @{p.n}':32} {tuned:10.1f}", *cells, flush=True)
    for group, rows in ratios.items():
        for words, sum_up in (("mean", geometric_mean), ("worst", max)):
            cells = (f"{sum_up(x):9.2f}x" for x in zip(*rows, strict=True))
            print(f"{f'{group}, {words} of {len(rows)}':43}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("table", nargs="?", default="few_counts", help="a config in benchmarks/configs/")
    add("--out", type=Path, default="build/few_counts", help="where the table was tuned")
    add("--samples", type=int, default=6, help="counts for each layer")
    add("--seed", type=int, default=0)
    add("--cublas", help="as for gemm-tuner tune")
    main(parser.parse_args())
