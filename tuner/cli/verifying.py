"""`gemm-tuner verify`."""

import json
import math
import random
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

from tuner import backends
from tuner.backends.interface import Backend
from tuner.cli.console import Progress, plural, print_table, say
from tuner.cli.listing import describe
from tuner.cli.models import announce, label, load_model, say_caveats, say_if_withdrawn, select
from tuner.core.errors import DeviceError, NotTunedError, TunerError
from tuner.core.model import Call
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.results.result import RangeResult, Result
from tuner.core.tokens import Counts, TokenRange
from tuner.results.store import Store
from tuner.tuning.verify import Verdict, draw, verify, verify_count

_BASELINES = {
    "default": "the default",
    "library": "the best library plan",
    "classic": "the best classic id",
    "autotune": "CUBLAS_GEMM_AUTOTUNE",
    "heuristics": "the best of 8 heuristics",
    "scale_modes": "cuBLASLt's own choice, after any rounding of x",
    "rounded_up": "rounding up to a tuned power of two",
}
_UNTUNED = Verdict("untuned", reason="it is not tuned on this target, or only in part")


@dataclass(frozen=True)
class VerifyOptions:
    only: list[str]
    samples: int
    seed: int | None
    as_json: bool


@dataclass
class _Case:
    """A problem, or one count that was drawn from a range."""

    calls: list[Call]
    result: Result | RangeResult | None
    draws: int = 1
    verdict: Verdict = _UNTUNED

    def judge(self, backend: Backend, faults: Faults) -> None:
        try:
            if isinstance(self.result, RangeResult) and (tokens := self.calls[0].tokens):
                self.verdict = verify_count(self.result, tokens.last, backend, faults)
            elif isinstance(self.result, Result):
                self.verdict = verify(self.result, backend, faults)
        except DeviceError:
            raise
        except TunerError as error:
            self.verdict = Verdict("failed", reason=str(error))


def run(path: Path, out: Path, request: VerifyOptions, device: int, cublas: str | None) -> None:
    chosen = select([load_model(path)], request.only)
    say_caveats(chosen)
    backend = backends.open_backend(device, cublas, True)
    announce(backend.target, backend.blas.path, cublas)
    known = (store := Store(out)).read(backend.target)
    coverage, faults = Coverage(known.results), Faults(known.faults)
    results = {key: coverage.results_for(calls[0], key[1]) for key, calls in chosen.items()}
    if not any(results.values()):
        raise NotTunedError(f"{out} has no results for {path} on {backend.target}; tune it first")

    seed = random.randrange(10**6) if request.seed is None else request.seed
    cases = [
        case
        for key, calls in chosen.items()
        for result in (*results[key], *[None] * (not coverage.whole(calls[0], key[1])))
        for case in _cases(calls, result, request.samples, seed)
    ]
    if sampled := any(isinstance(key[0], TokenRange) and results[key] for key in results):
        say(f"drawing {plural(request.samples, 'count')} from each range, with --seed {seed}")
    with Progress(len(cases)) as progress:
        for case in cases:
            progress.begin(label(case.calls))
            case.judge(backend, faults)
            progress.end()

    means = {name: mean for name in _BASELINES if (mean := _mean(cases, name))}
    if request.as_json:
        problems = [describe(x.calls[0]) | {"draws": x.draws} | asdict(x.verdict) for x in cases]
        report = {"target": asdict(backend.target), "seed": seed if sampled else None}
        print(json.dumps(report | {"speedup": means, "problems": problems}, indent=2))
    else:
        _print(cases, means)

    for case in cases:
        if case.verdict.reason:
            kind = "warning" if case.verdict.status == "ok" else "error"
            say(f"{kind}: {label(case.calls)}: {case.verdict.reason}")
    if found := [x for x in faults if x not in {*known.faults}]:
        store.save(backend.target, faults=found)
        say_if_withdrawn(known, store.read(backend.target))
    if bad := sum(case.verdict.status != "ok" for case in cases):
        raise TunerError(f"{bad} of {plural(len(cases), 'problem')} failed")


def _cases(
    calls: list[Call], result: Result | RangeResult | None, samples: int, seed: int
) -> list[_Case]:
    if not isinstance(result, RangeResult) or calls[0].subject == calls[0].problem:
        return [_Case(calls, result)]
    return [
        _Case(
            [replace(x, tokens=Counts(n, n), problem=result.range.at(n)) for x in calls],
            result,
            draws,
        )
        for n, draws in draw(result.range.counts, samples, seed).items()
    ]


def _mean(cases: list[_Case], over: str) -> float | None:
    """A count weighs as often as it was drawn."""
    pairs = [(math.log(ratio), x.draws) for x in cases if (ratio := x.verdict.speedup(over))]
    return round(math.exp(fmean(*zip(*pairs, strict=True))), 4) if pairs else None


def _print(cases: list[_Case], means: dict[str, float]) -> None:
    timed = {method for case in cases for method in case.verdict.microseconds}
    methods = [method for method in ("winner", *_BASELINES, "reading") if method in timed]

    def row(case: _Case) -> list[str]:
        times = (case.verdict.microseconds.get(method) for method in methods)
        speedup = case.verdict.speedup("default")
        return [
            *(label(case.calls), str(case.calls[0].subject)),
            *(f"{time:.2f}" if time else "-" for time in times),
            *(f"{speedup:.3f}x" if speedup else "-", case.verdict.status),
        ]

    headers = "layer", "problem", *(f"{method} us" for method in methods), "speed-up", "status"
    print_table(("layer", "problem", "status"), headers, map(row, cases))
    for name, mean in means.items():
        print(f"geometric mean: {mean:.3f}x over {_BASELINES[name]}")
