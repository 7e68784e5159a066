"""Drafts a config from a model: an entry for each kind of weight matrix."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

from tuner.dtypes import DType, parse_dtype
from tuner.errors import InputError
from tuner.importers import serving
from tuner.importers.draft import Draft, Line
from tuner.importers.huggingface import Built, build
from tuner.importers.weight import Weight, pattern
from tuner.names import identifier
from tuner.tokens import Counts

TOKENS = "1,16,128,1024"
# Where quantisers list the modules that they leave alone.
_SPARED = "modules_to_not_convert", "llm_int8_skip_modules", "ignored_layers", "ignore"


@dataclass(frozen=True)
class Options:
    tokens: tuple[Counts, ...]
    dtype: DType | None
    fuse: bool
    gpus: int


def draft_model(source: str, options: Options) -> Draft:
    built = build(source)
    weights, notes = built.weights, [*built.notes]
    if options.gpus > 1:
        weights = serving.shard(weights, options.gpus)
        notes.append(f"The sizes are those on one of {options.gpus} tensor-parallel GPUs.")
    if options.fuse:
        weights = serving.fuse(weights)
    if built.quantisation:
        weights = _unquantised(weights, built.quantisation, options.dtype, notes)
    for what, paths in (
        ("convolutions", built.convolutions),
        ("tensors that no known product uses as weights", built.unexplained),
    ):
        notes += [f"Left out, as {what}: {_listed(paths)}."] * bool(paths)
    dtype = options.dtype or _stated_dtype(built, notes)
    if not weights:
        raise InputError(" ".join([f"{source} leaves no matrix to tune.", *notes]))

    counts = ", ".join(map(str, options.tokens))
    tokens = counts if len(options.tokens) == 1 else f"[{counts}]"
    where = Path(source).resolve().name if Path(source).exists() else source
    return Draft(
        title=f"{built.architecture}, from {where}. `count` is how many such matrices it has.",
        notes=notes,
        top=[Line({"tokens": tokens}, "rows of x in a call: counts, or ranges such as 1..256")],
        lines=_lines(weights, dtype),
    )


def _stated_dtype(built: Built, notes: list[str]) -> DType:
    if built.dtype:
        return parse_dtype(built.dtype)
    notes.append("The model states no type, so this takes fp16; --dtype sets another.")
    return DType.FP16


def _unquantised(
    weights: list[Weight], settings: dict[str, Any], dtype: DType | None, notes: list[str]
) -> list[Weight]:
    method = settings.get("quant_method", "an unknown method")
    if dtype:
        notes.append(f"The model is quantised ({method}), but its matrices are listed as {dtype}.")
        return weights
    names = [str(name) for key in _SPARED for name in settings.get(key) or ()]

    def is_spared(weight: Weight) -> bool:
        if weight.is_head and not settings.get("lm_head"):
            return True
        return any(_names(name, weight.path) for name in names)

    packed = [weight.path for weight in weights if not is_spared(weight)]
    advice = "--dtype lists them as plain matrices of a type"
    notes += [f"Left out, as quantised ({method}): {_listed(packed)}. {advice}."] * bool(packed)
    return [*filter(is_spared, weights)]


def _names(name: str, path: str) -> bool:
    """Quantisers take a part of the path, with wildcards, or a regular expression after `re:`."""
    if not name.startswith("re:"):
        return fnmatchcase(f".{path}.", f"*.{name}.*")
    try:
        return bool(re.match(name.removeprefix("re:"), path))
    except re.error as error:
        raise InputError(f"quantization_config: {name!r} is not a pattern: {error}") from error


def _lines(weights: list[Weight], dtype: DType) -> list[Line]:
    kinds = Counter(replace(weight, path=pattern(weight.path)) for weight in weights)
    lines = []
    for (weight, repeats), name in zip(kinds.items(), _short_names(kinds), strict=True):
        entry = {
            "name": name,
            "in_features": weight.in_features,
            "out_features": weight.out_features,
            "dtype": dtype,
            "weight_layout": weight.layout,
            "epilogue": "bias" if weight.bias else "none",
            "count": repeats * weight.experts,
        }
        experts = f"{repeats} x {weight.experts} experts, each of which sees only its own tokens. "
        lines.append(Line(entry, experts * (weight.experts > 1) + weight.remark))
    return lines


def _short_names(weights: Iterable[Weight]) -> list[str]:
    """The path inside a block. Where there are several stacks of blocks, it says which."""
    paths = [weight.path.split(".") for weight in weights]
    stacks = [path[: path.index("*")] if "*" in path else [] for path in paths]
    names: dict[str, None] = {}
    for path, stack in zip(paths, stacks, strict=True):
        telling = [part for part in stack if any(x and part not in x for x in stacks)]
        words = [*telling[:1], *path[len(stack) :]] if stack else path[-2:]
        stem = identifier("_".join(words)[-90:])
        numbered = (stem if i == 1 else f"{stem}_{i}" for i in count(1))
        names[next(name for name in numbered if name not in names)] = None
    return [*names]


def _listed(paths: list[str], most: int = 8) -> str:
    kinds = [f"{path} ({n})" if n > 1 else path for path, n in Counter(map(pattern, paths)).items()]
    return ", ".join(kinds[:most]) + f" and {len(kinds) - most} more" * (len(kinds) > most)
