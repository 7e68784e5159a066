"""`gemm-tuner verify`."""

import json
import random
from dataclasses import asdict
from typing import Annotated

import typer

from tuner import backends
from tuner.cli.common.configs import load_model, select
from tuner.cli.common.console import Progress, plural, print_table, say
from tuner.cli.common.notes import announce, say_caveats, say_if_withdrawn
from tuner.cli.common.options import GENERATED, Config, Cublas, Json, Only, Out
from tuner.cli.shapes import describe
from tuner.core.errors import NotTunedError, TunerError
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.tokens import TokenRange
from tuner.results.store import Store
from tuner.tuning.agenda import label
from tuner.tuning.verify import Case, cases_of, mean_speedup, methods


def run(
    config: Config,
    out: Out = GENERATED,
    as_json: Json = False,
    only: Only = None,
    samples: Annotated[
        int, typer.Option(min=1, max=10**6, help="How many token counts to draw from each range.")
    ] = 100,
    seed: Annotated[
        int | None, typer.Option(help="Repeats a draw. By default each run draws other counts.")
    ] = None,
    device: Annotated[int, typer.Option(min=0, help="The GPU's index.")] = 0,
    cublas: Cublas = None,
) -> None:
    chosen = select([load_model(config)], only or [])
    say_caveats(chosen)
    backend = backends.open_backend(device, cublas, True)
    announce(backend.target, backend.blas.path, cublas)
    known = (store := Store(out)).read(backend.target)
    coverage, faults = Coverage(known.results), Faults(known.faults)
    results = {key: coverage.results_for(calls[0], key[1]) for key, calls in chosen.items()}
    if not any(results.values()):
        raise NotTunedError(f"{out} has no results for {config} on {backend.target}; tune it first")

    seed = random.randrange(10**6) if seed is None else seed
    cases: list[Case] = []
    for key, calls in chosen.items():
        cases += (x for result in results[key] for x in cases_of(calls, result, samples, seed))
        if not coverage.whole(calls[0], key[1]):
            cases.append(Case(calls, None))
    if sampled := any(isinstance(key[0], TokenRange) and results[key] for key in results):
        say(f"drawing {plural(samples, 'count')} from each range, with --seed {seed}")
    with Progress(len(cases)) as progress:
        for case in cases:
            progress.begin(label(case.calls))
            case.judge(backend, faults)
            progress.end()

    means = {name: mean for name in methods() if (mean := mean_speedup(cases, name))}
    if as_json:
        problems = [describe(x.calls[0]) | {"draws": x.draws} | asdict(x.verdict) for x in cases]
        report = {"target": asdict(backend.target), "seed": seed if sampled else None}
        print(json.dumps(report | {"speedup": means, "problems": problems}, indent=2))
    else:
        _print(cases, means)

    for case in cases:
        if case.verdict.reason:
            kind = "warning" if case.verdict.status == "ok" else "error"
            say(f"{kind}: {label(case.calls)}: {case.verdict.reason}")
    stored = {*known.faults}
    if found := [x for x in faults if x not in stored]:
        store.save(backend.target, faults=found)
        say_if_withdrawn(known, store.read(backend.target))
    if bad := sum(case.verdict.status != "ok" for case in cases):
        raise TunerError(f"{bad} of {plural(len(cases), 'problem')} failed")


def _print(cases: list[Case], means: dict[str, float]) -> None:
    timed = {method for case in cases for method in case.verdict.microseconds}
    columns = [method for method in ("winner", *methods(), "reading") if method in timed]

    def row(case: Case) -> list[str]:
        times = (case.verdict.microseconds.get(method) for method in columns)
        speedup = case.verdict.speedup("default")
        return [
            *(label(case.calls), str(case.calls[0].subject)),
            *(f"{time:.2f}" if time else "-" for time in times),
            *(f"{speedup:.3f}x" if speedup else "-", case.verdict.status),
        ]

    headers = "layer", "problem", *(f"{method} us" for method in columns), "speed-up", "status"
    print_table(("layer", "problem", "status"), headers, map(row, cases))
    for name, mean in means.items():
        print(f"geometric mean: {mean:.3f}x over {methods()[name]}")
