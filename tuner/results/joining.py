"""Joins the results of several folders. The outcome is the same in any order."""

from collections.abc import Mapping, Sequence

from tuner.core.errors import InputError
from tuner.core.model import Model
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.target import Target
from tuner.results.target_folder import Knowledge

Folder = Mapping[Target, Knowledge]


def _targets(folders: Sequence[Folder]) -> list[Target]:
    targets = sorted({target for folder in folders for target in folder})
    if len({target.name for target in targets}) < len(targets):
        raise InputError(f"two of these targets would share a file: {', '.join(map(str, targets))}")
    return targets


def merged(folders: Sequence[Folder]) -> dict[Target, Knowledge]:
    outcome = {}
    for target in _targets(folders):
        each = [folder[target] for folder in folders if target in folder]
        results = (result for x in each for result in x.results.values())
        outcome[target] = Knowledge.of(target, results, Faults(y for x in each for y in x.faults))
    return outcome


def settled(
    base: Folder, ours: Folder, theirs: Folder, unpruned: Folder, models: Sequence[Model]
) -> Folder:
    """Merges two branches. What one of them replaced or pruned goes, unless a model needs it."""
    outcome, nothing = {}, Knowledge({}, Faults())
    for target in _targets([ours, theirs]):
        old, *sides, spare = (x.get(target, nothing) for x in (base, ours, theirs, unpruned))
        # Only a crash can be cleared, by a retune in which its plan wins.
        dropped = (x for side in sides if side.results for x in {*old.faults} - {*side.faults})
        cleared = {x for x in dropped if x.crashed}
        faults = Faults(x for side in sides for x in side.faults if x not in cleared)
        current = (
            result
            for side in sides
            for key, result in side.results.items()
            if old.results.get(key) != result or all(x.results.get(key) == result for x in sides)
        )
        results = Knowledge.of(target, current, faults).results
        every = (result for x in (*sides, spare) for result in x.results.values())
        whole = Knowledge.of(target, every, faults).results
        serving, available = Coverage(results), Coverage(whole)
        for model in (x for x in models if x.is_for(target)):
            for call in model.calls:
                if (found := serving.whole(call, model.conditions)) and not found.cut_short:
                    continue
                for key in available.keys_used(call, model.conditions):
                    if key not in results or results[key].cut_short:
                        results[key] = whole[key]
        outcome[target] = Knowledge(results, faults)
    return outcome
