"""Results go to stdout, and progress and messages to stderr. No text is ever read as markup."""

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from tuner.errors import InputError
from tuner.files import write_if_changed

T = TypeVar("T")

_WIDE_ENOUGH = 10_000


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def deliver(
    text: str, path: Path | None, may_replace: Callable[[Path], bool], refusal: str
) -> None:
    """To stdout, or to the file that `-o` names."""
    if path is None or path == Path("-"):
        sys.stdout.buffer.write(text.encode())
    elif path.is_file() and not may_replace(path):
        raise InputError(f"{path} {refusal}")
    else:
        write_if_changed(path, text)
        say(f"wrote {path}")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def print_table(left: Sequence[str], headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns named in `left` hold words, and the rest numbers. Nothing is cut to fit."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, justify="left" if header in left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=_WIDE_ENOUGH).print(table)


def progress(items: Sequence[T], labels: Sequence[str]) -> Generator[T, None, None]:
    """A bar on a terminal, and a line for each item in a log."""
    if not sys.stderr.isatty():
        for i, (item, label) in enumerate(zip(items, labels, strict=True), start=1):
            say(f"[{i}/{len(items)}] {label}")
            yield item
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
    ) as bar:
        task = bar.add_task("", total=len(items))
        for done, (item, label) in enumerate(zip(items, labels, strict=True)):
            bar.update(task, description=label, completed=done)
            yield item
