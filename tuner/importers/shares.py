"""Which rows and columns of a model's matrices each GPU has."""

from enum import Enum, auto
from typing import NamedTuple


class Run(NamedTuple):
    """Consecutive rows or columns, which are dealt to the GPUs in their order."""

    size: int
    share: int  # one GPU's. What the run lacks for the last shares is padded with zeros.
    parts: int = 1  # how many shares there are. With more GPUs than that, neighbours have the same.

    @classmethod
    def whole(cls, size: int) -> "Run":
        return cls(size, size)

    def part_of(self, rank: int, gpus: int) -> int:
        return rank * self.parts // gpus

    def taken_by(self, rank: int, gpus: int) -> range:
        start = self.part_of(rank, gpus) * self.share
        return range(self.size)[start : start + self.share]


class Source(NamedTuple):
    """One of the model's matrices, as a layer has it. A fused layer has several, by rows."""

    path: str
    rows: tuple[Run, ...]
    columns: Run
    is_guessed: bool = (
        False  # the shares have the right sizes, but the order of its rows is unknown
    )


class Span(NamedTuple):
    """Consecutive rows or columns of one kind, such as the keys in a fused projection."""

    size: int
    heads: int = 0  # it can be cut only between these, or anywhere if it has none
    repeats: bool = False  # with more GPUs than heads, each GPU has a whole one


class Cut(NamedTuple):
    """How engines cut a matrix whose name and shape do not tell."""

    spans: tuple[Span, ...]
    by_columns: bool = False


class RowOrder(Enum):
    """How a checkpoint's own fused matrix has its queries, keys and values, or its gate and up."""

    UNKNOWN = auto()
    BY_KIND = auto()
    BY_HEAD = auto()
