"""The winners' sources. A result holds each kernel's own lines, and names the headers above them.

A header is stored once, under a digest of its text. None is ever deleted: git would merge that
deletion, with no conflict, into a branch whose new results need the header.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.core.files import add_line, write_if_changed
from tuner.core.plans.header import Header, read_header
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import kernels_of
from tuner.core.results.result import RangeResult, Result
from tuner.results.text import Stored


class StoredSource(Stored):
    headers: str
    lines: list[str]


def winning_kernels(result: Result | RangeResult) -> list[Kernel]:
    return [*dict.fromkeys(x for each in result.outcomes for x in kernels_of(each.winner.plan))]


def sources_of(result: Result | RangeResult) -> dict[str, Any]:
    return {
        x.name: {"headers": " ".join(y.name for y in x.headers), "lines": x.instance.split("\n")}
        for x in winning_kernels(result)
    }


class Headers:
    """The kernel headers of one `results` folder, which all of its targets share."""

    def __init__(self, results: Path) -> None:
        self._results = results
        self._known: dict[str, Header] = {}

    def attach(self, kernel: Kernel, source: StoredSource | None) -> Kernel:
        """Returns the kernel with its source. Raises `ValueError` if that has been edited."""
        if not source:
            raise ValueError(f"{kernel.name[:100]} has no source")
        headers = tuple(map(self._read, source.headers.split()))
        whole = replace(kernel, headers=headers, instance="\n".join(source.lines))
        if whole.true_name != kernel.name:
            raise ValueError(f"the source of {kernel.name} is not as it was timed and checked")
        return whole

    def write(self, headers: Iterable[Header]) -> None:
        for header in dict.fromkeys(headers):
            path = self._results / Header.path_of(header.name)
            add_line(path.with_name(".clang-format"), "DisableFormat: true")
            write_if_changed(path, header.text)

    def _read(self, name: str) -> Header:
        if name not in self._known:
            self._known[name] = read_header(self._results, name)
        return self._known[name]
