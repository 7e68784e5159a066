"""Cuts each matrix by its rows or its columns, and pads it where vLLM does."""

import math
from dataclasses import replace

from tuner.core.errors import InputError
from tuner.importers.serving.gpus import Gpus
from tuner.importers.serving.parts import IN_ATTENTION, Part, Unit, placed
from tuner.importers.shares import Cut, RowOrder, Run, Source, Span
from tuner.importers.stored_formats import int4
from tuner.importers.weight import Weight, pattern
from tuner.packing.nibbles import PACKED_RUN

# vLLM pads a vocabulary to a multiple of this, even if the GPUs could share it as it is.
VOCABULARY_STEP = 64
WHOLE, PADDED = "Whole on every GPU.", "Its experts are padded"
_QWEIGHTS, _SMALL_GATES = ("awq", "gptq", "gptq_v2"), (".in_proj_b", ".in_proj_a")


def shard(weights: list[Weight], gpus: Gpus) -> list[Weight]:
    """Returns one GPU's share of each. A matrix of unknown part stays whole, and says so."""
    if any(x.format.source in _QWEIGHTS for x in weights):
        # Under those methods vLLM does not cut these two, whose shares its kernels cannot take.
        weights = [replace(x, cut=None) if x.path.endswith(_SMALL_GATES) else x for x in weights]
    return [
        _in_whole_blocks(_share(x, part, unit, gpus.cutting(x.experts > 1)))
        for x, part, unit in placed(weights)
    ]


def left_whole(w: Weight) -> Weight:
    return _remarked(w, WHOLE)


