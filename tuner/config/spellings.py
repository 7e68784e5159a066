"""Pairs a reader from `values` with the JSON Schema of what it accepts."""

from collections.abc import Iterable
from typing import Any

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from tuner.config import values
from tuner.core.dtypes import MATRIX_TYPES, SPELLINGS, DType
from tuner.core.problem import MAX_SIZE, Pass
from tuner.packing.int4 import GROUP_SIZES

Schema = dict[str, Any]


def read_by(read: values.Reader[object], schema: Schema) -> GetPydanticSchema:
    validator = core_schema.no_info_plain_validator_function(read)
    return GetPydanticSchema(lambda *_: dict(validator), lambda *_: dict(schema))


def choice(*offered: str) -> GetPydanticSchema:
    return read_by(values.choice(*offered), words(offered))


def one_or_more(read: values.Reader[object], item: Schema) -> GetPydanticSchema:
    return read_by(values.one_or_more(read), _or_list(item))


def up_to(most: int) -> GetPydanticSchema:
    return read_by(values.up_to(most), _number(1, _WHOLE, most))


def words(offered: Iterable[str], also: str = "") -> Schema:
    """Editors offer the words, and accept them in any case, or whatever matches `also`."""
    listed = [*map(str, offered)]
    pattern = "|".join([*map(_any_case, listed), *([also] if also else [])])
    return {"anyOf": [{"enum": listed}, {"type": "string", "pattern": f"^({pattern})$"}]}


def dtypes(but: DType | None = None) -> Schema:
    others = "|".join(_any_case(word) for word, dtype in SPELLINGS.items() if dtype is not but)
    return words((x for x in MATRIX_TYPES if x is not but), also=rf"(\w+\.)*({others})")


def _any_case(word: str) -> str:
    return "".join("[_-]" if x == "_" else f"[{x.lower()}{x.upper()}]" for x in word)


def _or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}


def _number(least: int, text: str, most: int | None = MAX_SIZE) -> Schema:
    bounds = {"minimum": least} | ({"maximum": most} if most else {})
    return {"type": ["integer", "string"], **bounds, "pattern": f"^{text}$"}


_WHOLE = r"[1-9][0-9_]*(\.[0-9]+)?([eE]\+?[0-9]+)?"

NAME = {"type": ["string", "number", "boolean"], "pattern": r"^[A-Za-z0-9_.\- ]{1,100}$"}
SIZE = _number(1, _WHOLE)
STRIDE = _number(0, f"(0|{_WHOLE})", most=None)
TOKENS = _number(1, rf"{_WHOLE}( *\.\. *{_WHOLE})?")
BYTES = _number(0, r"[0-9][0-9_.]* ?([kKmMgG][iI]?)?[bB]?", most=None)
SCALAR = {"type": ["number", "string"], "pattern": r"^[-+0-9._eE]+$"}
FLAG = {"anyOf": [{"type": "boolean"}, words(("yes", "no", "on", "off", "true", "false"))]}
GROUP_SIZE = {"anyOf": [{"enum": [*GROUP_SIZES]}, words(map(str, GROUP_SIZES))]}
OP = words("NTC", also=r"[A-Za-z_ -]{2,}")
PASSES = _or_list(words((*Pass, "all")))
