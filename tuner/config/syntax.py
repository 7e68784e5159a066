"""Parses YAML within limits, which it checks before building anything."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from tuner.core.errors import InputError
from tuner.core.files import read_bytes

MAX_BYTES = 8 << 20
MAX_VALUES = 600_000  # with keys, after aliases are expanded
MAX_DEPTH = 20
MAX_ITEMS = 25_000  # in one list or mapping

# libyaml is ten times as fast. It is in PyYAML's wheels, but may not be in a build from source.
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Digits with no space after a comma, all of which pair off as 8,192 or 8,192,16,384 do.
THOUSANDS = re.compile(
    r"""(?<![\w.])(?<![0-9],)
    ((?:[0-9]+\.\.(?=[0-9]{1,2},))?[0-9]{1,3}),([0-9]{3})(?:,[0-9]{1,3},[0-9]{3})*
    (?![\w.]|,[0-9])""",
    re.VERBOSE,
)
_HINTS = {
    r"^[ -]*\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space with a plain one",
    "^```": "remove the Markdown fence",
}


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
        near = "\n".join(text.splitlines()[max(0, line - 2) : line])
        hint = "".join(
            f"; {x}" for sign, x in _HINTS.items() if re.search(sign, near, re.MULTILINE)
        )
        raise InputError(f"{path}:{line}: not YAML: {error.problem}{context}{hint}") from error
    except (yaml.YAMLError, OverflowError, UnicodeError) as error:
        raise InputError(f"{path} is not text; save it as UTF-8") from error
    return node


def _check(text: str, path: Path) -> None:
    """An alias counts as much as what it stands for, so no expansion is ever begun."""
    commas = {match.end(1): match for match in THOUSANDS.finditer(text)}
    if commas and _is_json(text):
        commas = {}
    values, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []
    items = [0]  # so far, in each collection that is open
    events: Iterable[Any] = yaml.parse(text, _Loader)
    for event in events:
        reason, mark = None, event.start_mark
        values += 1
        items[-1] += isinstance(event, yaml.NodeEvent)
        if items[-1] > MAX_ITEMS:
            reason = f"over {MAX_ITEMS} items in one list or mapping; split the config"
        if isinstance(event, yaml.ScalarEvent):
            if commas and (match := commas.get(getattr(event.end_mark, "index", -1))):
                reason = one_or_two(match)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            items.append(0)
            if len(opened) > MAX_DEPTH:
                reason = f"nested over {MAX_DEPTH} deep, too deeply for a config"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            items.pop()
            values -= 1
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
        if values > MAX_VALUES:
            reason = f"over {MAX_VALUES} keys and values, with aliases expanded; split the config"
        if reason:
            raise InputError(f"{path}:{mark.line + 1}: {reason}")


def one_or_two(match: re.Match[str]) -> str:
    first, second = match.groups()
    advice = f"write {first}{second}, or [{first}, {int(second)}]"
    return f"{first},{second} may be one number or two; {advice}"


def _is_json(text: str) -> bool:
    """JSON is written by programs, which leave out the spaces after commas."""
    try:
        return bool(json.loads(text))
    except (ValueError, RecursionError):
        return False