def _share(w: Weight, part: Part | None, unit: Unit, gpus: int) -> Weight:
    if w.is_head:
        return _of_head(w, gpus)
    if w.experts > 1 and part in (Part.UP, Part.DOWN) and w.format.is_ours:
        size = unit.get(Part.DOWN, w).in_features
        w = _regrouped(w, size, gpus)
        if size % (gpus * w.format.input_multiple):
            return _padded(w, part, size, _kinds_of_rows(w, unit), gpus)
    if gpus == 1:
        return w
    # Each group of this projection is for some of the heads.
    if w.path.endswith(".o_a_proj") and w.groups > 1:
        rows = _run(w, Span(w.groups * w.out_features, w.groups), gpus, "groups")
        return replace(_with_runs(w, (rows,)), groups=w.groups // gpus, out_features=w.out_features)
    if part in IN_ATTENTION and w.heads:
        _run(w, Span(w.heads, w.heads), gpus)
    if not (cut := w.cut or _cut_of(w, part, unit)):
        return left_whole(w)
    if cut.by_columns:
        return _with_runs(w, columns=_run(w, cut.spans[0], gpus, "heads", "inputs"))
    runs = tuple(_run(w, x, gpus, "KV heads" if x.repeats else "heads") for x in cut.spans)
    if (copies := gpus // min(x.parts for x in runs)) > 1:
        kind = "KV head" if part else "group of the state"
        w = _remarked(w, f"Each {kind} is repeated on {copies} GPUs.")
    is_guessed = len(runs) > 1 and not w.cut and w.order is not RowOrder.BY_KIND
    if is_guessed and w.order is RowOrder.BY_HEAD and copies == 1:
        return _with_runs(w, (_run(w, Span(w.out_features), gpus),))
    return _with_runs(w, runs, is_guessed=is_guessed)


def _cut_of(w: Weight, part: Part | None, unit: Unit) -> Cut | None:
    if part in (Part.OUT, Part.DOWN):
        return Cut((Span(w.in_features),), by_columns=True)
    if part is Part.UP:
        return Cut((Span(w.out_features // (kinds := _kinds_of_rows(w, unit))),) * kinds)
    if part in (Part.QUERY, Part.BY_HEAD):
        return Cut((Span(w.out_features),))
    if not part or not (counts := _head_counts(unit)):
        return None
    heads, kv_heads = counts
    if part is not Part.QKV:
        return Cut((Span(w.out_features, kv_heads, repeats=True),))
    heads = 0 if Part.QUERY in unit else heads
    size = w.out_features // (heads + 2 * kv_heads)
    queries = (Span(heads * size, heads),) if heads else ()
    return Cut((*queries, *2 * (Span(kv_heads * size, kv_heads, repeats=True),)))


def _kinds_of_rows(first: Weight, unit: Unit) -> int:
    """An MLP's first matrix has the gate's rows too if it is twice as wide as the last."""
    return 2 if Part.DOWN in unit and first.out_features == 2 * unit[Part.DOWN].in_features else 1


def _head_counts(attention: Unit) -> tuple[int, int] | None:
    """Reads the counts of query and KV heads from shapes, since configs state them in many ways."""
    # Where a layer has no matrix for its values, they are its keys.
    kinds = (x for x in (Part.VALUE, Part.QKV, Part.KEY) if x in attention)
    output, kind = attention.get(Part.OUT), next(kinds, None)
    if not (output and kind and output.heads) or output.in_features % output.heads:
        return None
    width, size = attention[kind].out_features, output.in_features // output.heads
    if kind is Part.QKV:
        width = (width if Part.QUERY in attention else width - output.in_features) // 2
    return (output.heads, width // size) if width > 0 and width % size == 0 else None


def _of_head(w: Weight, gpus: int) -> Weight:
    step = math.lcm(VOCABULARY_STEP, gpus)
    padded = math.ceil(w.out_features / step) * step
    if padded != w.out_features:
        w = _remarked(w, f"Padded from {w.out_features} to {padded} rows.")
    return _with_runs(w, (Run(w.out_features, padded // gpus, gpus),))


def _regrouped(stack: Weight, size: int, gpus: int) -> Weight:
    """Makes int4's groups smaller where a share would cut one. Each repeats its old scale."""
    own, share = stack.format.quantization, math.ceil(size / (gpus * PACKED_RUN)) * PACKED_RUN
    if not isinstance(own.group_size, int) or share % own.group_size == 0:
        return stack
    smaller = int4(math.gcd(own.group_size, share), own.zero_points)
    stack = _remarked(stack, f"Its groups of {own.group_size} are divided.")
    return replace(stack, format=stack.format._replace(quantization=smaller.quantization))


def _padded(stack: Weight, part: Part | None, size: int, kinds: int, gpus: int) -> Weight:
    """Gives each GPU whole blocks or groups of every expert, and the last ones zeros."""
    step = stack.format.input_multiple
    run = Run(size, math.ceil(size / (gpus * step)) * step, gpus)
    stack = _remarked(stack, f"{PADDED} from {size} to {gpus * run.share} in all.")
    if part is Part.DOWN:
        return _with_runs(stack, columns=run)
    return _with_runs(stack, (run,) * kinds, is_guessed=kinds > 1)


def _run(w: Weight, span: Span, gpus: int, heads: str = "heads", others: str = "outputs") -> Run:
    if span.repeats and span.heads < gpus and gpus % span.heads == 0:
        return Run(span.size, span.size // span.heads, span.heads)
    total, what = (span.heads, heads) if span.heads else (span.size, others)
    if total % gpus:
        raise InputError(
            f"{pattern(w.path)} has {total} {what}, which {gpus} GPUs cannot split evenly"
        )
    return Run(span.size, span.size // gpus, gpus)


def _with_runs(
    w: Weight, rows: tuple[Run, ...] = (), columns: Run | None = None, is_guessed: bool = False
) -> Weight:
    (whole,) = w.sources
    source = Source(w.path, rows or whole.rows, columns or whole.columns, is_guessed)
    out = sum(x.share for x in source.rows)
    return replace(w, out_features=out, in_features=source.columns.share, shares=(source,))


def _remarked(w: Weight, remark: str) -> Weight:
    return replace(w, remark=f"{w.remark} {remark}".strip())


def _in_whole_blocks(w: Weight) -> Weight:
    quantization, (source,) = w.format.quantization, w.sources
    rows, depth, _ = quantization.weight_grid
    kind = "groups" if depth == quantization.k_multiple else "packed runs"
    kind = "scale blocks" if quantization.is_fp8 else kind
    cuts = [(x, rows) for x in source.rows if x.parts > 1 or len(source.rows) > 1]
    if source.columns.parts > 1:
        cuts.append((source.columns, w.format.input_multiple))
    for run, block in cuts:
        if run.share % block:
            reason = f"a shard of {run.share} would cut through its {kind} of {block}"
            raise InputError(f"in {pattern(w.path)}, {reason}")
    return w
