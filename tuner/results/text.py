"""JSON that is read strictly, and written in short lines that diff well."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tuner.core.errors import InputError
from tuner.core.files import read_bytes
from tuner.core.target import Target

WIDTH = 160
# These stay on an outcome's first line however long it grows, so that one grep reviews a change.
_HEADLINE = '"runs":', '"us":', '"default_us":'
_MAX_BYTES = 1 << 30


class Stored(BaseModel):
    # A field that this version does not know would be lost at the next save. The one
    # arbitrary type is a problem's format of weights, which `subjects` reads from its words.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


class Heading(Stored):
    """The start of a TARGET.json."""

    format: int
    target: Target
    method: list[str]


@contextmanager
def reading(path: Path, where: str = "") -> Iterator[None]:
    """Turns a `ValueError` into the news that the file is damaged."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        if type(error) is InputError:  # it already names its file
            raise
        place, reason = [where] if where else [], str(error)
        if isinstance(error, ValidationError):
            # A plan is tried as each kind, and only its own kind's complaint is the cause.
            misfits = {x["loc"][:-1] for x in error.errors() if x["loc"][-1:] == ("kind",)}
            first = min(error.errors(), key=lambda x: x["loc"][:-1] in misfits)
            place, reason = [*place, *map(str, first["loc"])], first["msg"]
        at = f" at {'.'.join(place)}" if place else ""
        advice = "restore it from version control, or delete it and tune again"
        raise InputError(f"{path} is damaged{at}: {reason}. It is untouched: {advice}") from error


def read_file(path: Path, missing_ok: bool = False) -> bytes:
    try:
        return read_bytes(path, _MAX_BYTES, "a results file")
    except InputError as error:
        if missing_ok and isinstance(error.__cause__, FileNotFoundError) and not path.is_symlink():
            return b""
        raise


def load(data: bytes, path: Path) -> Any:
    if marker := re.search(rb"^<{7} ", data, re.MULTILINE):
        line = data.count(b"\n", 0, marker.start()) + 1
        advice = "`gemm-tuner resolve` settles it"
        raise InputError(f"{path}:{line}: it has a merge conflict, and is untouched; {advice}")
    with reading(path):
        content = json.loads(data, object_pairs_hook=_mapping)
        if re.search(rb"\\u[dD]|\xed", data):  # half of a surrogate pair cannot be written anywhere
            json.dumps(content, ensure_ascii=False).encode()
        return content


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} is repeated")
    return mapping


def dump(value: Any, indent: str, lead: str = "") -> str:
    """Writes one line if that fits. If not, only plain values share their lines."""
    whole = indent + lead + json.dumps(value)
    if len(whole) < WIDTH or not isinstance(value, dict | list):
        return whole
    inner = indent + "  "
    if isinstance(value, list):
        if all(isinstance(item, tuple) for item in value):  # short rows of numbers
            lines = _filled([(json.dumps(item), True) for item in value], inner, inner)
        else:
            lines = ",\n".join(dump(item, inner) for item in value)
        return f"{indent}{lead}[\n{lines}]"
    items = [
        (dump(item, inner, f"{json.dumps(key)}: ").lstrip(), not isinstance(item, dict | list))
        for key, item in value.items()
    ]
    return _filled(items, f"{indent}{lead}{{", inner) + "}"


def _filled(items: list[tuple[str, bool]], start: str, indent: str) -> str:
    """Each item says whether it may share a line."""
    lines, shares = [start + items[0][0]], items[0][1]
    for text, is_plain in items[1:]:
        fits = len(lines[-1]) + len(text) + 4 < WIDTH or text.startswith(_HEADLINE)
        if shares and is_plain and fits:
            lines[-1] += f", {text}"
        else:
            lines.append(indent + text)
        shares = is_plain
    return ",\n".join(lines)


def changes(value: Any, defaults: Any) -> dict[str, Any]:
    """Returns the fields in which a dataclass differs from another."""
    pairs = ((name, getattr(value, name)) for name in value.__dataclass_fields__)
    return {name: mine for name, mine in pairs if mine != getattr(defaults, name)}


def present(**fields: Any) -> dict[str, Any]:
    """Leaves out the fields that are empty, which a reader fills in."""
    return {name: value for name, value in fields.items() if value}
