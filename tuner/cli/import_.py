"""`gemm-tuner import`."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.common import models
from tuner.cli.common.console import deliver, say
from tuner.cli.common.options import Output
from tuner.core.errors import InputError
from tuner.core.files import holds
from tuner.importers.checkpoint import MAX_BYTES, Checkpoint
from tuner.importers.draft import Draft
from tuner.importers.logs import draft_log
from tuner.importers.models import draft_model
from tuner.importers.models.deployment import deploy

_HUB_NAME = re.compile(
    r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.csv)(?<!\.log)(?<!\.txt)(?<!\.out)(?<!\.gz)"
)


def run(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A Hugging Face model name, folder or config.json; a TunableOp CSV; or a log from "
            "CUBLASLT_LOG_LEVEL=2, HIPBLASLT_LOG_LEVEL=2 or HIPBLASLT_LOG_MASK=32.",
        ),
    ],
    output: Output = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    tokens: models.Tokens = None,
    dtype: models.Dtype = None,
    fuse: models.Fuse = False,
    fuse_gates: models.FuseGates = False,
    tensor_parallel: models.TensorParallel = None,
    expert_parallel: models.ExpertParallel = None,
    text_only: models.TextOnly = False,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For a log: keep the N costliest GEMMs.")
    ] = None,
) -> None:
    chosen = dtype, fuse, fuse_gates, tensor_parallel, expert_parallel, text_only

    def from_log(name: str, log: io.TextIOWrapper) -> Draft:
        for flag in compress(models.FLAGS, (tokens, *chosen)):
            raise InputError(f"{flag} applies to a model; a log has its sizes and types")
        return draft_log(name, log, top)

    if isinstance(draft := _read(source, from_log), Checkpoint):
        if top:
            raise InputError("--top applies to a log, and this is a model")
        counts, options = models.counts(tokens), models.options(*chosen)
        draft = draft_model(deploy(draft, options), counts)
    for note in draft.notes:
        say(f"note: {note}")
    text = draft.text()
    refusal = "exists and differs; choose another name, or add --force"
    deliver(text, output, lambda path: force or holds(path, text), refusal)
    if draft.summary:
        say(draft.summary)


def _read(source: str, from_log: Callable[[str, io.TextIOWrapper], Draft]) -> Draft | Checkpoint:
    """A log is drafted while it is open, since it may be a pipe."""
    path = Path("/dev/stdin" if source == "-" else source)
    piped = None
    try:
        if path.is_dir() and not (path / "config.json").is_file():
            raise InputError(f"{source} is a folder with no config.json")
        if not path.is_dir() and (path.exists() or not _HUB_NAME.fullmatch(source)):
            with path.open("rb") as file:
                content = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
                start = content.peek(4096)
                encoding = json.detect_encoding(start)
                if not _is_model(start.decode(encoding, "replace")):
                    return from_log(path.name, io.TextIOWrapper(content, encoding, "replace"))
                if source == "-" or content is not file or not path.is_file():
                    piped = content.read(MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from error
    return Checkpoint(source, piped)


def _is_model(start: str) -> bool:
    """A program that logs in JSON may have cuBLASLt's lines among its own."""
    return bool(re.match(r"\s*\{(?![^\n]*\}[ \r]*\n\s*\S)", start))
