"""The keys of a config, and the value that each takes."""

import difflib
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tuner.config import spellings as spelled
from tuner.config import values
from tuner.config.document import Document, Location
from tuner.config.spellings import read_by
from tuner.core.dtypes import DType, parse_dtype
from tuner.core.epilogue import Epilogue
from tuner.core.model import WeightLayout
from tuner.core.problem import Pass, parse_op
from tuner.core.problem_fields import MAX_EXPERTS, MAX_TOP_K, MAX_TOTAL_EXPERTS, Op
from tuner.core.target import Cache, Conditions
from tuner.core.tokens import Counts
from tuner.core.weight_format import GroupSize
from tuner.formats import WORDS

# For keys of a model's own config, which are too unlike ours to be guessed from their spelling.
_HINTS = {
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), "write `experts`"),
    "bias": "write `epilogue: bias`",
    "swiglu_limit": "write `gate_limit`",
    "num_experts_per_tok": "write `top_k`",
    "moe_intermediate_size": "write `intermediate_size`",
    **dict.fromkeys(("shared_experts", "n_shared_experts"), "list shared experts as linear layers"),
}


def _dtype(value: object) -> DType:
    if (word := values.text(value).lower()) in WORDS[1:]:
        raise ValueError(f"{word} is a format of weights; write `quantization: {word}`")
    return parse_dtype(values.text(value))


def _key(default: object, description: str) -> Any:
    return Field(default, description=description)


_Name = Annotated[str | None, read_by(values.name, spelled.NAME)]
_Size = Annotated[int | None, read_by(values.size, spelled.SIZE)]
_Count = Annotated[int, read_by(values.size, spelled.SIZE)]
_Experts = Annotated[int, spelled.up_to(MAX_EXPERTS)]
_TotalExperts = Annotated[int, spelled.up_to(MAX_TOTAL_EXPERTS)]
_TopK = Annotated[int, spelled.up_to(MAX_TOP_K)]
_Sizes = Annotated[tuple[int, ...], spelled.one_or_more(values.size, spelled.SIZE)]
_Tokens = Annotated[tuple[Counts, ...], spelled.one_or_more(values.token_counts, spelled.TOKENS)]
_Stride = Annotated[int | None, read_by(values.stride, spelled.STRIDE)]
_Scalar = Annotated[float, read_by(values.scalar, spelled.SCALAR)]
_Flag = Annotated[bool, read_by(values.flag, spelled.FLAG)]
_Bytes = Annotated[int | None, read_by(values.byte_count, spelled.BYTES)]
_Input = Annotated[DType, read_by(_dtype, spelled.dtypes(but=DType.INT32))]
_Weight = Annotated[DType | None, read_by(_dtype, spelled.dtypes(but=DType.INT32))]
_Output = Annotated[DType | None, read_by(_dtype, spelled.dtypes())]
_Op = Annotated[Op, read_by(lambda value: parse_op(values.text(value)), spelled.OP)]
_Passes = Annotated[tuple[Pass, ...], read_by(values.passes, spelled.PASSES)]
_Epilogue = Annotated[Epilogue, read_by(values.epilogue, spelled.words(Epilogue))]
_Layout = Annotated[Literal["col_major", "row_major"], spelled.choice("col_major", "row_major")]
_Weights = Annotated[WeightLayout, spelled.choice("out_in", "in_out")]
_Quantization = Annotated[str, spelled.choice(*WORDS)]
_GroupSize = Annotated[GroupSize, read_by(values.group_size, spelled.GROUP_SIZE)]
_Cache = Annotated[Cache, spelled.choice("cold", "warm")]
_Targets = Annotated[tuple[str, ...] | None, spelled.one_or_more(values.text, {"type": "string"})]


