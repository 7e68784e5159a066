"""AWQ's `gemm` layout: a row for each input, and eight outputs in a word, the even ones first."""

from typing import Any

from tuner.core.errors import InputError
from tuner.packing import int4, nibbles
from tuner.packing.arrays import copied, type_of
from tuner.packing.packed import Packed


def pack(qweight: Any, scales: Any, qzeros: Any) -> Packed:
    in_, words = int4.matrix_shape("qweight", qweight, "in, out / 8")
    groups, out = int4.matrix_shape("scales", scales, "groups, out")
    if layout := _other_layout(qweight, groups, out):
        raise InputError(f"these tensors have {layout} layout; awq reads only AWQ's `gemm`")
    int4.check_bits("qweight", words, out)
    int4.check_words("qweight", qweight, (in_, int4.words_for(out)), "in, out / 8")
    int4.check_words("qzeros", qzeros, (groups, words), "groups, out / 8")
    int4.check_groups(in_, groups)
    own = int4.own_scales("scales", scales.T)
    weight = nibbles.pack_rows(qweight, out, in_, lambda rows: _outputs(qweight, rows))
    return Packed("int4", weight, own, copied(_outputs(qzeros, slice(0, out))))


def _outputs(words: Any, rows: slice) -> Any:
    """Returns the nibbles of those outputs, with a row for each."""
    own = words[:, int4.words_for(rows.start) : int4.words_for(rows.stop)]
    return nibbles.transposed(nibbles.split(own), 2, 4).T[: rows.stop - rows.start]


def _other_layout(qweight: Any, groups: int, out: int) -> str | None:
    if type_of(qweight) == "int16":
        return "the `gemv_fast`"
    if qweight.shape[0] == groups:  # both have a row for each output
        return "the `gemv`"
    return {out: "GPTQ's", 2 * out: "Marlin's"}.get(qweight.shape[1])
