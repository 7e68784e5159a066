"""Holds a checkpoint's headers against its model, before any tensor is read."""

import re
from collections.abc import Iterable, Iterator

from tuner.core.errors import InputError
from tuner.formats import forms_of
from tuner.formats.checkpoints import UNUSED
from tuner.importers.models.deployment import Deployment
from tuner.importers.models.extras import is_prediction
from tuner.importers.tensors.contents import Contents, StoredPiece
from tuner.importers.tensors.formats import fits
from tuner.importers.weight import Weight, listed, pattern
from tuner.packer.layout import SPELLINGS, Product
from tuner.packing.packed import CheckpointForm

_MOST_FAULTS = 6  # that a message names
_ACTIVATION_SCALES = re.compile(r"\.(act|gelu_impl)\.scales$")


def checked(model: Deployment, contents: Contents, products: list[Product]) -> list[str]:
    """Returns notes on what is not packed as it was, or raises with the tensors that are wrong."""
    by_path = {x.path: x for x in model.matrices}
    used = {x.path: product for product in products for x in product.weight.sources}
    for product in products:
        for source in (x for x in product.weight.sources if x.is_guessed):
            raise InputError(
                f"pack cannot cut {pattern(source.path)}, since the order of its fused rows is not "
                "known; pack without --tensor-parallel"
            )
    _refuse_the_unreadable(model)
    faults = [x for path in used for x in _faults_of(by_path[path], contents)]
    faults += _faults_of_others(model, contents)
    if faults:
        more = f"; and {len(faults) - _MOST_FAULTS} more" if len(faults) > _MOST_FAULTS else ""
        named = "; ".join(faults[:_MOST_FAULTS])
        raise InputError(f"{model.source} does not have its config's tensors: {named}{more}")
    return [*_about_extras(model, contents), *_about_rounding(used, by_path, contents)]


def carried(model: Deployment, contents: Contents) -> list[str]:
    """Lists the tensors that are no product's, and that every file has as they are."""
    own = (name for name, x in contents.others.items() if not _any_left_out(model, x.names))
    extras = (x for x in contents.extra if not _is_prediction(model, x))
    return [*own, *(x for x in extras if not _is_left_out(model, x))]


def form_of(matrix: Weight, piece: StoredPiece) -> CheckpointForm:
    """Returns the set of tensors for its format that the piece comes nearest to."""
    source, forms = matrix.format.source, forms_of(matrix.format.quantization)
    own = (x for x in forms if source in ("", x.source))
    return max(own, key=lambda x: len(piece.tensors.keys() & x.needed))


def _is_left_out(model: Deployment, path: str) -> bool:
    return model.options.text_only and model.built.matrices.is_tower(path)


def _any_left_out(model: Deployment, paths: Iterable[str]) -> bool:
    return any(_is_left_out(model, x) for x in paths)


def _is_prediction(model: Deployment, name: str) -> bool:
    return bool(model.built.prediction_layers) and is_prediction(name, model.built.model)


def _refuse_the_unreadable(model: Deployment) -> None:
    """A file without some of its matrices would look whole."""
    unreadable = [x for x in model.matrices if x.quantised and not x.format.is_ours]
    if not unreadable:
        return
    reasons = dict.fromkeys(x.format.obstacle or "no layer can have its format" for x in unreadable)
    hint = ". --text-only leaves out towers" if all(x.is_tower for x in unreadable) else ""
    paths = listed([x.path for x in unreadable], _MOST_FAULTS)
    raise InputError(f"pack cannot read {paths}: {'; '.join(reasons)}{hint}")


def _faults_of(matrix: Weight, contents: Contents) -> Iterator[str]:
    stored = contents.pieces.get(matrix.path)
    if not stored:
        hint = " (--text-only leaves out towers)" if matrix.is_tower else ""
        yield f"{matrix.stored_as} is missing{hint}"
        return
    wanted = [None] if None in stored else [*range(matrix.experts)]
    for expert in stored.keys() - wanted:
        yield f"{next(iter(stored[expert]))} is extra"
    # Another expert's pieces show the names of those that are missing.
    fullest = max(stored.values(), key=len)
    for expert in wanted:
        pieces = [*stored.get(expert, {}).values()]
        slots = [x.slot for x in pieces]
        if len({*slots}) < len(slots):
            yield f"{' and '.join(x.stem for x in pieces)} are the same matrix"
        elif not pieces or len(pieces) < pieces[0].slots:
            alike = (x.stem for x in fullest.values() if x.slot not in slots)
            names = [re.sub(r"\d+(?=\.\w+$)", str(expert), x) for x in alike]
            yield from (f"{x} is missing" for x in names or [f"a part of {matrix.path}"])
        for piece in pieces:
            yield from _faults_of_piece(matrix, piece, contents)


