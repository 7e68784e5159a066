"""Words the notes on what a model's config assumes or leaves out."""

from dataclasses import replace

from tuner.backends.cuda.limits import exceeded_limit
from tuner.core.dtypes import DType
from tuner.formats.mxfp4 import MXFP4
from tuner.importers.models.experts import has_seam_in_a_block
from tuner.importers.models.huggingface import Built
from tuner.importers.quantisation.scheme import Scheme
from tuner.importers.serving.gpus import Gpus
from tuner.importers.serving.tensor_parallel import PADDED, WHOLE
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.weight import Weight, listed

_HOPPER = 90


def about_towers(weights: list[Weight]) -> list[str]:
    if paths := [x.path for x in weights if x.is_tower]:
        return [f"Left out, by --text-only: {listed(paths, 3)}."]
    return ["--text-only leaves nothing out, since the model has no tower."]


def about_sharing(weights: list[Weight], gpus: Gpus) -> list[str]:
    notes = []
    if gpus.tensor_parallel > 1:
        notes.append(f"The sizes are those on one of {gpus.tensor_parallel} tensor-parallel GPUs.")
    if gpus.expert_parallel > 1:
        notes.append(f"Each GPU has 1/{gpus.expert_parallel} of the experts.")
        if gpus.tensor_parallel == 1:
            notes[-1] += " It has all the rest, as with data-parallel attention."
    if whole := [x.path for x in weights if WHOLE in x.remark]:
        notes.append(f"Not sharded: {listed(whole)}.")
    padded = (x for x in weights if PADDED in x.remark and x.format.quantization != MXFP4)
    if paths := [*dict.fromkeys(x.path.rpartition(".")[0] for x in padded)]:
        notes.append(
            f"Padded with zeros to whole blocks or groups: {listed(paths)}. `pack` writes them so, "
            "but vLLM does not, and the plug-in leaves them."
        )
        if (count := gpus.in_an_expert) > 1:
            notes[-1] += f" --expert-parallel {count * gpus.expert_parallel} does not cut them."
    return notes


def about_layers(weights: list[Weight], apart: dict[str, list[str]]) -> list[str]:
    """`apart` has, by the reason, the stacks that did not become experts layers."""
    notes = [
        f"Listed as plain layers, not as experts, since {why}: {listed(paths)}."
        for why, paths in apart.items()
    ]
    if apart:
        notes.append("Each of those is counted. For a report, lower `count` to those a step runs.")
    if seamed := [x.path for x in weights if has_seam_in_a_block(x)]:
        notes.append(
            f"The gate's rows end inside a block of scales: {listed(seamed)}. If the checkpoint "
            "scales them apart from the up rows, add --fuse, which pads them to whole blocks."
        )
    return notes + _beyond_the_library([x for x in weights if not x.top_k])


def about_modules(built: Built, text_only: bool) -> list[str]:
    """Names the modules that are not plain products."""
    found = built.matrices.of_text() if text_only else built.matrices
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
        batch = f"a batch of {x.groups} products of {x.out_features}x{x.in_features}"
        product = batch if x.groups > 1 else "a plain product"
        starts = f"It starts with {product}, which is what is listed"
        remarks.setdefault(f"These have their own `forward`. {starts}", []).append(x.path)
    notes = [f"{remark}: {listed(paths)}." for remark, paths in remarks.items() if paths]
    if built.prediction_layers:
        notes.append(
            f"Left out, as transformers does not build them: the prediction (MTP) layers, of which "
            f"the config states {built.prediction_layers}. If vLLM runs them, GEMM_TUNER_MISSES "
            "lists those of their shapes that the model's own layers lack."
        )
    return notes


def about_quantisation(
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
        notes.append(f"The quantisation config ({method}) takes none of the matrices.")
    if routers := [x.path for x in weights if x.is_router and not x.quantised]:
        notes.append(f"Taken as not quantised, since they are routers: {listed(routers)}.")
    return notes


def _beyond_the_library(weights: list[Weight]) -> list[str]:
    paths: dict[str | None, list[str]] = {}
    for x in weights:
        problem = replace(x, format=StoredFormat()).problem(16)
        paths.setdefault(exceeded_limit(problem, _HOPPER), []).append(x.path)
    return [f"An H100 cannot run {listed(each)}: {why}." for why, each in paths.items() if why]
