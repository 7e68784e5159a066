"""`gemm-tuner merge`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.common.console import say
from tuner.cli.common.notes import say_if_withdrawn
from tuner.cli.common.options import GENERATED, Out
from tuner.core.errors import InputError
from tuner.results.joining import merged
from tuner.results.store import Store
from tuner.results.target_folder import FORMAT, TargetFolder


def run(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="Results files, or folders that hold them."),
    ],
    out: Out = GENERATED,
) -> None:
    """Reads everything before it writes anything."""
    incoming = [dict([TargetFolder(x).read()]) for source in sources for x in _files_in(source)]
    if out.name == "results" and any(out.glob("*.json")):
        raise InputError(f"--out is the folder that holds `results`; use {out.parent}")
    store = Store(out)
    with store.locked():
        before = store.read_all()
        for target, known in merged([before, *incoming]).items():
            store.replace(target, known)
            old = before[target].results if target in before else {}
            new, gone = known.results.keys() - old.keys(), old.keys() - known.results.keys()
            kept = sum(known.results.get(key) == result for key, result in old.items())
            line = f"{len(new)} new, {len(old) - len(gone) - kept} replaced, {kept} kept"
            migration = f", and migrated to format {FORMAT}" if store.was_earlier(target) else ""
            print(f"{target.name}: {line}{migration}")
            say_if_withdrawn(before.get(target, known), known)
        store.tidy()
    say("run `gemm-tuner render` to bring the generated files up to date")


def _files_in(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    if (own := Path(f"{source}.json")).is_file():  # a target's folder
        return [own]
    files = sorted(source.glob("results/*.json")) or sorted(source.glob("*.json"))
    if not files:
        raise InputError(f"{source} has no results files, in itself or in a `results` folder")
    return files
