"""`gemm-tuner import`."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tuner.cli.console import deliver, say
from tuner.config import values
from tuner.config.syntax import THOUSANDS, one_or_two
from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.core.files import holds
from tuner.importers.draft import Draft
from tuner.importers.logs import draft_log
from tuner.importers.models import TOKENS, ModelOptions, draft_model
from tuner.importers.models.checkpoint import MAX_BYTES, Checkpoint

T = TypeVar("T")

_HUB_NAME = re.compile(
    r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.csv)(?<!\.log)(?<!\.txt)(?<!\.out)(?<!\.gz)"
)


@dataclass(frozen=True)
class ImportOptions:
    """The options, by their names on the command line. None stands for one not given."""

    tokens: str | None
    dtype: str | None
    fuse: bool
    fuse_gates: bool
    tensor_parallel: int | None
    top: int | None

    def for_model(self) -> ModelOptions:
        if self.top:
            raise InputError("--top applies to a log, and this is a model")
        if ambiguous := THOUSANDS.search(self.tokens or ""):
            raise InputError(f"--tokens: {one_or_two(ambiguous)}")
        words = (TOKENS if self.tokens is None else self.tokens).strip("[], ").split(",")
        tokens = _option("--tokens", values.one_or_more(values.token_counts), words)
        dtype = None if self.dtype is None else _option("--dtype", parse_dtype, self.dtype)
        if dtype is DType.INT32:
            raise InputError("--dtype: int32 is only an output type, that of int8")
        return ModelOptions(tokens, dtype, self.fuse, self.fuse_gates, self.tensor_parallel or 1)

    def for_log(self) -> int | None:
        for name, value in vars(self).items():
            if value and name != "top":
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} applies to a model; a log has its sizes and types")
        return self.top


def run(source: str, request: ImportOptions, output: Path | None, force: bool) -> None:
    draft = _draft(source, request)
    for note in draft.notes:
        say(f"note: {note}")
    text = draft.text()
    refusal = "exists and differs; choose another name, or add --force"
    deliver(text, output, lambda path: force or holds(path, text), refusal)
    if draft.summary:
        say(draft.summary)


def _draft(source: str, request: ImportOptions) -> Draft:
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
                    log = io.TextIOWrapper(content, encoding, "replace")
                    return draft_log(path.name, log, request.for_log())
                if source == "-" or content is not file or not path.is_file():
                    piped = content.read(MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source}: {reason}") from error
    return draft_model(Checkpoint(source, piped), request.for_model())


def _is_model(start: str) -> bool:
    """A program that logs in JSON may have cuBLASLt's lines among its own."""
    return bool(re.match(r"\s*\{(?![^\n]*\}[ \r]*\n\s*\S)", start))


def _option(flag: str, read: Callable[[object], T], value: object) -> T:
    try:
        return read(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error
