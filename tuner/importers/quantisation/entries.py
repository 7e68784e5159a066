"""An entry in one of a quantiser's lists of modules, and the names that it matches."""

import fnmatch
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from tuner.core.errors import InputError

# transformers reads any name as a regular expression. Without these signs it is read as a wildcard,
# so that `layers.1.*` does not take in layer 10.
_REGULAR = re.compile(r"^\.\*|[\\(|^$+]")
# In a regular expression, a number that can only match a whole part of a path.
_WHOLE_NUMBER = re.compile(r"(?<=[a-z]{2})\\?\.(\d+)(?=\\\.(?![*?{])|\.[a-z]|\$)")


class Spelling(Enum):
    """How a quantiser reads its entries. In each of them, `re:` starts a regular expression."""

    ANY = auto()  # a class, a run of a path's parts, a wildcard or a regular expression
    WHOLE = auto()  # a class or a whole path
    FROM_START = auto()  # a regular expression that matches from the start of a path
    ANYWHERE = auto()  # a regular expression that matches anywhere in a path


class Matcher(NamedTuple):
    matches: Callable[[str], object]
    numbers: frozenset[str]  # every path that it matches has these among its parts


class ListEntry(NamedTuple):
    text: str
    key: str = ""  # of its list in the block, or nothing if a reader has made it
    spelling: Spelling = Spelling.ANY

    def matcher(self) -> Matcher:
        try:
            return self._matcher()
        except (re.error, OverflowError, RecursionError) as error:
            reason = f"{self.text[:100]!r} is not a pattern: {getattr(error, 'msg', error)}"
            raise InputError(f"the quantisation config: {reason}") from error

    def _matcher(self) -> Matcher:
        text = self.text
        if text.startswith("re:") or self.spelling is Spelling.FROM_START:
            text = text.removeprefix("re:")
            return Matcher(re.compile(text).match, _numbers_in(text))
        if self.spelling is Spelling.ANYWHERE:
            return Matcher(re.compile(text).search, _numbers_in(text))
        if self.spelling is Spelling.ANY and _REGULAR.search(text):
            return Matcher(re.compile(rf"(?:{text})(?:(?<=\.)|\.|$)").match, _numbers_in(text))
        path = text.removesuffix(".weight").strip(".")
        numbers = frozenset(filter(str.isdigit, path.split(".")))
        if self.spelling is Spelling.WHOLE:
            return Matcher({path, path.removeprefix("model.")}.__contains__, numbers)
        if re.search(r"[*?[]", path):
            return Matcher(re.compile(_wildcard(path)).match, numbers)
        return Matcher(lambda name: f".{path}." in f".{name}.", numbers)


def _wildcard(path: str) -> str:
    return rf"(?:.*\.)?(?:{fnmatch.translate(path)}|{fnmatch.translate(f'{path}.*')})"


def _numbers_in(pattern: str) -> frozenset[str]:
    """A number may be optional in a group or beside an alternative, so those are passed over."""
    if "|" in re.sub(r"\([^()]*\)", "", pattern):
        return frozenset()
    return frozenset(_WHOLE_NUMBER.findall(re.split(r"[(\[]", pattern)[0]))
