"""What the commands share: loading configs, choosing layers, and opening the GPU."""

from collections.abc import Collection, Sequence
from pathlib import Path

from tuner.cli.console import say
from tuner.config import load_config
from tuner.core.errors import InputError, NotTunedError
from tuner.core.model import Call, Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.results.result import Key, Results
from tuner.core.target import Target
from tuner.core.tokens import TokenRange
from tuner.results.store import Store
from tuner.results.target_folder import Knowledge


def load_model(path: Path) -> Model:
    model = load_config(path)
    for warning in model.warnings:
        say(f"warning: {warning}")
    return model


def say_caveats(keys: Collection[Key]) -> None:
    """What must be known to read these problems' times."""
    problems = [x.problem if isinstance(x, TokenRange) else x for x, _ in keys]
    if any(p.is_quantised and not p.experts for p in problems):
        say("note: a quantised layer's default widens its weights, so gains over it are large")
    if any(p.experts for p in problems):
        say(
            "note: the default for experts is one plain plan of ours, so gains over it can be large"
        )
    if any(conditions.overlap for _, conditions in keys):
        say("note: with `overlap`, these times hold only where the kernel before takes part")


def say_if_withdrawn(before: Knowledge, after: Knowledge) -> None:
    """Other configs of the folder may have been rendered with the same plan."""
    pinned = (
        (key[0], y.plan)
        for key, result in before.results.items()
        for x in result.outcomes
        for y in (x.winner, x.best_library)
    )
    new = Faults({*after.faults} - {*before.faults})
    if any(plan in new.barred(subject) for subject, plan in pinned):
        say("warning: a stored plan was found wrong, and is withdrawn; render every config again")


def load_models(paths: Sequence[Path]) -> list[Model]:
    # Some file systems ignore case.
    models: dict[str, tuple[Path, Model]] = {}
    for path in paths:
        model = load_model(path)
        other, same = models.setdefault(model.name.lower(), (path, model))
        if same != model:
            reason = f"both would be rendered as {model.name}; give one another `name`"
            raise InputError(f"{other} and {path}: {reason}")
    return [model for _, model in models.values()]


def stored_results(model: Model, out: Path, wanted: str | None) -> dict[Target, Results]:
    """Of each target that has some for the model, and has `wanted` in its name."""
    if out.suffix and not out.is_dir():
        raise InputError(f"--out is the folder that holds the results, which {out} is not")
    stored = {x: each for x, each in Store(out).load_all().items() if keys_used([model], each)}
    if not wanted:
        stored = {x: results for x, results in stored.items() if model.is_for(x)}
    if not stored:
        raise NotTunedError(f"{out} has no results for {model.file_name}; tune it first")
    chosen = {x: results for x, results in stored.items() if (wanted or "").lower() in x.name}
    if not chosen:
        names = ", ".join(target.name for target in stored)
        raise InputError(f"--target: none has {wanted!r} in its name; try {names}")
    return chosen


def keys_used(models: Sequence[Model], results: Results) -> set[Key]:
    used = Coverage(results).keys_used
    return {key for model in models for call in model.calls for key in used(call, model.conditions)}


def select(models: Sequence[Model], only: Sequence[str]) -> dict[Key, list[Call]]:
    """The calls that share each problem or range, among the named layers or blocks, or all."""
    layers = [(model, layer) for model in models for layer in model.layers]
    known = {name for _, layer in layers for name in (layer.name, layer.block) if name}
    for name in only:
        if name not in known:
            raise InputError(f"--only: no layer is named {name!r}; try {', '.join(sorted(known))}")
    chosen: dict[Key, list[Call]] = {}
    for model, layer in layers:
        if not only or layer.name in only or layer.block in only:
            for call in layer.calls:
                chosen.setdefault((call.subject, model.conditions), []).append(call)
    return chosen


def label(calls: Sequence[Call]) -> str:
    return f"{calls[0]}{f' (+{len(calls) - 1})' if len(calls) > 1 else ''}"


def announce(target: Target, library: Path, cublas: str | None) -> None:
    say(f"{target}, loaded from {library}")
    if not cublas and {"site-packages", "dist-packages"} & set(library.parts):
        name = target.library
        say(
            f"warning: that {name} was downloaded by pip. Results hold for its version alone, so "
            f"if your application links another, name it with --{name.lower()} ({name.upper()}= "
            "for make)"
        )
