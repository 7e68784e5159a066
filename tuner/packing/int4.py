"""The checks that all sources of int4 weights share."""

import math
from dataclasses import replace
from typing import Any

from tuner.core.errors import InputError
from tuner.core.weight_format import GroupSize
from tuner.packing.arrays import copied, described, library_of, type_of
from tuner.packing.nibbles import IN_A_WORD
from tuner.packing.packed import Packed

GROUP_SIZES: tuple[GroupSize, ...] = 32, 64, 128, "channel"
MIDDLE = 8  # the zero point of symmetric weights
# A number with all of these bits is a NaN or an infinity. CuPy has little arithmetic in bf16.
_EXPONENTS = {"bfloat16": 0x7F80, "float16": 0x7C00}


def words_for(count: int, bits: int = 4) -> int:
    return math.ceil(count * bits / 32)


def matrix_shape(name: str, array: Any, axes: str) -> tuple[int, int]:
    if len(array.shape) != 2 or 0 in array.shape:
        raise InputError(f"{name} must be [{axes}], not {list(array.shape)}")
    return array.shape[0], array.shape[1]


def check_words(name: str, array: Any, shape: tuple[int, int], axes: str) -> None:
    if type_of(array) != "int32" or tuple(array.shape) != shape:
        wanted = f"int32 [{axes}], which is {list(shape)}"
        raise InputError(f"{name} must be {wanted}, not {described(array)}")


def check_bits(name: str, words: int, count: int) -> None:
    """Refuses another width, where it is one that would put that many numbers in those words."""
    widths = [x for x in range(1, IN_A_WORD + 1) if words_for(count, x) == words]
    if widths and 4 not in widths:
        wanted = "only 4 bits can be packed, or 8 by channel from compressed-tensors"
        raise InputError(f"{name} holds {widths[-1]}-bit numbers, and {wanted}")


def check_groups(in_: int, groups: int, name: str = "", indices: Any = None) -> None:
    """`indices` gives each input's group."""
    if groups > 1 and in_ / groups not in GROUP_SIZES:
        found = "a partial group" if in_ % groups else f"a group size of {in_ // groups}"
        sizes = ", ".join(map(str, GROUP_SIZES))
        reason = f"{groups} scales for {in_} inputs mean {found}"
        raise InputError(f"{reason}; groups must be whole, and their size one of {sizes}")
    if indices is None:
        return
    if tuple(indices.shape) != (in_,):
        raise InputError(f"{name} must be [in], which is [{in_}], not {list(indices.shape)}")
    if indices.tolist() != [i * groups // in_ for i in range(in_)]:
        reason = f"{name} is not in order, as with activation order (desc_act, or actorder: group)"
        raise InputError(f"{reason}; a group must be consecutive inputs")


def own_scales(name: str, scales: Any) -> Any:
    """Returns a checked copy of scales that are [out, groups]."""
    if (kind := type_of(scales)) not in _EXPONENTS:
        reason = f"{name} must have x's type, bfloat16 or float16, not {kind}"
        raise InputError(f"{reason}; cast it to that of the layer")
    bits, exponent = copied(scales.view(library_of(scales).int16)), _EXPONENTS[kind]
    if ((bits & exponent) == exponent).any():
        raise InputError(f"{name} holds a NaN or an infinity")
    return bits.view(scales.dtype)


def without_zero_points(packed: Packed) -> Packed:
    if packed.zero_points is not None and (packed.zero_points != MIDDLE).any():
        least, most = int(packed.zero_points.min()), int(packed.zero_points.max())
        reason = f"symmetric weights have zero points of {MIDDLE}, but these"
        if least == most and abs(most - MIDDLE) == 1:
            raise InputError(f"{reason} are all {most}, as if gptq and gptq_v2 were mixed up")
        raise InputError(f"{reason} are {least} to {most}; the layer needs `zero_points: true`")
    return replace(packed, zero_points=None)
