"""Reads the formats of earlier releases. The next save then writes today's."""

import re
from pathlib import Path
from typing import Any

from tuner.core.plans.plan import DEFAULT
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import RangeResult, Result, Results
from tuner.core.target import Target
from tuner.results import sanity
from tuner.results.released import format1, format2
from tuner.results.released.format2 import EVIDENCE, remove_leftovers
from tuner.results.text import reading

__all__ = ["EVIDENCE", "read", "remove_leftovers"]

# Those releases told a wrong plan from one that would not run only by these words.
_WRONG = re.compile(r"outputs are wrong|writes outside its output|gave different bits")


def read(content: dict[str, Any], path: Path) -> tuple[Target, list[Result | RangeResult], Faults]:
    with reading(path):
        target, found = (
            format1.read(content) if content["format"] == 1 else format2.read(content, path)
        )
        sanity.check_target(target)
        results: Results = {}
        for result in found:
            with reading(path, str(result.key[0])):
                sanity.check(result, target)
            if results.setdefault(result.key, result) != result:
                raise ValueError(f"it has two results for {result.key[0]}")
    faults = Faults()
    for result in found:
        faults.learn_from(result)
        for x in result.rejects:
            if x.plan != DEFAULT and _WRONG.search(x.reason):
                faults.add(Fault(result.key[0], x.plan, x.summary, x.reason))
    return target, found, faults
