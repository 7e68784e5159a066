"""Arranges a config's kernels for NAME_kernels.cu."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tuner.core.files import digest
from tuner.core.plans.header import Header
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import Steps, kernels_of
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER
from tuner.render.tables import Table


class Group(NamedTuple):
    """Kernels with the same headers. Another group's may be of another release."""

    name: str
    headers: tuple[Header, ...]
    kernels: list[Kernel]
    macros: list[str]  # that another version of one of its headers defines too


def groups_of(plans: Iterable[Steps]) -> list[Group]:
    members: dict[tuple[Header, ...], list[Kernel]] = {}
    for kernel in dict.fromkeys(kernel for plan in plans for kernel in kernels_of(plan)):
        members.setdefault(kernel.headers, []).append(kernel)
    macros = {x: {*re.findall(r"(?m)^#define (\w+)", x.text)} for each in members for x in each}
    definitions = Counter(macro for each in macros.values() for macro in each)
    return [
        Group(
            f"with_{headers[-1].stem}_{digest(' '.join(x.name for x in headers), 8)}",
            headers,
            kernels,
            sorted(macro for x in headers for macro in macros[x] if definitions[macro] > 1),
        )
        for headers, kernels in members.items()
    ]


def architectures_of(tables: Sequence[Table], defaults: Iterable[Steps]) -> list[str]:
    """Returns what nvcc must build for each table's card, and for the defaults on any card."""
    ours = (x for x in defaults if x.architecture >= FIRST_ARCHITECTURE)
    wanted = {"sm_90a" if x.architecture == HOPPER else f"sm_{x.architecture}" for x in ours}
    for table in tables:
        if kernels := [kernel for row in table.rows for kernel in kernels_of(row.steps)]:
            suffix = "a" if any(kernel.specific for kernel in kernels) else ""
            wanted.add(re.sub(r"\W", "_", table.target.architecture, flags=re.ASCII) + suffix)
    return sorted(x for x in wanted if f"{x}a" not in wanted)
