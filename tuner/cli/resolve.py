"""`gemm-tuner resolve`."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tuner.cli.common.configs import load_models
from tuner.cli.common.console import plural, say
from tuner.cli.common.options import GENERATED, OtherConfigs, Out
from tuner.cli.render import write_files
from tuner.core.errors import InputError
from tuner.core.model import Model
from tuner.render import SHARED_FILES, is_library_only, owners
from tuner.results import git
from tuner.results.joining import settled
from tuner.results.store import Store


def run(configs: OtherConfigs = None, out: Out = GENERATED) -> None:
    """Reads each side from git, since git's own merge of them may have mixed or lost files."""
    given = load_models(configs or [])
    if not (sides := git.sides(out)):
        raise InputError("git has no conflict here, and the last commit is not a merge")
    store = Store(out)
    with TemporaryDirectory() as scratch, store.locked():
        *copies, unpruned = (Path(scratch, name) for name in sides._fields)
        base, ours, theirs = copies
        for name, tree in sides._asdict().items():
            git.export(out, tree, Path(scratch, name))
        for name in git.uncommitted(out):
            _copy(out / name, ours / name)
        models, gone = _models(given, out, base, ours, theirs)
        old, one, other = (Store(x).read_all() for x in copies)
        spare = {}
        with suppress(InputError):  # what was pruned may have been damaged
            spare = Store(unpruned).read_all()
        outcome = settled(old, one, other, spare, models)

        # Nothing has been written so far.
        own = {
            x.name
            for copy in copies
            for name in owners.names_in(copy)
            for x in owners.files_of(name, copy)
        }
        conflicts = [
            x for x in git.conflicts(out) if x in own | SHARED_FILES or x.startswith("results/")
        ]
        for name in conflicts:
            if source := next((x / name for x in (ours, theirs) if (x / name).exists()), None):
                _copy(source, out / name)
            else:
                (out / name).unlink(missing_ok=True)
        for target, known in outcome.items():
            store.replace(target, known)
            print(f"{target.name}: {plural(len(known.results), 'result')}")
        store.tidy()
        for path in (x for name in gone for x in owners.files_of(name, out)):
            path.unlink()
        kinds = defaultdict(list)
        for model in models:
            kinds[any(is_library_only(model, x) for x in (ours, theirs))].append(model)
        for library_only, alike in kinds.items():
            files = write_files(alike, store, allow_untuned=True, library_only=library_only)
            own |= {x.name for x in files}
    git.stage(out, ["results", *own, *SHARED_FILES])
    say(f"{out} is settled and staged")


def _models(
    given: Sequence[Model], out: Path, base: Path, *sides: Path
) -> tuple[list[Model], list[str]]:
    """Returns the configs that either side rendered, and the names that are no longer in use."""
    models, gone = {model.name: model for model in given}, []
    old, ours, theirs = ({*owners.names_in(x)} for x in (base, *sides))
    for name in sorted((ours | theirs) - models.keys()):
        found = (owners.config_of(name, out, recorded_in=side) for side in sides)
        model = next(filter(None, found), None)
        if (name in old and name not in ours & theirs) or (model and model.name != name):
            gone.append(name)
        elif model:
            models[name] = model
        else:
            raise InputError(f"the config of {name} is not where it was; give it to `resolve`")
    return [*models.values()], gone


def _copy(source: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, to)
