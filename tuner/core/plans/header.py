"""Source that kernels share, and where a `results` folder keeps it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.files import digest, read_bytes

NAME = re.compile(r"([a-z][a-z0-9_]{0,100})_[0-9a-f]{12}")
_MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Header:
    """A file of `templates/kernels` as it was when a kernel was made, without its `#include`s."""

    stem: str
    text: str = field(repr=False)

    @cached_property
    def name(self) -> str:
        return f"{self.stem}_{digest(self.text)}"

    @staticmethod
    def path_of(name: str) -> str:
        """Returns where it is stored in a `results` folder."""
        return f"kernels/{name}.cuh"


def joined(headers: Iterable[Header]) -> str:
    return "\n".join(header.text for header in headers)


def read_header(results: Path, name: str) -> Header:
    if not (parts := NAME.fullmatch(name)):
        raise ValueError(f"{name[:100]!r} is not a header's name")
    if not (path := results / Header.path_of(name)).exists():
        raise InputError(f"{path} is missing. Copy and commit the whole of {results}")
    if (header := Header(parts[1], read_source(path))).name != name:
        advice = "restore it from version control"
        raise InputError(f"{path} is not as it was timed and checked; {advice}")
    return header


def read_source(path: Path) -> str:
    # Git may have checked it out with CRLF.
    data = read_bytes(path, _MAX_BYTES, "a kernel")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
