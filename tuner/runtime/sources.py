"""Reads the kernels of a Python table from the NAME_kernels.cu that was rendered with it."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.plans.header import Header, read_header, read_source
from tuner.core.plans.launch import Kernel

_GROUP = re.compile(r"^namespace with_(.*?)^}  // namespace", re.MULTILINE | re.DOTALL)
_INCLUDE = re.compile(r'^#include "results/kernels/(\w+)\.cuh"$', re.MULTILINE)
_INSTANCE = re.compile(
    r"^#if GEMM_TUNED_HAS.*?\n(.*?)\n#else\n\S+ void __launch_bounds__\(1\) (\w+)",
    re.MULTILINE | re.DOTALL,
)


class Sources:
    def __init__(self, path: Path) -> None:
        self._path = path

    def attach(self, kernel: Kernel) -> Kernel:
        headers, instance = self._by_name.get(kernel.name, ((), ""))
        whole = replace(kernel, headers=headers, instance=instance)
        if whole.true_name != kernel.name:
            raise InputError(
                f"{self._path} is not the one that its table was rendered with; render again"
            )
        return whole

    @cached_property
    def _by_name(self) -> dict[str, tuple[tuple[Header, ...], str]]:
        if not self._path.is_file():
            raise InputError(
                f"{self._path} is missing; a Python table needs its whole output folder"
            )
        found: dict[str, tuple[tuple[Header, ...], str]] = {}
        for group in _GROUP.findall(read_source(self._path)):
            names = _INCLUDE.findall(group)
            headers = tuple(read_header(self._path.with_name("results"), x) for x in names)
            found |= {name: (headers, instance) for instance, name in _INSTANCE.findall(group)}
        return found
