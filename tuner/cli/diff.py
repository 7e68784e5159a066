"""`gemm-tuner diff`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from tuner.cli.common.console import printable
from tuner.cli.common.notes import say_caveats
from tuner.cli.common.options import GENERATED, Out
from tuner.core.errors import InputError
from tuner.core.model import Model
from tuner.core.results.faults import Faults
from tuner.core.results.lending import may_serve
from tuner.core.target import Target
from tuner.core.tokens import as_range
from tuner.render import owners
from tuner.results import git
from tuner.results.store import Store
from tuner.results.subjects import in_full
from tuner.results.target_folder import Knowledge
from tuner.review.changes import Change, changes

_HEADINGS = {
    "winner": "Another winner",
    "slower": "Slower",
    "faster": "Faster",
    "new": "New",
    "gone": "Gone",
}


def run(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="An output folder, or a revision in git.")
    ],
    out: Out = GENERATED,
) -> None:
    if not (store := Store(out)).folder.is_dir():
        raise InputError(f"{out} has no `results` folder; name the output folder with --out")
    before, after = _read(old, out), store.read_all()
    models, nothing, lines = [*_models(out)], Knowledge({}, Faults()), []
    changed: list[Change] = []
    for target in sorted({*before, *after}):
        was, now = before.get(target, nothing), after.get(target, nothing)
        changed += (found := changes(was.results, now.results))
        if own := [*_change_lines(found, models), *_fault_lines(was.faults, now.faults)]:
            lines += [str(target), *own, ""]
    print("\n".join(map(printable, lines[:-1])) or f"No winner or time has changed since {old}.")
    say_caveats([(x.subject, x.conditions) for x in changed])


def _read(old: str, out: Path) -> dict[Target, Knowledge]:
    if Path(old, "results").is_dir():
        return Store(Path(old)).read_all()
    if not (commit := git.commit_named(out, old)):
        raise InputError(f"{old} is neither a folder that holds `results` nor a revision in git")
    with TemporaryDirectory() as copy:
        git.export(out, git.tree_at(out, commit), Path(copy))
        return Store(Path(copy)).read_all()


def _models(out: Path) -> Iterator[Model]:
    """Configs only lend their layers' names, so one that cannot be read is left out."""
    for name in owners.names_in(out):
        with suppress(InputError):
            if model := owners.config_of(name, out):
                yield model


def _change_lines(found: list[Change], models: list[Model]) -> Iterator[str]:
    for kind, heading in _HEADINGS.items():
        if own := sorted((x for x in found if x.kind == kind), key=_order):
            yield f"  {heading}"
            for change in own:
                yield f"    {_name(change, models)}: {change.words}"


def _fault_lines(old: Faults, new: Faults) -> Iterator[str]:
    for heading, one, other in (("Found wrong", new, old), ("No longer barred", old, new)):
        if faults := [x for x in one if x not in other.about(x.subject)]:
            yield f"  {heading}"
            yield from (f"    {x.subject}: {x.summary}: {x.reason}" for x in faults)


def _order(change: Change) -> tuple[object, ...]:
    tokens = as_range(change.subject)
    return tokens.at(1).describe(), change.conditions, tokens.counts


def _name(change: Change, models: list[Model]) -> str:
    """Returns the problem, after the first layer that has it."""
    tokens, words = as_range(change.subject), in_full(change.subject, change.conditions)
    for model in models:
        for call in model.calls:
            own = as_range(call.subject)
            is_kin = may_serve((tokens, change.conditions), (own, model.conditions))
            if is_kin and own.counts.meets(tokens.counts):
                return f"{model.name}.{call.layer}, {words}"
    return words
