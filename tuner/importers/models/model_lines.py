"""Writes a model's weights as the entries of a config: one for each kind of matrix."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tuner.core.names import free_name, identifier
from tuner.core.tokens import Counts
from tuner.importers.draft import Line
from tuner.importers.entries import experts_entry, limit_keys, rounding_keys
from tuner.importers.weight import Weight, pattern

# Beyond this, a head would take longer to tune than the rest of its model.
MOST_SEQUENCES = 512


def spelled(tokens: Sequence[Counts]) -> str:
    counts = ", ".join(map(str, tokens))
    return counts if len(tokens) == 1 else f"[{counts}]"


def lines_of(weights: list[Weight], tokens: tuple[Counts, ...], for_engine: bool) -> list[Line]:
    kinds = Counter(map(_kind_of, weights))
    lines = []
    for (weight, count), name in zip(kinds.items(), _short_names(kinds), strict=True):
        if weight.top_k:
            entry = {"name": name, **experts_entry(weight.problem()), "count": count}
            lines.append(Line(entry, weight.remark))
        elif weight.groups > 1 and not weight.format.is_ours:
            lines.append(_batch_line(weight, name, count, tokens))
        elif for_engine and weight.is_head and not weight.format.is_ours:
            lines.append(_for_sequences(_linear_line(weight, name, count), tokens))
        else:
            lines.append(_linear_line(weight, name, count))
    return lines


def names_of(weights: list[Weight]) -> list[str]:
    """Returns the name of the entry that each is counted in."""
    kinds = dict.fromkeys(map(_kind_of, weights))
    names = dict(zip(kinds, _short_names(kinds), strict=True))
    return [names[_kind_of(x)] for x in weights]


def _kind_of(weight: Weight) -> Weight:
    return replace(weight, path=pattern(weight.path))


def _linear_line(weight: Weight, name: str, repeats: int) -> Line:
    stored = weight.format
    entry = {
        "name": name,
        "in_features": weight.in_features,
        "out_features": weight.out_features,
        "dtype": weight.dtype,
        **stored.quantization.keys,
        **rounding_keys(weight.problem()),
        "weight_layout": "out_in" if stored.is_ours else weight.layout,
        "epilogue": weight.epilogue,
        **limit_keys(weight.problem()),
        "count": repeats * weight.experts * weight.groups,
    }
    remark = ""
    if weight.experts > 1:
        remark = f"{repeats} x {weight.experts} experts, each of which sees only its own tokens. "
    if weight.groups > 1:
        entry["ldx"] = weight.groups * weight.in_features
        remark = f"{repeats} x a batch of {weight.groups}. Quantised weights take a call for each. "
    return Line(entry, remark + weight.remark)


def _for_sequences(head: Line, tokens: tuple[Counts, ...]) -> Line:
    if (own := tuple(x.cut_after([MOST_SEQUENCES])[0] for x in tokens)) == tokens:
        return head
    remark = f"An engine gives the head one token of each sequence. {head.remark}"
    return Line({**head.entry, "tokens": spelled(own)}, remark)


def _batch_line(weight: Weight, name: str, count: int, tokens: tuple[Counts, ...]) -> Line:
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
        "dtype": weight.dtype,
        "count": count,
    }
    return Line(entry, f"n is the tokens. {weight.remark}")


def _short_names(weights: Iterable[Weight]) -> list[str]:
    """Names each by its path inside a block, and by its stack of blocks if there are several."""
    paths = [weight.path.split(".") for weight in weights]
    stacks = [path[: path.index("*")] if "*" in path else [] for path in paths]
    names: dict[str, None] = {}
    for path, stack in zip(paths, stacks, strict=True):
        telling = [part for part in stack if any(x and part not in x for x in stacks)]
        words = [*telling[:1], *path[len(stack) :]] if stack else path[-2:]
        names[identifier(free_name(identifier("_".join(words)[-90:]), names))] = None
    return [*names]
