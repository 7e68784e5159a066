"""Parses YAML within limits, which it checks before building anything."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from tuner.errors import InputError
from tuner.files import read_bytes

MAX_BYTES = 8 << 20
MAX_VALUES = 600_000  # with keys, after aliases are expanded
MAX_DEPTH = 20

# libyaml is ten times as fast. It is in PyYAML's wheels, but may not be in a build from source.
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Two groups of digits, like 8,192. More than two, like 1,128,256, are too large for one size.
THOUSANDS = re.compile(r"(?<![\w.])(?<![0-9],)([0-9]+\.\.)?[0-9]{1,3},[0-9]{3}(?![\w.]|,[0-9])")


def parse(path: Path) -> yaml.Node | None:
    data = read_bytes(path, MAX_BYTES, "a config")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not text; save it as UTF-8") from error
    try:
        _check(text, path)
        node: yaml.Node | None = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} from line {error.context_mark.line + 1})"
        tabbed = re.match(r"[ -]*\t", "".join(text.splitlines()[line - 1 : line]))
        hint = "; indent with spaces, not tabs" if tabbed else ""
        raise InputError(f"{path}:{line}: not YAML: {error.problem}{context}{hint}") from error
    except (yaml.YAMLError, OverflowError, UnicodeError) as error:
        raise InputError(f"{path} is not text; save it as UTF-8") from error
    return node


def _check(text: str, path: Path) -> None:
    """An alias counts as much as what it stands for, so no expansion is ever begun."""
    commas = {match.start(): match[0] for match in THOUSANDS.finditer(text)}
    if commas and _is_json(text):
        commas = {}
    values, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []
    events: Iterable[Any] = yaml.parse(text, _Loader)
    for event in events:
        reason, mark = None, event.start_mark
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            if commas and not event.style and (number := commas.get(mark.index)):
                reason = one_or_two(number)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            if len(opened) > MAX_DEPTH:
                reason = f"nested over {MAX_DEPTH} deep, too deeply for a config"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            values -= 1
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
        if values > MAX_VALUES:
            reason = f"over {MAX_VALUES} keys and values, with aliases expanded; split the config"
        if reason:
            raise InputError(f"{path}:{mark.line + 1}: {reason}")


def one_or_two(number: str) -> str:
    first, second = number.split(",")
    return f"{number} may be one number or two; write {first}{second}, or [{first}, {int(second)}]"


def _is_json(text: str) -> bool:
    """A program wrote that, and leaves out spaces."""
    try:
        return bool(json.loads(text))
    except (ValueError, RecursionError):
        return False