def _faults_of_piece(matrix: Weight, piece: StoredPiece, contents: Contents) -> Iterator[str]:
    if piece.obstacle:
        yield f"transformers loads {piece.stem} through {piece.obstacle}, which pack cannot follow"
        return
    needed: tuple[str, ...] = ("weight",)
    optional = "bias", *UNUSED
    if matrix.quantised:
        form = form_of(matrix, piece)
        needed, optional = form.needed, (*optional, *form.optional)
    required = (*needed, "bias") if matrix.bias else needed
    absent = [x for x in required if x not in piece.tensors]
    yield from (f"{piece.stem}{'_' if piece.is_stack else '.'}{x} is missing" for x in absent)
    yield from (
        f"{name} is extra" for x, name in piece.tensors.items() if x not in needed + optional
    )
    if absent:
        return
    headers = {part: contents.shards.headers[name] for part, name in piece.tensors.items()}
    stack, (out, in_) = (matrix.experts,) if piece.is_stack else (), piece.shape_in(matrix)
    shapes = {"bias": (*stack, out)} if "bias" in headers else {}
    if not matrix.quantised:
        shapes["weight"] = (*stack, in_, out) if piece.by_columns else (*stack, out, in_)
    elif not fits(matrix.format, matrix, piece, *(headers[x] for x in needed[:2])):
        found = " and ".join(f"{piece.tensors[x]} of {headers[x]}" for x in needed[:2])
        yield f"{found} are not {matrix.format.quantization} weights of {out}x{in_}"
    for part, shape in shapes.items():
        if headers[part].shape != shape or not headers[part].is_wide_float:
            wanted = f"{list(shape)} in floats of 16 bits or more"
            yield f"{piece.tensors[part]} is {headers[part]}, not {wanted}"


def _faults_of_others(model: Deployment, contents: Contents) -> Iterator[str]:
    state, built = contents.state, model.built
    for name, own in contents.others.items():
        if _any_left_out(model, own.names):
            continue
        header = contents.shards.headers[name]
        for shape in (tuple(state[x].shape) for x in own.names if not own.operations):
            if header.shape != shape:
                yield f"{name} is {header}, not {list(shape)}"
    known = {id(state[x]) for own in contents.others.values() for x in own.names}
    matrices = {x.path for x in built.matrices.weights}
    optional = built.model._keys_to_ignore_on_load_missing or ()
    for name, tensor in state.items():  # It has the buffers too, such as a router's bias.
        stem = re.sub(r"\.weight$|[._]bias$", "", name)
        is_matrix = not matrices.isdisjoint((stem, f"{stem}_weight"))
        is_optional = _is_left_out(model, name) or any(re.search(x, name) for x in optional)
        if not (id(tensor) in known or is_matrix or is_optional):
            yield f"{name} is missing"


def _about_extras(model: Deployment, contents: Contents) -> Iterator[str]:
    kinds: dict[str, list[str]] = {}
    for name in (x for x in contents.extra if not _is_left_out(model, x)):
        if _is_prediction(model, name):
            fate = "Not packed, as prediction (MTP) layers"
        elif _ACTIVATION_SCALES.search(name):
            fate = (
                "Copied, and your engine must divide the activation's output by them, as AWQ does"
            )
        else:
            fate = "Copied, though they are extra tensors that transformers' model lacks"
        kinds.setdefault(fate, []).append(name)
    for fate, names in kinds.items():
        yield f"{fate}: {listed(names)}."


def _about_rounding(
    used: dict[str, Product], matrices: dict[str, Weight], contents: Contents
) -> Iterator[str]:
    rounded: dict[str, list[str]] = {}
    for path, product in used.items():
        matrix, dtype = matrices[path], product.weight.dtype
        piece = next(x for own in contents.pieces[path].values() for x in own.values())
        part = form_of(matrix, piece).needed[1] if matrix.quantised else "weight"
        header = contents.shards.headers[name := piece.tensors[part]]
        is_cast = not matrix.quantised or matrix.format.quantization.scale_dtype(dtype) is dtype
        if is_cast and header.dtype != SPELLINGS[dtype][0] and header.bits >= dtype.bits:
            rounded.setdefault(f"{header.dtype} to {dtype}", []).append(name)
    for types, names in rounded.items():
        yield f"Rounded from {types}, which is their layers' type: {listed(names, 4)}."
