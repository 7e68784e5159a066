"""Reads a model's quantisation blocks, and marks each weight with the format that they give it.

Each quantiser has a reader, which turns its block into the rules of a `Scheme` and lists the keys
that it knows. Any other key, and any entry that matches nothing, gets a note.

A block at the top of a config holds for the whole model, and one in a part such as `text_config`
for that part. ModelOpt's may lie on top of another method's, which then keeps what ModelOpt spares.
A matrix stays unquantised if a list spares it, no target names it, or it is a bare parameter other
than experts. So do those in the model's `_keep_in_fp32_modules`, except under compressed-tensors,
GPTQ, AutoRound, ModelOpt and Quark, which go by their own lists. Where several entries match:

    compressed-tensors   whole paths, then patterns after `re:`, then classes, each alphabetically
    GPTQModel's dynamic  any `-:` entry, or else the first; patterns match from a path's start
    AutoRound            the longest name, or else the first pattern
    any other list       one that spares, or else ModelOpt's longest or Quark's first
"""

from collections import Counter, defaultdict
from dataclasses import replace

from tuner.importers.checkpoint import Checkpoint, Settings
from tuner.importers.quantisation.blocks import find_blocks, is_text
from tuner.importers.quantisation.lookup import Lookup
from tuner.importers.quantisation.names import matrices_of
from tuner.importers.quantisation.readers import read_scheme
from tuner.importers.quantisation.scheme import Scheme
from tuner.importers.stored_formats import StoredFormat, other
from tuner.importers.weight import Weight, listed


def find_schemes(checkpoint: Checkpoint, config: Settings, notes: list[str]) -> dict[str, Scheme]:
    """Gives the schemes by section of the config."""
    schemes = {}
    for section, (block, beneath) in find_blocks(checkpoint, config, notes).items():
        scheme = read_scheme(block)
        if beneath:
            scheme.base = read_scheme(beneath)
            scheme.method += f" over {scheme.base.method}"
        if scheme.has_weights:
            schemes[section] = scheme
        else:
            notes.append("A quantisation config names no weights, so it is passed over.")
            notes += scheme.all_notes()
    return schemes


def marked(
    weights: list[Weight], other_tensors: list[str], schemes: dict[str, Scheme], notes: list[str]
) -> list[Weight]:
    """A section's block is for its part. The text model's is for its head too, but for no tower."""
    if not schemes:
        return weights
    sections = {x.section for x in weights}
    placed = {x for x in schemes if any(y.startswith(x) for y in sections)}
    for_all = next((x for x in schemes if is_text(x) or x not in placed), None)
    lookup = Lookup(matrices_of(weights), other_tensors)
    formats = {section: x.formats(lookup, notes) for section, x in schemes.items()}

    counts: dict[str, Counter[StoredFormat | None]] = defaultdict(Counter)
    for matrix in lookup.matrices:
        weight = matrix.weight
        around = (x for x in schemes if weight.section.startswith(x))
        is_apart = weight.is_tower and for_all is not None and is_text(for_all)
        nearest = max(around, key=len, default=None if is_apart else for_all)
        own = formats[nearest][matrix] if nearest is not None and is_layer(weight) else {}
        counts[weight.path].update({x: experts.bit_count() for x, experts in own.items()})
        counts[weight.path][None] += weight.experts - sum(own.values()).bit_count()
    weights = [_in_its_format(x, +counts[x.path]) for x in weights]
    if paths := [x.path for x in weights if x.is_kept and x.quantised]:
        notes.append(
            "Taken as quantised, as its config says, though the model's class keeps them in 16 "
            f"bits or more: {listed(paths)}."
        )
    return weights


def is_layer(weight: Weight) -> bool:
    """Quantisers replace layers, and leave a router or a bare parameter as it is."""
    return not weight.is_router and not {"Linear", "Conv1D"}.isdisjoint(weight.classes)


def _in_its_format(weight: Weight, counts: Counter[StoredFormat | None]) -> Weight:
    """`counts` has how many of the matrices that are stacked in it have each format."""
    found, *others = counts
    if others:
        kinds = sorted(map(_described, counts))
        bits = sum((x.bits if x else 16) * n for x, n in counts.items()) / counts.total()
        found = other(f"experts that mix {' and '.join(kinds)}", bits)
    return with_format(weight, found) if found else weight


def with_format(weight: Weight, found: StoredFormat) -> Weight:
    # Bytes stay as the model has them, whereas `pack` gives 4-bit weights a row for each output.
    # Experts are quantised as linear layers, however the plain model stacks them.
    if found.quantization.scales_sums and weight.layout != "out_in" and weight.experts == 1:
        found = other(f"{found.quantization.rounded_type.upper()} with a row for each input", 8)
    return replace(weight, quantised=True, format=found.for_inputs(weight.in_features))


def _described(found: StoredFormat | None) -> str:
    if not found:
        return "plain weights"
    return found.quantization if found.is_ours else found.obstacle or "quantised weights"
