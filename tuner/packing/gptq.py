"""GPTQ's layout: a column for each output, and eight inputs in a word."""

from typing import Any

from tuner.packing import int4, nibbles
from tuner.packing.arrays import copied
from tuner.packing.packed import Packed

# GPTQModel takes this from a whole word, so a zero point of 0 is stored as 15 and borrows from the
# next. Only adding it to the whole word gives both back.
_ONE_IN_EACH = 0x11111111


def pack_v1(qweight: Any, scales: Any, qzeros: Any, g_idx: Any = None) -> Packed:
    """The first version's zero points are stored less one."""
    return _pack(qweight, scales, qzeros, g_idx, _ONE_IN_EACH)


def pack_v2(qweight: Any, scales: Any, qzeros: Any, g_idx: Any = None) -> Packed:
    return _pack(qweight, scales, qzeros, g_idx, 0)


def _pack(qweight: Any, scales: Any, qzeros: Any, g_idx: Any, offset: int) -> Packed:
    words, _ = int4.matrix_shape("qweight", qweight, "in / 8, out")
    groups, out = int4.matrix_shape("scales", scales, "groups, out")
    in_ = words * nibbles.IN_A_WORD
    int4.check_words("qweight", qweight, (words, out), "in / 8, out")
    int4.check_bits("qzeros", int4.matrix_shape("qzeros", qzeros, "groups, out / 8")[1], out)
    int4.check_words("qzeros", qzeros, (groups, int4.words_for(out)), "groups, out / 8")
    int4.check_groups(in_, groups, "g_idx", g_idx)
    own = int4.own_scales("scales", scales.T)
    weight = nibbles.pack_rows(qweight, out, in_, lambda rows: nibbles.split(qweight.T[rows]))
    return Packed("int4", weight, own, copied(nibbles.split(qzeros + offset).T[:out]))
