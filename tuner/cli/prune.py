"""`gemm-tuner prune`."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from tuner.cli.common.configs import keys_used, load_models
from tuner.cli.common.console import plural, say
from tuner.cli.common.options import GENERATED, OtherConfigs, Out
from tuner.core.errors import InputError
from tuner.core.model import Model
from tuner.core.target import Target
from tuner.render import owners
from tuner.results.store import Store
from tuner.results.subjects import in_full


def run(
    configs: OtherConfigs = None,
    out: Out = GENERATED,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A config that is gone; deletes its files. May repeat."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be dropped.")
    ] = False,
) -> None:
    if not out.is_dir():
        raise InputError(f"there is no folder {out}; name the output folder with --out")
    drop_unused(Store(out), load_models(configs or []), forget or [], dry_run=dry_run)


def drop_unused(
    store: Store,
    given: Sequence[Model],
    forget: Collection[str] = (),
    keep: Collection[Target] = (),
    dry_run: bool = False,
) -> None:
    """Drops what none of the folder's configs would render. Targets in `keep` count as listed."""
    with nullcontext() if dry_run else store.locked():
        stored = store.read_all()
        models = _models(store, given, forget)
        names = sorted(target.name for target, known in stored.items() if known.results)
        for model in given:
            for name in sorted({*(model.targets or ())} - {*names}):
                reason = f"no results for {name}, so nothing was pruned"
                raise InputError(f"{model.targets_place}: {reason}; there are {', '.join(names)}")

        verb, pruned = "would prune" if dry_run else "pruned", False
        for target, known in stored.items():
            users = [x for x in models if target in keep or x.is_for(target)]
            used = keys_used(users, known.results)
            if not (unused := [key for key in known.results if key not in used]):
                continue
            if dry_run:
                print(*(f"{target.name}: {in_full(*key)}" for key in unused), sep="\n")
            else:
                kept = {key: result for key, result in known.results.items() if key in used}
                store.replace(target, known._replace(results=kept))
            say(f"{verb} {plural(len(unused), 'result')} of {target.name}")
            pruned = True
        if not pruned:
            say("every result is in use")
        for path in (x for name in forget for x in owners.files_of(name, store.out)):
            if not dry_run:
                path.unlink()
            say(f"{'would delete' if dry_run else 'deleted'} {path}")
        if not dry_run:
            store.tidy()


def _models(store: Store, given: Sequence[Model], forget: Collection[str]) -> list[Model]:
    """Returns the configs given, and every other that has been rendered into the folder."""
    known, own = owners.names_in(store.out), {model.name for model in given}
    if not (known or own):
        reason = f"no config has been rendered into {store.out}; give those that use its results"
        raise InputError(f"nothing was pruned: {reason}")
    for name in forget:
        if name not in known:
            raise InputError(f"--forget: {store.out} has no {name!r}; it has {', '.join(known)}")
        if name in own:
            raise InputError(f"--forget: {name} is also among the configs that were given")
    models = [*given]
    for name in (x for x in known if x not in forget):
        if model := owners.config_of(name, store.out):
            models.append(model)
            if model.name != name:
                say(f"note: {model.path} is now named {model.name}; `--forget {name}` tidies up")
        elif name not in own:
            raise InputError(
                f"nothing was pruned: {store.out} has files of {name}, whose config is not where "
                f"it was. Give that config too, or if it is gone: gemm-tuner prune --forget {name}"
            )
    return models
