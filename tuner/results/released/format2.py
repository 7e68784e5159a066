"""Reads format 2: every record in TARGET.json, with the sources and evidence in its folder."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError
from tuner.core.files import digest
from tuner.core.plans.header import NAME, read_source
from tuner.core.plans.launch import Kernel
from tuner.core.results.result import RangeResult, Result
from tuner.core.target import Target
from tuner.results import sanity, text
from tuner.results.evidence import with_evidence
from tuner.results.records import read_record
from tuner.results.released.templates import headers_of
from tuner.results.text import Heading, Stored, read_file, reading

EVIDENCE = "evidence.json"
_SOURCE = re.compile(r'#include "([a-z0-9_]+\.cuh)"\n\n(.*)\n', re.DOTALL)


class _Records(Heading):
    results: list[Any]


class _Evidence(Stored):
    format: int
    evidence: dict[str, Any]  # by the digest of a record


def read(content: dict[str, Any], path: Path) -> tuple[Target, list[Result | RangeResult]]:
    file = _Records.model_validate(content)
    sanity.check_target(file.target)
    folder = path.with_name(file.target.name)
    evidence: dict[str, Any] = {}
    if (aside := folder / EVIDENCE).exists():
        with reading(aside):
            evidence = _Evidence.model_validate(text.load(read_file(aside), aside)).evidence

    @cache
    def source(name: str) -> str:
        if not (place := folder / "kernels" / name).exists():
            advice = "Copy and commit it together with the folder of its name"
            raise InputError(f"{path} is incomplete: {place} is missing. {advice}")
        return read_source(place)

    def attach(kernel: Kernel) -> Kernel:
        if parts := _SOURCE.fullmatch(source(f"{kernel.name}.cu")):
            whole = replace(kernel, headers=headers_of(source(parts[1])), instance=parts[2])
            if whole.true_name == kernel.name:
                return whole
        raise InputError(
            f"{folder / 'kernels' / kernel.name}.cu, or the template that it includes, is not as "
            "it was timed and checked; restore it from version control"
        )

    results = []
    for index, record in enumerate(file.results):
        with reading(path, f"results.{index}"):
            result = read_record(record, attach)
        if (name := digest(json.dumps(record, sort_keys=True))) in evidence:
            with reading(aside, f"evidence.{name}"):
                sanity.check(result := with_evidence(result, evidence[name]), file.target)
        results.append(result)
    return file.target, results


def remove_leftovers(folder: Path) -> None:
    """Deletes a migrated target's old files, and none of the user's."""
    kernels = (x for x in folder.glob("kernels/*.cu*") if NAME.fullmatch(x.stem))
    for path in (*kernels, folder / ".clang-format", folder / EVIDENCE):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        (folder / "kernels").rmdir()
