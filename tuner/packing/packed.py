"""A quantised weight, as a call takes it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Packed:
    """Its arrays may be stored, and made into one again by any later release."""

    quantization: str  # as a config has it
    weight: Any
    scales: Any
    zero_points: Any = None
