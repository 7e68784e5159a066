"""How values are written in each language. Text from a user or a file stays text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, asdict, fields
from typing import Any

from tuner.core.dtypes import MATRIX_TYPES, DType
from tuner.core.files import digest
from tuner.core.model import Model
from tuner.core.names import identifier
from tuner.core.plans.launch import Argument, Launch, spelled
from tuner.core.plans.plan import Lt, OwnProduct
from tuner.core.plans.sharing import EvenSharing
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.core.weight_format import WeightFormat
from tuner.render.fallbacks import Fallback
from tuner.render.tables import Row


def _defaults_of(kind: Any) -> dict[str, object]:
    return {x.name: x.default for x in fields(kind) if x.default is not MISSING}


# The values that a Python table leaves out.
FIELD_DEFAULTS = {
    "problem": _defaults_of(Problem),
    "plan": {"algo": -1} | _defaults_of(Lt) | {"kind": "default"},
    "launch": _defaults_of(Launch) | {"specific": False},
    "row": {
        "pass_": "forward",
        "default_is_wrong": False,
        "steps": (),
        "scratch_bytes": 0,
        "sharing": (),
        "workspace_bytes": Conditions.workspace_bytes,
    },
}


def comment(value: object) -> str:
    """Returns a line that cannot end, continue or open a comment, nor declare an encoding."""
    return re.sub(r"[^A-Za-z0-9 _.,()+-]", "_", str(value))


def cpp_string(text: str) -> str:
    if text.isascii() and text.isidentifier():
        return f'"{text}"'

    def escape(byte: int) -> str:
        plain = 32 <= byte < 127 and chr(byte) not in '"\\?'
        return chr(byte) if plain else f"\\{byte:03o}"

    return '"' + "".join(map(escape, text.encode(errors="replace"))) + '"'


def cpp_fields(value: object, *names: str) -> str:
    """C++17 has no designated initialisers, so comments name the fields."""
    return ", ".join(f"/*{name}=*/{str(getattr(value, name)).lower()}" for name in names)


def cpp_type(dtype: DType | None) -> str:
    return f"Type::{dtype}" if dtype else "std::nullopt"


def fixed_scale_type(format_: WeightFormat) -> DType | None:
    """Returns the type of a format's scales, or None if they have x's."""
    dtype = format_.scale_dtype(DType.FP16)
    return dtype if dtype is format_.scale_dtype(DType.BF16) else None


def py(value: object) -> str:
    if not isinstance(value, str):
        return repr(value)
    if value.isascii() and value.isidentifier():
        return f'"{value}"'
    return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def py_keywords(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={py(value)}" for name, value in values.items())


def py_changes(value: Any, defaults: Mapping[str, object]) -> str:
    """Returns keyword arguments for the fields that do not have their default values."""
    values = value if isinstance(value, dict) else asdict(value)
    return py_keywords({x: y for x, y in values.items() if x not in defaults or defaults[x] != y})


def launch_facts(launch: Launch) -> dict[str, object]:
    kernel = {x: getattr(launch.kernel, x) for x in ("architecture", "specific", "tokens")}
    facts = {name: value for name, value in vars(launch).items() if name != "kernel"}
    return kernel | facts | {"arguments": spelled(launch.arguments)}


def row_facts(row: Row) -> dict[str, object]:
    facts = {
        x: getattr(row, x) for x in ("pass_", "first_tokens", "last_tokens", "workspace_bytes")
    }
    facts["default_is_wrong"] = row.outcome.default_is_wrong
    if row.steps:
        facts["scratch_bytes"] = row.steps.scratch_bytes
        facts["sharing"] = (*row.steps.sharing,) if row.steps.sharing.tokens else ()
    return facts


def fallback_facts(row: Fallback) -> dict[str, object]:
    sharing = (*row.steps.sharing,) if row.steps.sharing.tokens else ()
    facts = {"first_tokens": row.counts.first, "last_tokens": row.counts.last}
    sizes = {"workspace_bytes": row.workspace_bytes, "scratch_bytes": row.steps.scratch_bytes}
    return {**facts, **sizes, "sharing": sharing}


def macro_like(model: Model) -> list[str]:
    """Returns the names with capitals, which may be macros. `names.py` lists those with none."""
    words = model.name, *(identifier(layer.name) for layer in model.layers)
    return [word for word in dict.fromkeys(words) if not word.islower()]


def list_name(arguments: tuple[Argument, ...]) -> str:
    """Names a list by its content, so that two branches never give one name two meanings."""
    return f"arguments_{digest(spelled(arguments), 8)}"


FILTERS: dict[str, Callable[..., object]] = {
    f.__name__: f
    for f in (
        *(comment, cpp_fields, cpp_string, identifier, list_name, macro_like, spelled),
        *(cpp_type, fixed_scale_type, launch_facts, py, py_changes, py_keywords, row_facts),
        fallback_facts,
    )
}
TESTS: dict[str, Callable[[Any], bool]] = {
    "fixed_type": lambda x: isinstance(x, DType),
    "matrix_type": lambda x: x in MATRIX_TYPES,
    "own_product": lambda x: isinstance(x, OwnProduct),
    "even_sharing": lambda x: isinstance(x, EvenSharing),
}
