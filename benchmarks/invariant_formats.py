"""Times what `batch_invariant` costs quantised layers and experts.

    python -m benchmarks.invariant_formats

It tunes a config with the key and without, and then races each pair of winners. Options that it
does not know go to `gemm-tuner tune`.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks import tables
from tuner.backends import open_backend
from tuner.config import load_config
from tuner.core.plans.plan import kernels_of
from tuner.results.store import Store
from tuner.tuning.measure.bench import WARM_UP_US, open_bench

CONFIG, ROUNDS = tables.config_of("invariant_formats"), 11


def tune(out, options):
    out.mkdir(parents=True, exist_ok=True)
    usual = out / "usual.yaml"
    usual.write_text(CONFIG.read_text().replace("batch_invariant: true\n", ""))
    command = sys.executable, "-m", "tuner", "tune", CONFIG, usual, "--out", out, *options
    subprocess.run(command, check=True, stdout=sys.stderr)


def race(out):
    backend, model = open_backend(), load_config(CONFIG)
    results = Store(out).load(backend.target).items()
    winners = {(p, own.batch_invariant): x.winner.plan for (p, own), x in results}
    backend.compiler.start(x for plan in winners.values() for x in kernels_of(plan))
    shares, usual = defaultdict(lambda: defaultdict(list)), load_config(out / "usual.yaml")
    print(f"{'us':28} {'usual':>8} {'invariant':>9}")
    for call in model.calls:
        plans = [winners[call.problem, x] for x in (False, True)]
        p = call.problem
        with open_bench(backend, p, usual.conditions.at(p)) as bench:
            rounds = bench.rounds(plans, ROUNDS, warm_up_us=WARM_UP_US)
        before, after = (median(rounds[x]) for x in plans)
        print(f"{f'{call.layer} @{p.n}':28} {before:8.1f} {after:9.1f}", flush=True)
        shares[f"{p.quantization}{' experts' if p.experts else ''}"][p.n].append(before / after)
    counts = sorted({x.problem.n for x in model.calls})
    print(f"{'share of the usual speed':28}", *(f"{n:6}" for n in counts), f"{'all':>6}")
    for kind, by_count in shares.items():
        means = [geometric_mean(by_count[n]) for n in counts]
        print(f"{kind:28}", *(f"{x:6.3f}" for x in (*means, geometric_mean(means))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default="build/invariant_formats")
    asked, options = parser.parse_known_args()
    tune(asked.out, options)
    race(asked.out)
