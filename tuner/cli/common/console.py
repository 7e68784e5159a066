"""Results go to stdout, and progress and messages to stderr. No text is ever read as markup."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

from tuner.core.errors import InputError
from tuner.core.files import write_if_changed


def printable(text: str) -> str:
    """Text from a file cannot move a terminal's cursor, or start a line that looks like ours."""
    if text.isprintable():
        return text
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def deliver(
    text: str, path: Path | None, may_replace: Callable[[Path], bool], refusal: str
) -> None:
    """Writes to stdout, or to the file that `-o` names."""
    if path is None or path == Path("-"):
        sys.stdout.buffer.write(text.encode())
    elif path.is_file() and not may_replace(path):
        raise InputError(f"{path} {refusal}")
    else:
        write_if_changed(path, text)
        say(f"wrote {path}")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def roughly(seconds: float) -> str:
    """Gives a time in steps so coarse that they promise little."""
    if seconds < 50:
        return f"{max(10, round(seconds / 10) * 10)} seconds"
    minutes = seconds / 60
    if minutes < 90:
        return plural(round(minutes) if minutes < 10 else round(minutes / 5) * 5, "minute")
    return plural(round(minutes / 60), "hour")


def print_table(left: Sequence[str], headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns named in `left` hold words, and the rest numbers. Nothing is cut to fit."""
    cells = [headers, *([*map(printable, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = (f"{{:{'<' if x in left else '>'}{n}}}" for x, n in zip(headers, widths, strict=True))
    line = "  ".join(formats)
    head, *body = (line.format(*row).rstrip() for row in cells)
    print(head, "-" * len(line.format(*headers)), *body, sep="\n")


class Progress:
    """A bar on a terminal, and a line for each item in a log. Items may overlap."""

    def __init__(self, total: int = 0) -> None:
        from rich import progress as bars
        from rich.console import Console

        self.total, self._begun = total, 0
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, label: str) -> None:
        self._begun = min(self._begun + 1, self.total)
        if self._bar.disable:
            say(f"[{self._begun}/{self.total}] {label}")
        self._bar.update(self._task, description=label, total=self.total)

    def end(self) -> None:
        self._bar.advance(self._task)
