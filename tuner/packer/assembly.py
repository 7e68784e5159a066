"""Makes one GPU's share of a product from the checkpoint's matrices, once those are packed."""

from collections.abc import Iterator
from typing import Any

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.importers.shares import Source
from tuner.packer.layout import Product
from tuner.packer.reader import Piece, torch_type

_SEAM = (
    "{} would be joined or cut inside a block of its scales. If the checkpoint has each expert's "
    "gate and up matrices apart, add --fuse, which pads them; if it has them together, leave it out"
)


def assembled(
    product: Product, pieces: list[list[Piece]], rank: int, gpus: int
) -> Iterator[tuple[str, Any]]:
    """Yields each array by its role. `pieces` has those of each source. Zeros pad the rest."""
    import torch

    weight, own = product.weight, product.weight.format.quantization
    for role, (dtype, shape) in product.arrays.items():
        array = torch.zeros(shape, dtype=torch_type(dtype))
        step = own.weight_grid.rows if role == "scales" else 1
        for source, piece, taken, at in _copies(weight.sources, pieces, rank, gpus):
            if taken.start % step or at % step:
                raise InputError(_SEAM.format(piece.stem))
            if role not in piece.arrays:  # of a fused layer's matrices, only some may have a bias
                continue
            rows = piece.arrays[role][taken.start // step : -(-taken.stop // step)]
            place = array[at // step :][: len(rows)]
            if role != "bias":
                _copy_columns(place, rows, own, role, source.columns.taken_by(rank, gpus))
            elif source.columns.part_of(rank, gpus) == 0:  # the GPUs' outputs are added up
                place[:] = rows
        yield role, array.T if product.is_transposed and role == "weight" else array


def _copies(
    sources: tuple[Source, ...], pieces: list[list[Piece]], rank: int, gpus: int
) -> Iterator[tuple[Source, Piece, range, int]]:
    """Yields the rows that this GPU takes of each piece, and where the first of them goes."""
    at = 0
    for source, own in zip(sources, pieces, strict=True):
        start = 0
        for run in source.rows:
            taken = run.taken_by(rank, gpus)
            for piece in own:
                first, stop = (start + x - piece.first for x in (taken.start, taken.stop))
                if rows := range(max(first, 0), min(stop, len(piece.arrays["weight"]))):
                    yield source, piece, rows, at + rows.start - first
            start, at = start + run.size, at + run.share


def _copy_columns(place: Any, rows: Any, own: WeightFormat, role: str, inputs: range) -> None:
    _, depth, tail = own.weight_grid
    if role == "weight":
        depth, tail = 8 // min(own.dtype.bits, 8) if own.dtype else 1, 0
    if not depth:  # one scale serves all of a row
        place[:] = rows
        return
    if tail:
        place[:, -tail:] = rows[:, -tail:]
    if inputs:
        taken = rows[:, inputs.start // depth : -(-inputs.stop // depth)]
        place[:, : taken.shape[1]] = taken
