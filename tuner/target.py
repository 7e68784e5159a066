"""Where, and under which conditions, a result holds."""

import re
from dataclasses import dataclass
from typing import Literal

Cache = Literal["cold", "warm"]


@dataclass(frozen=True, order=True, kw_only=True)
class Target:
    """A device and a library version."""

    device: str
    architecture: str
    sm_count: int
    library: str
    version: str

    @property
    def name(self) -> str:
        """The stem of its results file, such as `h100-80gb-hbm3-132sm-cublas-13.1.0`."""
        device = self.device.lower().removeprefix("nvidia ")
        words = f"{device} {self.sm_count}sm {self.library.lower()} {self.version}"
        return re.sub(r"[^a-z0-9.]+", "-", words).strip("-.")

    def __str__(self) -> str:
        card = f"{self.device} ({self.architecture}, {self.sm_count} SMs)"
        return f"{card} with {self.library} {self.version}"


@dataclass(frozen=True, order=True, kw_only=True)
class Conditions:
    """What a config fixes for all of its problems. With the problem, it is a result's key."""

    workspace_bytes: int = 32 << 20
    cache: Cache = "cold"
