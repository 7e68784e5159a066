"""Writes a model's weights as the entries of a config: one for each kind of matrix."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.names import free_name, identifier
from tuner.core.tokens import Counts
from tuner.importers.draft import Line
from tuner.importers.models import experts
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.weight import Weight, pattern


def lines_of(
    weights: list[Weight], dtypes: dict[bool, DType], tokens: tuple[Counts, ...]
) -> list[Line]:
    """`dtypes` has the type of x, by whether a matrix is quantised."""
    kinds = Counter(replace(weight, path=pattern(weight.path)) for weight in weights)
    lines = []
    for (weight, repeats), name in zip(kinds.items(), _short_names(kinds), strict=True):
        dtype = dtypes[weight.quantised]
        if weight.top_k:
            lines.append(_experts_line(weight, name, repeats, dtype))
        elif weight.groups > 1 and not weight.format.is_ours:
            lines.append(_batch_line(weight, name, repeats, dtype, tokens))
        else:
            lines.append(_linear_line(weight, name, repeats, dtype))
    return lines


def _linear_line(weight: Weight, name: str, repeats: int, dtype: DType) -> Line:
    entry = {
        "name": name,
        "in_features": weight.in_features,
        "out_features": weight.out_features,
        "dtype": dtype,
        **_format_keys(weight.format),
        "weight_layout": "out_in" if weight.format.is_ours else weight.layout,
        "epilogue": Epilogue.of(weight.bias, weight.gate or Activation.IDENTITY).value,
        "count": repeats * weight.experts * weight.groups,
    }
    remark = ""
    if weight.experts > 1:
        remark = f"{repeats} x {weight.experts} experts, each of which sees only its own tokens. "
    if weight.groups > 1:
        entry["ldx"] = weight.groups * weight.in_features
        remark = f"{repeats} x a batch of {weight.groups}. Quantised weights take a call for each. "
    return Line(entry, remark + weight.remark)


def _batch_line(
    weight: Weight, name: str, count: int, dtype: DType, tokens: tuple[Counts, ...]
) -> Line:
    """A BLAS call takes no range, so it gets the two ends of each."""
    entry = {
        "name": name,
        "batch": weight.groups,
        "m": weight.out_features,
        "n": sorted({end for counts in tokens for end in counts}),
        "k": weight.in_features,
        "transa": "T",
        "ldb": weight.groups * weight.in_features,
        "stride_b": weight.in_features,
        "dtype": dtype,
        "count": count,
    }
    return Line(entry, f"n is the tokens. {weight.remark}")


def _experts_line(weight: Weight, name: str, count: int, dtype: DType) -> Line:
    layer = experts.layer_of(weight, dtype)
    sizes = "experts", "top_k", "hidden_size", "intermediate_size", "dtype"
    entry = {"name": name} | {key: getattr(layer, key) for key in sizes}
    rest = {"epilogue": layer.epilogue.value, "count": count}
    return Line(entry | _format_keys(weight.format, may_round=False) | rest, weight.remark)


def _format_keys(format_: StoredFormat, may_round: bool = True) -> dict[str, object]:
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
