"""Drafts a config from a model: an entry for each kind of weight matrix."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.backends.cuda.limits import exceeded_limit
from tuner.core.dtypes import DType, parse_dtype
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.errors import InputError
from tuner.core.names import free_name, identifier
from tuner.core.problem import Problem
from tuner.core.tokens import Counts
from tuner.importers import experts, serving
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.draft import Draft, Line
from tuner.importers.gates import find_gates
from tuner.importers.huggingface import Built, build
from tuner.importers.scheme import Scheme
from tuner.importers.weight import Weight, pattern
from tuner.importers.weight_formats import WeightFormat

TOKENS = "1,16,128,1024"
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
    found = built.inventory
    notes = [*built.notes, *built.quantisation.notes]
    weights = built.quantisation.mark(found.weights)
    if options.dtype:
        weights = [replace(x, format=WeightFormat()) for x in weights]
    if options.gpus > 1:
        weights = serving.shard(weights, options.gpus)
        notes.append(f"The sizes are those on one of {options.gpus} tensor-parallel GPUs.")
        if whole := [x.path for x in weights if serving.WHOLE in x.remark]:
            notes.append(f"Not sharded: {_listed(whole)}.")
    if options.fuse or options.fuse_gates:
        weights = serving.fuse(weights)
    if built.quantisation.schemes:
        notes += _about_quantisation(weights, [*built.quantisation.schemes.values()], options.dtype)
        weights = [x for x in weights if options.dtype or not x.quantised or x.format.is_ours]
    if found.convolutions:
        notes.append(f"Left out, as convolutions: {_listed(found.convolutions)}.")
    notes += _about_unexplained(found.unexplained)
    if not weights:
        raise InputError(" ".join([f"{source} leaves no matrix to tune.", *notes]))

    plain = _plain_dtype(built, options.dtype, notes)
    dtypes = {False: plain, True: options.dtype or (plain if plain.is_half else DType.BF16)}
    if not options.dtype and not plain.is_half and any(x.quantised for x in weights):
        notes.append(f"Quantised layers take no {plain}, so their x is taken as bf16.")
    weights, apart = experts.joined(weights, built.model, dtypes)
    for why, paths in apart.items():
        notes.append(f"Listed as plain layers, not as experts, since {why}: {_listed(paths)}.")
    if apart:
        notes.append("Each of those is counted. For a report, lower `count` to those a step runs.")
    if seamed := [x.path for x in weights if experts.has_seam_in_a_block(x)]:
        notes.append(
            f"The gate's rows end inside a block of scales: {_listed(seamed)}. If the checkpoint "
            "scales them apart from the up rows, pad `intermediate_size` to whole blocks."
        )
    notes += _beyond_the_library([x for x in weights if not x.top_k], dtypes)
    if options.fuse_gates:
        weights = _with_gates(weights, find_gates(built.model), dtypes, notes)

    counts = ", ".join(map(str, options.tokens))
    tokens = counts if len(options.tokens) == 1 else f"[{counts}]"
    top = [Line({"tokens": tokens}, "rows of x in a call: counts, or ranges such as 1..256")]
    mixtures = [experts.layer_of(x, dtypes[x.quantised]) for x in weights if x.top_k]
    top += experts.workspace(mixtures, max(x.last for x in options.tokens), notes)
    path = Path(source).resolve()
    where = (path.parent if path.name == "config.json" else path).name if path.exists() else source
    return Draft(
        title=f"{built.architecture}, from {where}. `count` is how many such matrices it has.",
        notes=notes,
        top=top,
        lines=_lines(weights, dtypes),
    )


def _about_unexplained(paths: list[str]) -> list[str]:
    reasons = {
        False: "no known product uses them",
        True: "experts whose sizes cannot be told from their tensors, so write their entry",
    }
    groups = {why: [x for x in paths if (".experts." in x) == key] for key, why in reasons.items()}
    return [f"Left out, as {why}: {_listed(each)}." for why, each in groups.items() if each]


def _with_gates(
    weights: list[Weight], gates: dict[str, Activation], dtypes: dict[bool, DType], notes: list[str]
) -> list[Weight]:
    able = (x for x in weights if dtypes[x.quantised].is_half or dtypes[x.quantised].is_fp8)
    fused = {x.path: replace(x, gate=gates[x.path]) for x in able if x.path in gates}
    if fused:
        notes.append(f"With a fused gate, and so half as many outputs: {_listed([*fused])}.")
    joined = (x.path for x in weights if x.path in gates or "gate_up" in x.path)
    if (left := [path for path in joined if path not in fused]) or not fused:
        rule = "That takes a 16-bit or FP8 MLP, not a stack of experts, that computes a known gate"
        notes.append(f"No gate is fused into {_listed(left) or 'any linear layer'}. {rule}.")
    return [fused.get(x.path, x) for x in weights]


def _plain_dtype(built: Built, asked: DType | None, notes: list[str]) -> DType:
    """The type of the matrices that are not quantised."""
    if not built.quantisation.schemes:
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
    # gpt-oss states none, and transformers widens MXFP4 to bf16.
    methods = {x.method for x in built.quantisation.schemes.values()}
    taken = DType.BF16 if "mxfp4" in methods else DType.FP16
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
        listed = (
            f"are listed as plain {dtype}{scales}: {_listed([x.path for x in others]) or 'none'}"
        )
        notes.append(f"With --dtype, the quantised matrices ({method}) {listed}.")
    elif others:
        for obstacle in dict.fromkeys(x.format.obstacle for x in others):
            paths = _listed([x.path for x in others if x.format.obstacle == obstacle])
            why = f"as quantised ({method}) in a format that no layer can have"
            why += f" ({obstacle})" * bool(obstacle)
            notes.append(f"Left out, {why}: {paths}. --dtype lists them as plain matrices.")
    elif not any(x.quantised for x in weights):
        notes.append(f"The quantisation block ({method}) takes none of the matrices.")
    if routers := [x.path for x in weights if x.is_router]:
        notes.append(f"Taken as not quantised, since they are routers: {_listed(routers)}.")
    return notes


def _beyond_the_library(weights: list[Weight], dtypes: dict[bool, DType]) -> list[str]:
    paths: dict[str | None, list[str]] = {}
    for x in weights:
        problem = Problem.of(
            *(x.out_features, 16, x.in_features, "T" if x.layout == "out_in" else "N"),
            dtype=dtypes[x.quantised],
            epilogue=Epilogue.BIAS if x.bias else Epilogue.NONE,
        )
        paths.setdefault(exceeded_limit(problem, _HOPPER), []).append(x.path)
    return [f"An H100 cannot run {_listed(each)}: {why}." for why, each in paths.items() if why]


def _lines(weights: list[Weight], dtypes: dict[bool, DType]) -> list[Line]:
    kinds = Counter(replace(weight, path=pattern(weight.path)) for weight in weights)
    lines = []
    for (weight, repeats), name in zip(kinds.items(), _short_names(kinds), strict=True):
        if weight.top_k:
            lines.append(_experts_line(weight, name, repeats, dtypes[weight.quantised]))
            continue
        entry = {
            "name": name,
            "in_features": weight.in_features,
            "out_features": weight.out_features,
            "dtype": dtypes[weight.quantised],
            **_format_keys(weight.format),
            "weight_layout": "out_in" if weight.format.is_ours else weight.layout,
            "epilogue": Epilogue.of(weight.bias, weight.gate or Activation.IDENTITY).value,
            "count": repeats * weight.experts,
        }
        stack = f"{repeats} x {weight.experts} experts, each of which sees only its own tokens. "
        lines.append(Line(entry, (stack if weight.experts > 1 else "") + weight.remark))
    return lines


def _experts_line(weight: Weight, name: str, count: int, dtype: DType) -> Line:
    layer = experts.layer_of(weight, dtype)
    sizes = "experts", "top_k", "hidden_size", "intermediate_size", "dtype"
    entry = {"name": name} | {key: getattr(layer, key) for key in sizes}
    rest = {"epilogue": layer.epilogue.value, "count": count}
    return Line(entry | _format_keys(weight.format, may_round=False) | rest, weight.remark)


def _format_keys(format_: WeightFormat, may_round: bool = True) -> dict[str, object]:
    keys = format_.quantization.keys
    if may_round and format_.quantization.is_fp8 and not format_.quantize_inputs:
        keys["quantize_inputs"] = False
    return {key: str(x).lower() if isinstance(x, bool) else x for key, x in keys.items()}


def _short_names(weights: Iterable[Weight]) -> list[str]:
    """The path inside a block. Where there are several stacks of blocks, it says which."""
    paths = [weight.path.split(".") for weight in weights]
    stacks = [path[: path.index("*")] if "*" in path else [] for path in paths]
    names: dict[str, None] = {}
    for path, stack in zip(paths, stacks, strict=True):
        telling = [part for part in stack if any(x and part not in x for x in stacks)]
        words = [*telling[:1], *path[len(stack) :]] if stack else path[-2:]
        names[identifier(free_name(identifier("_".join(words)[-90:]), names))] = None
    return [*names]


def _listed(paths: list[str], most: int = 8) -> str:
    kinds = [f"{path} ({n})" if n > 1 else path for path, n in Counter(map(pattern, paths)).items()]
    return ", ".join(kinds[:most]) + f" and {len(kinds) - most} more" * (len(kinds) > most)
