"""Readers for the values of a config. Each raises a `ValueError` that says what to write."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

from tuner.core.epilogue import Epilogue
from tuner.core.problem import MAX_SIZE, MAX_STRIDE, Pass
from tuner.core.target import MAX_WORKSPACE
from tuner.core.tokens import MAX_RANGE, Counts
from tuner.core.weight_format import GroupSize
from tuner.packing.int4 import GROUP_SIZES

T = TypeVar("T")
Reader = Callable[[object], T]

_PLAIN = re.compile(r"[1-9][0-9]{0,18}")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"takes one value, not a {'list' if type(value) is list else 'mapping'}")
    if not value.strip():
        raise ValueError("has no value; give one or remove the key")
    return value.strip()


def _whole(value: object, least: int, most: int) -> int:
    word = text(value)
    if _PLAIN.fullmatch(word) and least <= int(word) <= most:
        return int(word)
    if re.fullmatch(r"0[0-9]+", word):
        raise ValueError(f"{word!r} starts with a zero, which YAML takes for octal; remove it")
    if re.fullmatch(r"[0-9]+([,' \u2009\u202f\xa0][0-9]+)+", word):
        raise ValueError(f"{word!r} is not one number; write only digits, or a list in [brackets]")
    if re.fullmatch(r"[0-9]{1,3}\.[0-9]{3}", word):
        raise ValueError(f"{word!r} looks like thousands; write it with no point")
    if re.fullmatch(r"[0-9]+ *\.\. *[0-9]+", word):
        raise ValueError(f"{word!r} is a range, which only `tokens` can be")
    digits = word.replace("_", "")
    if re.fullmatch(r"[0-9]+(\.0+|(\.[0-9]+)?[eE]\+?[0-9]{1,2})?", digits):
        number = Decimal(digits)
        if least <= number <= most and number == int(number):
            return int(number)
    raise ValueError(f"{word!r} is not a whole number from {least} to {most}")


def size(value: object) -> int:
    return _whole(value, 1, MAX_SIZE)


def up_to(most: int) -> Reader[int]:
    return lambda value: _whole(value, 1, most)


def stride(value: object) -> int:
    return _whole(value, 0, MAX_STRIDE)


def token_counts(value: object) -> Counts:
    word = text(value)
    ends = re.fullmatch(r"([^. ]+) *\.\. *([^. ]+)", word)
    if not ends:
        if re.search(r"\.\.|[0-9] *(-|:|to) *[0-9]", word):
            raise ValueError(f"{word!r} is not a count, or a range such as 1..256")
        count = size(word)
        return Counts(count, count)
    if "," in word:
        raise ValueError(f"{word!r} is not one range; write only digits, or a list in [brackets]")
    counts = Counts(size(ends[1]), size(ends[2]))
    if counts.first > counts.last:
        raise ValueError(f"{word!r} is empty; write the smaller count first")
    if len(counts.each) > MAX_RANGE:
        raise ValueError(f"{word!r} has over {MAX_RANGE} counts; list the larger ones singly")
    return counts


def scalar(value: object) -> float:
    word = text(value)
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{word!r} is not a number such as 1 or 0.125")
    return number


def flag(value: object) -> bool:
    word = text(value).lower()
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"{value!r} is neither true nor false")
    return word in ("true", "yes", "on")


def name(value: object) -> str:
    word = text(value)
    if not re.fullmatch(r"(?=.*[A-Za-z0-9])[A-Za-z0-9_.\- ]{1,100}", word):
        allowed = "up to 100 ASCII letters, digits, spaces, `_`, `-` and `.`"
        raise ValueError(f"{word!r} cannot name generated code; use {allowed}")
    return word


def byte_count(value: object) -> int:
    word = text(value)
    match = re.fullmatch(r"([0-9_]+(?:\.[0-9]+)?) ?(?:([kmg])(i?)b|b)?", word.lower())
    if not match or not word[0].isdigit():
        raise ValueError(f"{word!r} is not a size such as 32MiB, 512KiB or 0")
    number, prefix, binary = match.groups()
    if word.isdigit() and 0 < int(word) < 1024:
        raise ValueError(f"{word!r} needs a unit, as in {word}MiB")
    unit: int = (1024 if binary else 1000) ** " kmg".index(prefix or " ")
    count = Decimal(number) * unit
    if count > MAX_WORKSPACE or count != int(count):
        raise ValueError(f"{word!r} is not a whole number of bytes up to {MAX_WORKSPACE >> 30}GiB")
    return int(count)


def choice(*words: str) -> Reader[str]:
    def read(value: object) -> str:
        word = text(value).lower().replace("-", "_")
        if word in words:
            return word
        raise ValueError(f"{value!r} is not a choice; use {' or '.join(words)}")

    return read


def epilogue(value: object) -> Epilogue:
    return Epilogue(choice(*Epilogue)(value))


def group_size(value: object) -> GroupSize:
    sizes = {str(x): x for x in GROUP_SIZES}
    if str(value) == "16":
        raise ValueError(f"int4 takes {', '.join(sizes)}; nvfp4's is always 16, so leave it out")
    return sizes[choice(*sizes)(value)]


def listed(value: object) -> list[object]:
    items = value if isinstance(value, list) else [value]
    if not items:
        raise ValueError("the list is empty; give at least one value")
    return items


def one_or_more(read: Reader[T]) -> Reader[tuple[T, ...]]:
    return lambda value: tuple(dict.fromkeys(map(read, listed(value))))


def passes(value: object) -> tuple[Pass, ...]:
    words = one_or_more(choice(*Pass, "all"))(value)
    return tuple(which for which in Pass if which in words or "all" in words)
