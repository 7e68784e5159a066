"""`gemm-tuner verify`."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from tuner.cli.console import plural, print_table, progress, say
from tuner.cli.listing import describe
from tuner.cli.models import Key, label, load_model, open_gpu, select
from tuner.errors import DeviceError, NotTunedError, TunerError
from tuner.model import Call
from tuner.store import Store
from tuner.verify import Verdict, verify

_BASELINES = {
    "default": "the default",
    "library": "the best library plan",
    "classic": "the best classic id",
    "autotune": "CUBLAS_GEMM_AUTOTUNE",
    "heuristics": "the best of 8 heuristics",
}


def run(
    path: Path, out: Path, as_json: bool, only: list[str], device: int, cublas: str | None
) -> None:
    chosen = select([load_model(path)], only)
    backend = open_gpu(device, cublas)
    results = Store(out).load(backend.target)
    if not chosen.keys() & results.keys():
        raise NotTunedError(f"{out} has no results for {path} on {backend.target}; tune it first")

    verdicts: dict[Key, Verdict] = {}
    with closing(progress(list(chosen), [label(calls) for calls in chosen.values()])) as keys:
        for key in keys:
            try:
                verdicts[key] = verify(results[key], backend) if key in results else _UNTUNED
            except DeviceError:
                raise
            except TunerError as error:
                verdicts[key] = Verdict("failed", reason=str(error))

    means = {name: mean for name in _BASELINES if (mean := _mean(verdicts, name))}
    if as_json:
        problems = [describe(chosen[key][0]) | asdict(v) for key, v in verdicts.items()]
        report = {"target": asdict(backend.target), "speedup": means, "problems": problems}
        print(json.dumps(report, indent=2))
    else:
        _print(chosen, verdicts, means)

    for key, verdict in verdicts.items():
        if verdict.reason:
            kind = "warning" if verdict.status == "ok" else "error"
            say(f"{kind}: {label(chosen[key])}: {verdict.reason}")
    if bad := sum(verdict.status != "ok" for verdict in verdicts.values()):
        raise TunerError(f"{bad} of {plural(len(verdicts), 'problem')} failed")


_UNTUNED = Verdict("untuned", reason="it has no result on this target")


def _mean(verdicts: dict[Key, Verdict], over: str) -> float | None:
    ratios = [ratio for verdict in verdicts.values() if (ratio := verdict.speedup(over))]
    return round(geometric_mean(ratios), 4) if ratios else None


def _print(
    chosen: dict[Key, list[Call]], verdicts: dict[Key, Verdict], means: dict[str, float]
) -> None:
    methods = "winner", *_BASELINES, "reading"

    def row(key: Key, verdict: Verdict) -> list[str]:
        times = (verdict.microseconds.get(method) for method in methods)
        speedup = verdict.speedup("default")
        return [
            *(label(chosen[key]), str(key[0])),
            *(f"{time:.2f}" if time else "-" for time in times),
            *(f"{speedup:.3f}x" if speedup else "-", verdict.status),
        ]

    headers = "layer", "problem", *(f"{method} us" for method in methods), "speed-up", "status"
    print_table(("layer", "problem", "status"), headers, map(row, verdicts, verdicts.values()))
    for name, mean in means.items():
        print(f"geometric mean: {mean:.3f}x over {_BASELINES[name]}")
