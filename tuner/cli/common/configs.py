"""Loads configs, chooses among their layers, and finds their stored results."""

from collections.abc import Sequence
from pathlib import Path

from tuner.cli.common.console import say
from tuner.config import load_config
from tuner.core.errors import InputError, NotTunedError
from tuner.core.model import Call, Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import Key, Results
from tuner.core.target import Target
from tuner.results.store import Store


def load_model(path: Path) -> Model:
    model = load_config(path)
    for warning in model.warnings:
        say(f"warning: {warning}")
    return model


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
    """Returns the results of each target that has some for the model and `wanted` in its name."""
    if out.suffix and not out.is_dir():
        raise InputError(f"--out is the folder that holds the results, which {out} is not")
    if out.name == "results" and not Store(out).folder.is_dir():
        raise InputError(f"--out is the folder that holds `results`; try {out.parent}")
    stored = {x: each for x, each in Store(out).load_all().items() if keys_used([model], each)}
    if not wanted:
        stored = {x: results for x, results in stored.items() if model.is_for(x)}
    if not stored:
        advice = "tune it first, or name another folder with --out"
        raise NotTunedError(f"{out} has no results for {model.file_name}; {advice}")
    chosen = {x: results for x, results in stored.items() if (wanted or "").lower() in x.name}
    if not chosen:
        names = ", ".join(target.name for target in stored)
        raise InputError(f"--target: none has {wanted!r} in its name; try {names}")
    return chosen


def keys_used(models: Sequence[Model], results: Results) -> set[Key]:
    used = Coverage(results).keys_used
    return {key for model in models for call in model.calls for key in used(call, model.conditions)}


def select(models: Sequence[Model], only: Sequence[str]) -> dict[Key, list[Call]]:
    """Groups by problem or range the calls of the named layers or blocks, or else of all."""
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
