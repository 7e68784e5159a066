"""`gemm-tuner tune`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.backends.interface import Backend
from tuner.challengers import can_challenge
from tuner.cli import rendering
from tuner.cli.console import plural, progress, say
from tuner.cli.models import label, load_models, open_gpu, select
from tuner.cli.outcomes import report
from tuner.errors import DeviceError, InputError, TunerError
from tuner.kernels.source import templates_digest
from tuner.model import Call
from tuner.problem import Problem
from tuner.ranges import sweep_range
from tuner.result import Effort, Key, RangeResult, Result, Results, library_results
from tuner.store import Store
from tuner.sweep import sweep
from tuner.tokens import TokenRange


@dataclass(frozen=True)
class Request:
    effort: Effort | None
    budget: float | None
    retune: bool
    only: list[str]
    library_only: bool

    def wants(self, stored: Result | RangeResult | None, backend: Backend) -> bool:
        if not stored or self.retune or (stored.cut_short and self.budget is None):
            return True
        if not (self.library_only or stored.templates) and can_challenge(stored.key[0], backend):
            return True
        return bool(self.effort and self.effort.exceeds(stored.effort))

    def sweep(
        self, key: Key, stored: Result | RangeResult | None, backend: Backend
    ) -> Result | RangeResult:
        subject, conditions = key
        sweeps: dict[type, Callable[..., Result | RangeResult]]
        sweeps = {Problem: sweep, TokenRange: sweep_range}
        return sweeps[type(subject)](
            subject,
            backend,
            conditions,
            effort=self.effort or Effort.NORMAL,
            budget=self.budget,
            stored=stored,
            library_only=self.library_only,
        )


def run(paths: list[Path], out: Path, request: Request, device: int, cublas: str | None) -> None:
    if request.budget is not None and not request.budget > 0:
        raise InputError("--budget must be a positive number of seconds")
    models = load_models(paths)
    chosen = select(models, request.only)
    store = Store(out)
    store.load_all()  # a damaged file should stop the run now, not after the measuring
    backend = open_gpu(device, cublas)
    for model in models:
        if model.targets is not None and backend.target.name not in model.targets:
            say(f"warning: {backend.target.name} is not among {model.file_name}'s `targets`")

    before = store.load(backend.target)
    wanted = {
        key: calls for key, calls in chosen.items() if request.wants(before.get(key), backend)
    }
    failed = _sweep_all(wanted, before, request, backend, store)
    after = store.load(backend.target)
    if request.library_only:
        before, after = library_results(before), library_results(after)
    else:
        digests = [after[key].templates for key in chosen if key in after]
        if older := sum(digest not in (None, templates_digest()) for digest in digests):
            say(
                f"note: newer templates might do better on {plural(older, 'problem')}; use --retune"
            )
    report({key: calls for key, calls in chosen.items() if key in after}, before, after)
    measured = plural(len(wanted) - failed, "problem")
    say(f"measured {measured}; {len(chosen) - len(wanted)} already had results")

    # What is tuned is rendered, whatever else is missing.
    rendering.run(models, out, allow_untuned=True, library_only=request.library_only)
    if failed:
        raise TunerError(f"{plural(failed, 'problem')} could not be tuned")


def _sweep_all(
    wanted: dict[Key, list[Call]], before: Results, request: Request, backend: Backend, store: Store
) -> int:
    """Saves each result as it comes, so that a stopped run resumes. Returns how many failed."""
    failed = 0
    labels = [f"{label(calls)}: {problem}" for (problem, _), calls in wanted.items()]
    with closing(progress(list(zip(wanted, labels, strict=True)), labels)) as steps:
        for key, name in steps:
            stored = before.get(key)
            try:
                result = request.sweep(key, stored, backend)
            except DeviceError as error:
                raise DeviceError(f"{name}: {error}. Earlier results are saved") from error
            except TunerError as error:
                say(f"error: {name} could not be tuned: {error}")
                failed += 1
            else:
                # The stored winner took part, so a lesser search loses none of the earlier one.
                complete = stored and not stored.cut_short and stored.templates == result.templates
                if stored and complete and not result.effort.exceeds(stored.effort):
                    result = replace(result, effort=stored.effort, cut_short=False)
                store.save(backend.target, result)
    return failed
