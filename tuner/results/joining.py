"""Joins the results of several folders. The outcome is the same in any order."""

from collections.abc import Iterable, Mapping, Sequence

from tuner.core.errors import InputError
from tuner.core.model import Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.target import Target
from tuner.results.target_folder import Knowledge

Folder = Mapping[Target, Knowledge]


def merged(folders: Sequence[Folder]) -> dict[Target, Knowledge]:
    targets = sorted({target for folder in folders for target in folder})
    if len({target.name for target in targets}) < len(targets):
        raise InputError(f"two of these targets would share a file: {', '.join(map(str, targets))}")
    return {x: _union(x, [folder[x] for folder in folders if x in folder]) for x in targets}


def settled(base: Folder, ours: Folder, theirs: Folder, models: Sequence[Model]) -> Folder:
    """Merges two branches. What one of them replaced or pruned goes, unless a model needs it."""
    everything = merged([ours, theirs])
    outcome = {}
    for target, whole in everything.items():
        old, *sides = (x[target].results if target in x else {} for x in (base, ours, theirs))
        current = (
            result
            for side in sides
            for key, result in side.items()
            if old.get(key) != result or all(x.get(key) == result for x in sides)
        )
        results = Knowledge.of(target, current, whole.faults).results
        serving, available = Coverage(results), Coverage(whole.results)
        for model in (x for x in models if x.is_for(target)):
            for call in (x for x in model.calls if not serving.whole(x, model.conditions)):
                for key in available.keys_used(call, model.conditions):
                    results.setdefault(key, whole.results[key])
        outcome[target] = Knowledge(results, whole.faults)
    return outcome


def _union(target: Target, each: Iterable[Knowledge]) -> Knowledge:
    results, faults = zip(*each, strict=True)
    every = (result for x in results for result in x.values())
    return Knowledge.of(target, every, Faults(fault for x in faults for fault in x))
