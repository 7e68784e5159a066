"""`gemm-tuner render`."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.common.configs import load_models
from tuner.cli.common.console import say
from tuner.cli.common.options import GENERATED, Configs, LibraryOnly, Out
from tuner.cli.common.workspace import say_if_cramped, say_workspace
from tuner.core.errors import InputError, TunerError
from tuner.core.files import holds, write_if_changed
from tuner.core.model import Model
from tuner.core.plans.header import Header
from tuner.core.results.result import library_results
from tuner.render import is_generated, mark_as_generated, render
from tuner.render.fallbacks import gaps_in_bands
from tuner.render.owners import claim, refuse_if_taken
from tuner.render.tables import Table, build_tables
from tuner.results.sources import Headers
from tuner.results.store import Store


def run(
    configs: Configs,
    out: Out = GENERATED,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if a file is out of date.")
    ] = False,
    allow_untuned: Annotated[
        bool, typer.Option("--allow-untuned", help="Give the default to problems with no result.")
    ] = False,
    library_only: LibraryOnly = False,
    list_files: Annotated[
        bool, typer.Option("--list", help="Also print each generated file's path, for a build.")
    ] = False,
) -> None:
    files = write_files(load_models(configs), Store(out), library_only, allow_untuned, check)
    if list_files:
        print(*files, sep="\n")


def write_files(
    models: Sequence[Model],
    store: Store,
    library_only: bool,
    allow_untuned: bool,
    check: bool = False,
) -> list[Path]:
    """Returns the generated files, whether or not they changed."""
    out = store.out
    with ExitStack() as stack:
        # The lock keeps a slower run from replacing the files with what it read earlier.
        with suppress(InputError):  # a folder that cannot be written may need no writing
            if not check and out.is_dir():
                stack.enter_context(store.locked())
                store.tidy()
        texts, headers = _rendered(models, store, allow_untuned, library_only)
        if check:
            texts |= {store.folder / Header.path_of(x.name): x.text for x in headers}
            if stale := [str(path) for path, text in texts.items() if not holds(path, text)]:
                raise TunerError(f"out of date: {', '.join(stale)}; run `gemm-tuner render`")
            written = []
        else:
            for path in (x for x in texts if x.is_file() and not is_generated(x)):
                raise InputError(
                    f"{path} was not written by gemm-tuner; move it, or use another --out"
                )
            Headers(store.folder).write(headers)
            written = [path for path, text in texts.items() if write_if_changed(path, text)]
            with suppress(InputError):  # a folder that is up to date may be read-only
                mark_as_generated(out)
                for model in models:
                    claim(model, out)
    for path in written:
        say(f"wrote {path}")
    if not written:
        say(f"the generated files in {out} are up to date")
    return [*texts]


def refuse_library_only(model: Model, library_only: bool) -> None:
    if library_only and model.conditions.batch_invariant:
        raise InputError(
            f"{model.name} has `batch_invariant`, which needs our kernels; drop --library-only"
        )


def _rendered(
    models: Sequence[Model], store: Store, allow_untuned: bool, library_only: bool
) -> tuple[dict[Path, str], list[Header]]:
    known = store.read_all()
    stored = {target: x.results for target, x in known.items() if x.results}
    if library_only:
        stored = {target: library_results(results) for target, results in stored.items()}
    texts: dict[Path, str] = {}
    headers: list[Header] = []
    for model in models:
        refuse_if_taken(model, store.out)
        refuse_library_only(model, library_only)
        tables = build_tables(model, stored, allow_untuned)
        _mention_gaps(model, tables)
        say_workspace(model)
        say_if_cramped(model, (row for table in tables for row in table.rows))
        faults = {target: x.faults for target, x in known.items()}
        for gap in () if library_only else gaps_in_bands(model, faults.values()):
            say(f"note: {model.name}: {gap}")
        rendered = render(model, tables, faults, library_only)
        texts |= {store.out / name: text for name, text in rendered.files.items()}
        headers += rendered.headers
    return texts, headers


def _mention_gaps(model: Model, tables: list[Table]) -> None:
    total = len(model.calls)
    rows = {table.target.name: len(table.calls) for table in tables}
    in_part = {x.target.name for x in tables if {row.call for row in x.rows} - {*x.calls}}
    for name in model.targets or rows or ["any target"]:
        if missing := total - rows.get(name, 0):
            partly = ", wholly or at some counts" if name in in_part else ""
            gap = f"{missing} of {total} problems take the default on {name}{partly}"
            say(f"note: {model.name}: {gap}")
    for table in tables:
        if layers := ", ".join(dict.fromkeys(call.layer for call in table.without_ids)):
            say(f"note: {model.name}: no classic ids for {layers} on {table.target.name}")