class EntrySettings(BaseModel):
    """Every key of every kind of entry. `entries` knows which belong together."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: _Name = _key(None, "Names the layer or, at the top, the generated files and namespace.")
    dtype: _Input = _key(DType.FP16, "The inputs' type. Default: fp16.")
    out_dtype: _Output = _key(
        None, "The output's type. Default: dtype; bf16 for FP8; int32 for int8."
    )
    weight_dtype: _Weight = _key(None, "For FP8, the weights' type. Default: dtype.")
    passes: _Passes = _key((Pass.FORWARD,), "Which GEMMs of training to tune. Default: forward.")
    count: _Count = _key(1, "Calls in a model step, by which a report weights it. Default: 1.")
    epilogue: _Epilogue = _key(Epilogue.NONE, "A fused bias, activation or gate. Default: none.")
    gate_limit: _Scalar = _key(0, "With swiglu, caps the gate and clamps up. Default: none.")
    alpha: _Scalar = _key(1.0, "Scales the product. Default: 1.")
    beta: _Scalar = _key(0.0, "Scales what is added to it. Default: 0, or 1 with a residual.")

    in_features: _Count = _key(0, "The width of x.")
    out_features: _Count = _key(0, "The width of y, or twice that with a gate.")
    tokens: _Tokens = _key((), "The rows of x: a count, a range such as 1..256, or a list of them.")
    weight_layout: _Weights = _key(
        "out_in", "out_in (default) as in nn.Linear; in_out as in GPT-2."
    )
    quantization: _Quantization = _key(
        "none", f"The weights' format: none (default), {', '.join(WORDS[1:-1])} or {WORDS[-1]}."
    )
    group_size: _GroupSize = _key(
        128, "For int4, the inputs that share a scale: 32, 64, 128 (default) or channel."
    )
    zero_points: _Flag = _key(False, "For int4, whether each group has one. Default: false.")
    quantize_inputs: _Flag = _key(
        True, "With FP8 or int8 weights, lets a plan round x to their type. Default: true."
    )
    residual: _Flag = _key(False, "Adds a tensor of y's shape. Default: false.")
    ldx: _Size = _key(None, "Elements from one row of x to the next. Default: packed.")
    ldy: _Size = _key(None, "Elements from one row of y to the next. Default: packed.")

    m: _Sizes = _key((), "The rows of C. Lists multiply out.")
    n: _Sizes = _key((), "The columns of C. Lists multiply out.")
    k: _Sizes = _key((), "The length of each sum. Lists multiply out.")
    batch: _Sizes = _key((), "How many products a strided batch has. Default: 1.")
    transa: _Op = _key("N", "Whether A is transposed. Default: N.")
    transb: _Op = _key("N", "Whether B is transposed. Default: N.")
    layout: _Layout = _key("col_major", "How the matrices lie in memory. Default: col_major.")
    lda: _Size = _key(None, "A's leading dimension. Default: packed.")
    ldb: _Size = _key(None, "B's leading dimension. Default: packed.")
    ldc: _Size = _key(None, "C's leading dimension. Default: packed.")
    stride_a: _Stride = _key(None, "Elements between batches of A.")
    stride_b: _Stride = _key(None, "Elements between batches of B.")
    stride_c: _Stride = _key(None, "Elements between batches of C.")

    hidden_size: _Count = _key(0, "The width of a transformer block, or of experts.")
    heads: _Count = _key(0, "Its attention heads.")
    batch_size: _Sizes = _key((), "Its sequences.")
    seq_len: _Sizes = _key((), "The tokens in each sequence.")
    intermediate_size: _Size = _key(
        None, "The MLP's width, by default 4 x hidden_size; or each expert's."
    )
    kv_heads: _Size = _key(None, "Heads of keys and values. Default: heads.")
    head_dim: _Size = _key(None, "Default: hidden_size / heads.")
    gated: _Flag = _key(False, "Doubles the width of mlp_up. Default: false.")

    experts: _Experts = _key(0, "How many experts a mixture-of-experts layer has on this GPU.")
    top_k: _TopK = _key(0, "How many experts each token chooses, on all GPUs.")
    total_experts: _TotalExperts = _key(
        0, "With expert parallelism, the experts on all GPUs. Default: experts."
    )


class TopSettings(EntrySettings):
    layers: list[object] = _key([], "Linear layers, experts, BLAS calls and transformer blocks.")
    workspace: _Bytes = _key(None, "Scratch memory. Default: what the layers need, 32MiB to 1GiB.")
    cache: _Cache = _key(Conditions.cache, "cold (default), for weights read once a step; or warm.")
    overlap: _Flag = _key(
        False, "Lets our kernels fetch weights while the previous kernel runs. Default: false."
    )
    batch_invariant: _Flag = _key(
        False, "Gives a token the same bits in any batch, or refuses the call. Default: false."
    )
    targets: _Targets = _key(None, "The results files to render, without .json. Default: all.")


Settings = TypeVar("Settings", bound=EntrySettings)


def validate(
    schema: type[Settings], content: object, document: Document, where: Location
) -> Settings:
    if not isinstance(content, dict):
        raise document.error(where, "a layer is a mapping, such as `{m: 768, n: 16, k: 768}`")
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        first = min(error.errors(), key=lambda e: document.line((*where, *e["loc"])))
        key = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            reason = _unknown_key(key, schema)
        elif key == "layers":
            reason = "takes a list; start each layer with `- `"
        else:
            reason = first["msg"].removeprefix("Value error, ")
        raise document.error((*where, key), reason) from error


def _unknown_key(key: str, schema: type[EntrySettings]) -> str:
    if key in TopSettings.model_fields:
        return "holds for the whole config; move it to the top level"
    if key in _HINTS:
        return f"unknown key; {_HINTS[key]}"
    if key.isdigit():
        return "unknown key; write a number without commas, and a list in [brackets]"
    if ":" in key:
        return "unknown key; put a space after the colon"
    close = difflib.get_close_matches(key, schema.model_fields, n=1)
    if close:
        return f"unknown key; did you mean `{close[0]}`?"
    return f"unknown key; the keys are {', '.join(schema.model_fields)}"
