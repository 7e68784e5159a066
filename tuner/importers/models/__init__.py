"""Drafts a config from a model, and notes whatever it assumes or leaves out."""

from dataclasses import dataclass, replace
from pathlib import Path

from tuner.backends.cuda.limits import exceeded_limit
from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.core.tokens import Counts
from tuner.importers import quantisation
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.draft import Draft, Line
from tuner.importers.models import experts, serving
from tuner.importers.models.coverage import coverage
from tuner.importers.models.gates import Gate, find_gates
from tuner.importers.models.huggingface import Built, build
from tuner.importers.models.matrices import ModelMatrices
from tuner.importers.models.model_lines import lines_of
from tuner.importers.quantisation.scheme import Scheme
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.weight import Weight, listed
from tuner.kernels.workspace import size_for, tokens_at_once

# A server decodes at every small count. Beyond those, neighbours and defaults fill the gaps.
TOKENS = "1..256,1024,4096"
_HOPPER = 90


@dataclass(frozen=True)
class ModelOptions:
    tokens: tuple[Counts, ...]
    dtype: DType | None
    fuse: bool
    fuse_gates: bool
    gpus: int


def draft_model(checkpoint: Checkpoint, options: ModelOptions) -> Draft:
    source, built = checkpoint.source, build(checkpoint)
    found = built.matrices
    notes = [*built.notes]
    weights = stored = quantisation.marked(found.weights, found.other_tensors, built.schemes, notes)
    if options.dtype:
        weights = [replace(x, format=StoredFormat()) for x in weights]
    if options.gpus > 1:
        weights = serving.shard(weights, options.gpus)
        notes.append(f"The sizes are those on one of {options.gpus} tensor-parallel GPUs.")
        if whole := [x.path for x in weights if serving.WHOLE in x.remark]:
            notes.append(f"Not sharded: {listed(whole)}.")
    if options.fuse or options.fuse_gates:
        weights = serving.fuse(weights if options.gpus > 1 else [*map(serving.pad_head, weights)])
    if built.schemes:
        notes += _about_quantisation(weights, [*built.schemes.values()], options.dtype)
        weights = [x for x in weights if options.dtype or x.is_tunable]
    notes += _about_modules(found)
    if not weights:
        raise InputError(" ".join([f"{source} leaves no matrix to tune.", *notes]))

    plain = _plain_dtype(built, options.dtype, notes)
    beside_quantised = options.dtype or (plain if plain.is_half else DType.BF16)
    weights = [replace(x, dtype=beside_quantised if x.quantised else plain) for x in weights]
    if not options.dtype and not plain.is_half and any(x.quantised for x in weights):
        notes.append(f"Quantised layers take no {plain}, so their x is taken as bf16.")
    weights, apart = experts.joined(weights, built.model)
    for why, paths in apart.items():
        notes.append(f"Listed as plain layers, not as experts, since {why}: {listed(paths)}.")
    if apart:
        notes.append("Each of those is counted. For a report, lower `count` to those a step runs.")
    if seamed := [x.path for x in weights if experts.has_seam_in_a_block(x)]:
        notes.append(
            f"The gate's rows end inside a block of scales: {listed(seamed)}. If the checkpoint "
            "scales them apart from the up rows, pad `intermediate_size` to whole blocks."
        )
    notes += _beyond_the_library([x for x in weights if not x.top_k])
    if options.fuse_gates:
        weights = _with_gates(weights, find_gates(built.model), notes)

    for x in (x for x in weights if x.top_k or x.gate or x.format.is_ours):
        if not tokens_at_once(p := x.problem(), size_for([p])):
            sizes = f"{x.in_features} to {x.out_features}"
            raise InputError(f"{x.path}, of {sizes}, is too large for any workspace")

    counts = ", ".join(map(str, options.tokens))
    tokens = counts if len(options.tokens) == 1 else f"[{counts}]"
    top = [Line({"tokens": tokens}, "rows of x in a call: counts, or ranges such as 1..256")]
    left_out = {x.path for x in stored if not (options.dtype or x.is_tunable)}
    path = Path(source).resolve()
    where = (path.parent if path.name == "config.json" else path).name if path.exists() else source
    return Draft(
        title=f"{built.architecture}, from {where}. `count` is how many such matrices it has.",
        notes=notes,
        top=top,
        lines=lines_of(weights, options.tokens),
        summary=coverage(stored, left_out, sum(found.unexplained.values()), plain),
    )


def _about_modules(found: ModelMatrices) -> list[str]:
    """Names the modules that are not plain products."""
    untraced = [x for x in found.own_forwards if x in found.unexplained]
    rest = [x for x in found.unexplained if x not in untraced]
    flat = "experts whose sizes cannot be told from their tensors, so write their entry"
    remarks = {
        "Left out, as convolutions": found.convolutions,
        "Left out, as no known product uses them": [x for x in rest if ".experts." not in x],
        f"Left out, as {flat}": [x for x in rest if ".experts." in x],
        "Left out, as linear layers whose own `forward` is not a known product": untraced,
    }
    for x in (x for x in found.weights if x.path in found.own_forwards):
        batch = f"a batch of {x.groups} products of {x.in_features} to {x.out_features}"
        product = batch if x.groups > 1 else "a plain product"
        starts = f"It starts with {product}, which is what is listed"
        remarks.setdefault(f"These have their own `forward`. {starts}", []).append(x.path)
    return [f"{remark}: {listed(paths)}." for remark, paths in remarks.items() if paths]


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


def _about_quantisation(
    weights: list[Weight], schemes: list[Scheme], dtype: DType | None
) -> list[str]:
    method = ", ".join(dict.fromkeys(x.method for x in schemes))
    others = [x for x in weights if x.quantised and not x.format.is_ours]
    notes = []
    if dtype:
        scales = ", with one scale for each and not by row or block" if dtype.is_fp8 else ""
        paths = listed([x.path for x in others]) or "none"
        how = f"are listed as plain {dtype}{scales}"
        notes.append(f"With --dtype, the quantised matrices ({method}) {how}: {paths}.")
    elif others:
        for obstacle in dict.fromkeys(x.format.obstacle for x in others):
            paths = listed([x.path for x in others if x.format.obstacle == obstacle])
            # The method may be that of other matrices, as with FP4 experts in an `fp8` block.
            why = f"as quantised in a format that no layer can have ({obstacle or method})"
            notes.append(f"Left out, {why}: {paths}. --dtype lists them as plain matrices.")
    elif not any(x.quantised for x in weights):
        notes.append(f"The quantisation block ({method}) takes none of the matrices.")
    if routers := [x.path for x in weights if x.is_router]:
        notes.append(f"Taken as not quantised, since they are routers: {listed(routers)}.")
    return notes


def _beyond_the_library(weights: list[Weight]) -> list[str]:
    paths: dict[str | None, list[str]] = {}
    for x in weights:
        problem = replace(x, format=StoredFormat()).problem(16)
        paths.setdefault(exceeded_limit(problem, _HOPPER), []).append(x.path)
    return [f"An H100 cannot run {listed(each)}: {why}." for why, each in paths.items() if why]
