"""Reads the kernels' headers, and follows their `#include`s."""

import posixpath
import re
from collections.abc import Iterable
from functools import cache

from tuner.core.files import digest, template_text
from tuner.core.plans.header import Header, joined

_PREAMBLE = re.compile(r'^(?:#pragma once|#include "(.+)")\n+', re.MULTILINE)
_COMMENT = re.compile(r"//.*")


@cache
def included(*paths: str) -> tuple[Header, ...]:
    """Returns these files of `templates/kernels` and all that they include, in a compiler's order.

    Each comes without its directives, so a stored header does not change when another does.
    """
    headers: list[Header] = []
    for path in paths:
        text, folder = template_text(f"kernels/{path}"), posixpath.dirname(path)
        for name in filter(None, _PREAMBLE.findall(text)):
            headers += included(posixpath.normpath(posixpath.join(folder, name)))
        headers.append(
            Header(posixpath.basename(path).removesuffix(".cuh"), _PREAMBLE.sub("", text))
        )
    return tuple(dict.fromkeys(headers))


@cache
def code_digest(paths: Iterable[str]) -> str:
    """Returns a digest of those headers that a comment cannot change."""
    return digest(" ".join(_COMMENT.sub("", joined(included(*paths))).split()))
