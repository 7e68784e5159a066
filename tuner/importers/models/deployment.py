"""A model's layers as one GPU runs them. `import` lists these, and `pack` fills them."""

from dataclasses import dataclass, field, replace

from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.importers import quantisation
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.models import experts, remarks
from tuner.importers.models.gates import Gate, find_gates
from tuner.importers.models.huggingface import Built, build
from tuner.importers.serving.fusing import fuse
from tuner.importers.serving.gpus import Gpus
from tuner.importers.serving.sharing import shared
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.tensors.contents import Contents
from tuner.importers.tensors.formats import as_stored
from tuner.importers.tensors.shards import Shards
from tuner.importers.weight import Weight, listed
from tuner.kernels.workspace import size_for, tokens_at_once


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    dtype: DType | None = None
    fuse: bool = False
    fuse_gates: bool = False
    text_only: bool = False
    gpus: Gpus = field(default_factory=Gpus)


@dataclass(frozen=True, kw_only=True)
class Deployment:
    source: str
    options: ModelOptions
    built: Built
    contents: Contents | None  # of the checkpoint's tensors, if they are at hand
    matrices: list[Weight]  # the model's own, whole and in the checkpoint's formats
    layers: list[Weight]
    plain: DType  # of what is not quantised
    notes: list[str]


def deploy(
    checkpoint: Checkpoint, options: ModelOptions, shards: Shards | None = None
) -> Deployment:
    """Without `shards`, it reads the headers of any that lie beside the config."""
    source, built = checkpoint.source, build(checkpoint)
    found, schemes, notes = built.matrices, [*built.schemes.values()], [*built.notes]
    matrices = quantisation.marked(found.weights, found.other_tensors, built.schemes, notes)
    shards = shards or _shards_at_hand(checkpoint, notes)
    if contents := Contents(shards, built.model, matrices) if shards and shards.headers else None:
        matrices = as_stored(matrices, contents, schemes, notes)
    if options.text_only:
        notes += remarks.about_towers(matrices)
        matrices = [x for x in matrices if not x.is_tower]
    weights = [replace(x, format=StoredFormat()) for x in matrices] if options.dtype else matrices

    if options.gpus.count > 1 or options.fuse or options.fuse_gates:
        weights = shared(weights, options.gpus)
    notes += remarks.about_sharing(weights, options.gpus)
    if options.fuse or options.fuse_gates:
        weights = fuse(weights)
    if schemes or any(x.quantised for x in weights):
        notes += remarks.about_quantisation(weights, schemes, options.dtype)
        weights = [x for x in weights if options.dtype or x.is_tunable]
    notes += remarks.about_modules(built, options.text_only)
    if not weights:
        raise InputError(" ".join([f"{source} leaves no matrix to tune.", *notes]))

    plain = _plain_dtype(built, options.dtype, notes)
    beside_quantised = options.dtype or (plain if plain.is_half else DType.BF16)
    weights = [replace(x, dtype=beside_quantised if x.quantised else plain) for x in weights]
    if not options.dtype and plain.is_half:
        weights = [replace(x, dtype=DType.FP32) if x.is_fp32 else x for x in weights]
    if not options.dtype and not plain.is_half and any(x.quantised for x in weights):
        notes.append(f"Quantised layers take no {plain}, so their x is taken as bf16.")
    weights, apart = experts.joined(weights, built.model)
    notes += remarks.about_layers(weights, apart)
    if options.fuse_gates:
        weights = _with_gates(weights, find_gates(built.model), notes)
    for x in (x for x in weights if x.top_k or x.gate or x.format.is_ours):
        if not tokens_at_once(p := x.problem(), size_for([p])):
            sizes = f"{x.out_features}x{x.in_features}"
            raise InputError(f"{x.path}, of {sizes}, is too large for any workspace")
    return Deployment(
        source=source,
        options=options,
        built=built,
        contents=contents,
        matrices=matrices,
        layers=weights,
        plain=plain,
        notes=notes,
    )


def _shards_at_hand(checkpoint: Checkpoint, notes: list[str]) -> Shards | None:
    try:
        return Shards(folder) if (folder := checkpoint.folder()) else None
    except InputError as error:
        notes.append(f"Only the config says what is quantised, since the tensors cannot: {error}.")
        return None


def _with_gates(weights: list[Weight], gates: dict[str, Gate], notes: list[str]) -> list[Weight]:
    able = (x for x in weights if x.dtype.is_half or x.dtype.is_fp8)
    own = ((x, gates[x.path]) for x in able if x.path in gates)
    fused = {x.path: replace(x, gate=gate, gate_limit=limit) for x, (gate, limit) in own}
    if fused:
        notes.append(f"With a fused gate, and so half as many outputs: {listed([*fused])}.")
    joined = (x.path for x in weights if x.path in gates or "gate_up" in x.path)
    if (left := [path for path in joined if path not in fused]) or not fused:
        rule = "That takes a 16-bit or FP8 MLP, not a stack of experts, that computes a known gate"
        notes.append(f"No gate is fused into {listed(left) or 'any linear layer'}. {rule}.")
    return [fused.get(x.path, x) for x in weights]


def _plain_dtype(built: Built, asked: DType | None, notes: list[str]) -> DType:
    """Chooses the type of the matrices that are not quantised."""
    if not built.schemes:
        if asked or built.dtype:
            return asked or parse_dtype(built.dtype)
        notes.append("The model states no type, so this takes fp16; --dtype sets another.")
        return DType.FP16
    # An 8-bit type, whether stated or asked for, is that of the quantised matrices alone.
    stated = parse_dtype(built.dtype) if built.dtype else None
    if stated and stated.size > 1:
        if asked not in (None, stated):
            notes.append(f"The matrices that are not quantised keep the model's type, {stated}.")
        return stated
    if asked and asked.size > 1:
        return asked
    taken = next((x.loads_as for x in built.schemes.values() if x.loads_as), DType.FP16)
    unstated = "The model states no type for what is not quantised"
    notes.append(f"{unstated}, so that is taken as {taken}. Edit `dtype` if it loads as another.")
    return taken
