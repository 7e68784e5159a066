"""A quantised weight as a call takes it, and as a checkpoint stores it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, eq=False)
class Packed:
    """A weight in our layout. Its arrays may be stored, and serve any later release."""

    quantization: str  # as a config has it
    weight: Any
    scales: Any
    zero_points: Any = None


class CheckpointForm(NamedTuple):
    """One set of tensors that a checkpoint may have for a layer."""

    source: str  # as `pack` is told it
    read: Callable[..., Packed]  # takes one matrix's tensors by their names
    needed: tuple[str, ...]  # the weight, and then its scales
    optional: tuple[str, ...] = ()
    # Takes the tensors too, and tells it from a form of that source with the same names.
    fits: Callable[..., bool] | None = None

    def __str__(self) -> str:
        return f"{', '.join(self.needed[:-1])} and {self.needed[-1]}"
