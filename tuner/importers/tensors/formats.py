"""Corrects each matrix's format by the headers of its tensors, since a block's lists may err."""

import math
from dataclasses import replace

from tuner.formats import FORMS
from tuner.importers.quantisation import is_layer, with_format
from tuner.importers.quantisation.scheme import Scheme
from tuner.importers.stored_formats import StoredFormat, fp8_by_block, fp8_by_channel, other
from tuner.importers.tensors.contents import Contents, StoredPiece
from tuner.importers.tensors.shards import Header
from tuner.importers.weight import Weight, listed

_NUMBERS = {form.needed[0] for form in FORMS}
_SCALES = {form.needed[1] for form in FORMS}
# The types that a format's numbers are stored in.
_STORED_AS = {"fp8_e4m3": ("F8_E4M3",), "int8": ("I8", "I32"), "int4": ("I32",)}
_PAIRS = "U8", "I8", "F4"
_UNDESCRIBED = "tensors that no quantisation config describes"


def as_stored(
    weights: list[Weight], contents: Contents, schemes: list[Scheme], notes: list[str]
) -> list[Weight]:
    # FP8 needs no block, since its tensors tell all of it.
    stated = [x for scheme in schemes for x in scheme.all_formats()]
    formats = [*dict.fromkeys(x for x in stated if x.is_ours)]
    formats += fp8_by_block([128, 128], False), fp8_by_channel(False)
    found = [_corrected(_with_type(x, contents), contents, formats) for x in weights]
    changed = [new for old, new in zip(weights, found, strict=True) if old != new]
    for is_quantised, what in enumerate(("not quantised", "quantised in another way")):
        if paths := [x.path for x in changed if x.quantised == is_quantised]:
            notes.append(f"Whatever the config says, these tensors are {what}: {listed(paths)}.")
    return found


def _with_type(weight: Weight, contents: Contents) -> Weight:
    """Rounding a router that its model keeps in fp32 would change the experts that it chooses."""
    if weight.is_stack or is_layer(weight):
        return weight
    names = (
        x.tensors.get("weight") for x in contents.pieces.get(weight.path, {}).get(None, {}).values()
    )
    return replace(
        weight, is_fp32=any(x and contents.shards.headers[x].dtype == "F32" for x in names)
    )


def _corrected(weight: Weight, contents: Contents, formats: list[StoredFormat]) -> Weight:
    pieces = [x for own in contents.pieces.get(weight.path, {}).values() for x in own.values()]
    kinds: set[StoredFormat | None] = set()
    for piece in pieces:
        headers = {part: contents.shards.headers[name] for part, name in piece.tensors.items()}
        numbers = next((x for part, x in headers.items() if part in _NUMBERS), None)
        scales = next((x for part, x in headers.items() if part in _SCALES), None)
        if numbers and numbers.is_wide_float and not scales:
            kinds.add(None)
        elif numbers and scales and (weight.format.is_ours or not weight.quantised):
            tried = (x for x in (weight.format, *formats) if x.is_ours)
            fitting = (x for x in tried if fits(x, weight, piece, numbers, scales))
            # Tensors that fit nothing are misshapen if the block gave them a format.
            rest = weight.format if weight.quantised else other(_UNDESCRIBED, numbers.bits)
            kinds.add(next(fitting, rest))
        elif numbers and weight.quantised:
            kinds.add(weight.format)
    if len(kinds) > 1:
        return with_format(weight, other("experts whose tensors differ in format", 0))
    if not kinds or (weight.quantised and kinds == {weight.format}):
        return weight
    plain = replace(weight, quantised=False, format=StoredFormat())
    return with_format(plain, found) if (found := kinds.pop()) else plain


def fits(
    found: StoredFormat, weight: Weight, piece: StoredPiece, numbers: Header, scales: Header
) -> bool:
    """Says whether the tensors hold as many numbers and scales as that format would."""
    own, (out, in_) = found.quantization, piece.shape_in(weight)
    assert own.dtype
    count, (rows, depth, _) = weight.experts if piece.is_stack else 1, own.weight_grid
    grid = math.ceil(out / rows) * (math.ceil(in_ / depth) if depth else 1)
    scale_counts = (count * grid,) if depth or own.scales_weights else (count * grid, count, 1)
    return (
        numbers.dtype in _STORED_AS.get(own.dtype, _PAIRS)
        and numbers.numel * numbers.bits == count * out * in_ * own.dtype.bits
        and scales.numel in scale_counts
    )
