"""Where, and under which conditions, a result holds."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from tuner.core.problem import MAX_SIZE, Problem

Cache = Literal["cold", "warm"]
MAX_WORKSPACE = 64 << 30  # the most that a config may name


@dataclass(frozen=True, order=True, kw_only=True)
class Target:
    """A device and a library version."""

    device: str
    architecture: str
    sm_count: int
    library: str
    version: str

    @property
    def is_amd(self) -> bool:
        return self.architecture.startswith("gfx")

    @property
    def capability(self) -> int:
        """Such as 90 for sm_90. An AMD card has none, and so 0."""
        found = re.match(r"sm_(\d+)", self.architecture)
        return int(found[1]) if found else 0

    @property
    def unit(self) -> str:
        """What `sm_count` counts."""
        return "CU" if self.is_amd else "SM"

    @property
    def name(self) -> str:
        """The stem of its results file, such as `h100-80gb-hbm3-132sm-cublas-13.1.0`."""
        device = self.device.lower().removeprefix("nvidia ")
        if self.is_amd:  # ROCm gives many cards the same name
            device = f"{device.removeprefix('amd ')} {self.architecture}"
        words = f"{device} {self.sm_count}{self.unit} {self.library} {self.version}".lower()
        return re.sub(r"[^a-z0-9.]+", "-", words).strip("-.")

    def __str__(self) -> str:
        card = f"{self.device} ({self.architecture}, {self.sm_count} {self.unit}s)"
        return f"{card} with {self.library} {self.version}"


@dataclass(frozen=True, order=True, kw_only=True)
class Conditions:
    """What a config fixes for all of its problems. With the problem, it is a result's key."""

    workspace_bytes: int = 32 << 20
    cache: Cache = "cold"
    overlap: bool = False  # our kernels may start, and read weights, before the previous one ends
    batch_invariant: bool = False  # a token's bits do not depend on the rest of its call

    @property
    def is_fitted(self) -> bool:
        """Whether they are those of a config that names no workspace. No result has such."""
        return False

    def sizes(self, p: Problem) -> dict[int, int]:
        """Returns each workspace that p has as its n grows, by the last count that has it."""
        return {MAX_SIZE: self.workspace_bytes}

    def at(self, p: Problem) -> "Conditions":
        """Returns those under which one problem is tuned, and its result stored."""
        return self.naming(next(size for last, size in self.sizes(p).items() if p.n <= last))

    def naming(self, size: int) -> "Conditions":
        """Returns those of the same config, if it named that workspace."""
        return self.as_kind(Conditions, size)

    def as_kind(self, kind: type["Conditions"], size: int) -> "Conditions":
        return replace(kind(**vars(self)), workspace_bytes=size)


def size_in_words(size: int) -> str:
    """Spells a number of bytes as a config would."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift}{unit}"
    return f"{size}B"
