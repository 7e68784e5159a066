"""A generated kernel, and all that it takes to start one without knowing its family."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from tuner.core.files import digest
from tuner.core.operands import Source
from tuner.core.plans.header import Header, joined

# The newest version of a launch's description. Raise it with any field or source that an older
# launcher would ignore. Version 2 has `grain`, and a launch with none is still of version 1.
LAUNCH_VERSION = 2


class Argument(NamedTuple):
    source: Source
    offset: int = 0  # in bytes. A null address stays null.

    @classmethod
    def parse(cls, text: str) -> Self:
        source, _, offset = text.partition("+")
        return cls(Source(source), int(offset or 0))

    def __str__(self) -> str:
        return f"{self.source}+{self.offset}" if self.offset else self.source.value


def arguments_of(words: str) -> tuple[Argument, ...]:
    """Reads a list such as `workspace c+512 tokens`."""
    return tuple(map(Argument.parse, words.split()))


def spelled(arguments: tuple[Argument, ...]) -> str:
    return " ".join(map(str, arguments))


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A kernel's source, specialised for one problem."""

    name: str  # ends in a digest of the source, and so stands for it
    summary: str = field(compare=False)
    architecture: int  # the oldest that has its instructions: 80 for sm_80
    specific: bool = False  # it runs on that architecture alone, as code for sm_90a does
    tokens: int  # the most that it serves, or 0 if it takes no count
    # A stored plan that did not win has neither of these.
    headers: tuple[Header, ...] = field(default=(), compare=False, repr=False)
    instance: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise ValueError(f"{self.name!r} is not a kernel's name")

    @property
    def stem(self) -> str:
        """Returns its name without the digest."""
        return self.name.rpartition("_")[0] or self.name

    @property
    def true_name(self) -> str:
        """Returns the name that its source earns, which is another if that has been edited."""
        return kernel_name(self.stem, self.headers, self.instance.replace(self.name, self.stem))

    @property
    def source(self) -> str:
        return f"{joined(self.headers)}\n{self.instance}"

    @property
    def parameters(self) -> str:
        """Returns its parameters, as its source declares them."""
        match = re.search(rf"^{self.name}\(([^()]*)\)", self.instance, re.MULTILINE)
        return match[1] if match else ""

    @property
    def is_for_one_count(self) -> bool:
        """Whether it ignores a call's token count, and takes its own."""
        return "ragged = false" in self.instance

    @property
    def width(self) -> int:
        """Returns the tokens of one of its tiles, or 0 if it has none."""
        match = re.search(r"\bwidth = (\d+)", self.instance)
        return int(match[1]) if match else 0

    @property
    def built_for(self) -> str:
        return f"sm_{self.architecture}a" if self.specific else f"sm_{self.architecture}"


def kernel_name(stem: str, headers: Iterable[Header], instance: str) -> str:
    """Returns the name of an instance that calls itself just `stem`."""
    return f"{stem}_{digest(joined(headers) + instance)}"


@dataclass(frozen=True, kw_only=True)
class Launch:
    kernel: Kernel
    blocks: int
    threads: int
    cluster: int = 1  # blocks
    shared_bytes: int = 0  # dynamic
    overlap: bool = False  # programmatic dependent launch
    # If set, `blocks` is for each so many tokens, or part of them. Plans are named by their repr.
    grain: int = field(default=0, repr=False)
    arguments: tuple[Argument, ...]
    version: int = 1

    def blocks_for(self, tokens: int) -> int:
        return self.blocks * -(-tokens // self.grain) if self.grain else self.blocks
