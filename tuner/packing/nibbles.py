"""The order of 4-bit weights. Here an array of nibbles has a byte for each."""

from collections.abc import Callable
from typing import Any

from tuner.core.errors import InputError
from tuner.packing.arrays import copied, empty, library_of

# So many weights are unpacked at a time, which bounds the memory beyond the result's own.
PIECE = 1 << 23
IN_A_WORD = 8
PACKED_RUN = 32  # numbers in 16 bytes, and a row is a whole number of those


def to_our_order(nibbles: Any) -> Any:
    """In word t of a run, nibble i holds input 8i + 2t, and nibble i + 4 the input after it."""
    return transposed(nibbles, 4, 8)


def from_our_order(nibbles: Any) -> Any:
    return transposed(nibbles, 8, 4)


def transposed(nibbles: Any, down: int, across: int) -> Any:
    """Transposes each run of a row, as if it were a small matrix."""
    rows = nibbles.shape[0]
    return nibbles.reshape(rows, -1, down, across).swapaxes(2, 3).reshape(rows, -1)


def split(numbers: Any) -> Any:
    """Splits each row's bytes or words, from the lowest nibble up."""
    library = library_of(numbers)
    pairs = copied(numbers).view(library.uint8)
    return library.stack((pairs & 15, pairs >> 4), -1).reshape(numbers.shape[0], -1)


def joined(nibbles: Any) -> Any:
    return nibbles[:, 0::2] | nibbles[:, 1::2] << 4


def pack_rows(like: Any, out: int, in_: int, read: Callable[[slice], Any]) -> Any:
    """Makes our weight. `read` gives some rows, from a multiple of 8, in the inputs' order."""
    if in_ % PACKED_RUN:
        reason = f"{in_} inputs are not a multiple of {PACKED_RUN}"
        raise InputError(f"{reason}, which is how many are packed together")
    return _by_pieces(like, out, in_, lambda rows: to_our_order(read(rows)))


def unpack_rows(weight: Any) -> Any:
    """Returns the same bytes in the inputs' order, with the low nibble first."""
    out, half = weight.shape
    return _by_pieces(weight, out, 2 * half, lambda rows: from_our_order(split(weight[rows])))


def in_groups(weight: Any, scales: Any) -> Any:
    """Returns our weight's nibbles as [out, groups, group size], in the inputs' order."""
    return from_our_order(split(weight)).reshape(*scales.shape, -1)


def _by_pieces(like: Any, out: int, in_: int, nibbles_of: Callable[[slice], Any]) -> Any:
    weight = empty(like, (out, in_ // 2), library_of(like).uint8)
    step = IN_A_WORD * max(1, PIECE // (IN_A_WORD * in_))
    for first in range(0, out, step):
        rows = slice(first, min(first + step, out))
        weight[rows] = joined(nibbles_of(rows))
    return weight
