"""The options that say how a model is served, which `import` and `pack` both take."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

from tuner.config import values
from tuner.config.syntax import THOUSANDS, one_or_two
from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.core.tokens import Counts
from tuner.importers.models import TOKENS
from tuner.importers.models.deployment import ModelOptions
from tuner.importers.serving.gpus import Gpus

T = TypeVar("T")

FLAGS = (
    *("--tokens", "--dtype", "--fuse", "--fuse-gates"),
    *("--tensor-parallel", "--expert-parallel", "--text-only"),
)
Tokens = Annotated[
    str | None,
    typer.Option(metavar="COUNTS", help="For a model: counts and ranges, such as 1..64,1024."),
]
Dtype = Annotated[
    str | None, typer.Option(metavar="TYPE", help="For a model: by default, its own.")
]
Fuse = Annotated[bool, typer.Option("--fuse", help="For a model: join q/k/v, and gate/up.")]
FuseGates = Annotated[
    bool, typer.Option("--fuse-gates", help="As --fuse, and with gate/up's activation fused in.")
]
TensorParallel = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="For a model: cut its matrices over N GPUs.")
]
ExpertParallel = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="For a model: deal whole experts to N GPUs.")
]
TextOnly = Annotated[
    bool, typer.Option("--text-only", help="For a model: leave out vision and audio towers.")
]


def options(
    dtype: str | None,
    fuse: bool,
    fuse_gates: bool,
    tensor_parallel: int | None,
    expert_parallel: int | None,
    text_only: bool,
) -> ModelOptions:
    return ModelOptions(
        dtype=_dtype(dtype),
        fuse=fuse,
        fuse_gates=fuse_gates,
        text_only=text_only,
        gpus=Gpus(tensor_parallel or 1, expert_parallel or 1),
    )


def counts(text: str | None) -> tuple[Counts, ...]:
    if ambiguous := THOUSANDS.search(text or ""):
        raise InputError(f"--tokens: {one_or_two(ambiguous)}")
    words = (TOKENS if text is None else text).strip("[], ").split(",")
    return _option("--tokens", values.one_or_more(values.token_counts), words)


def _dtype(text: str | None) -> DType | None:
    dtype = None if text is None else _option("--dtype", parse_dtype, text)
    if dtype is DType.INT32:
        raise InputError("--dtype: int32 is only an output type, that of int8")
    return dtype


def _option(flag: str, read: Callable[[object], T], value: object) -> T:
    try:
        return read(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error
