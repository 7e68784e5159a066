"""Times what `batch_invariant` costs the suites' quantised layers and experts.

    python -m benchmarks.invariant_formats

It sweeps each problem under invariance, and races that winner against the usual one. That is the
stored one if the card has results, and is otherwise swept too.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks import tables
from tuner.backends import open_backend
from tuner.config import load_config
from tuner.core.results.result import Effort
from tuner.results.store import Store
from tuner.tuning.measure.bench import WARM_UP_US, open_bench
from tuner.tuning.sweep import sweep

SUITES = "fp8_suite", "int4_suite", "nvfp4_suite", "int8_suite", "experts_suite"
ROUNDS = 11


def share_of_usual_speed(backend, stored, p, conditions, effort):
    usual = stored.get(p) or sweep(p, backend, conditions, effort=effort)
    own = sweep(p, backend, replace(conditions, batch_invariant=True), effort=effort)
    plans = usual.winner.plan, own.winner.plan
    with open_bench(backend, p, conditions) as bench:
        rounds = bench.rounds(plans, ROUNDS, warm_up_us=WARM_UP_US)
    return [median(rounds[x]) for x in plans]


def main(asked):
    backend, shares = open_backend(library=asked.cublas), defaultdict(lambda: defaultdict(list))
    results = Store(tables.OUT).load(backend.target).items()
    stored = {p: x for (p, own), x in results if not (own.overlap or own.batch_invariant)}
    print(f"{'us':44} {'usual':>8} {'invariant':>9}")
    for suite in asked.suites:
        model = load_config(tables.config_of(suite))
        calls = (x for x in model.calls if x.problem.n in asked.tokens)
        for call in (x for x in calls if not asked.layers or x.layer in asked.layers):
            p = call.problem
            usual, own = share_of_usual_speed(
                backend, stored, p, model.conditions.at(p), asked.effort
            )
            print(f"{f'{suite} {call.layer} @{p.n}':44} {usual:8.1f} {own:9.1f}", flush=True)
            shares[f"{p.quantization}{' experts' if p.experts else ''}"][p.n].append(usual / own)
    print(f"{'share of the usual speed':28}", *(f"{n:6}" for n in asked.tokens))
    for kind, by_count in shares.items():
        means = (geometric_mean(by_count[n] or [float("nan")]) for n in asked.tokens)
        print(f"{kind:28}", *(f"{x:6.3f}" for x in means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--suites", nargs="+", default=SUITES, help="configs in benchmarks/configs/")
    add("--layers", nargs="+", help="runs only these")
    add("--tokens", type=int, nargs="+", default=[1, 16, 64, 256])
    add("--effort", type=Effort, default=Effort.NORMAL)
    add("--cublas", help="as for gemm-tuner tune")
    main(parser.parse_args())
