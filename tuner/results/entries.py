"""The two kinds of file in a target's folder: a result, and a fault."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import Field

from tuner.core.files import digest
from tuner.core.results.faults import Fault
from tuner.core.results.result import RangeResult, Result
from tuner.core.target import Target
from tuner.results import evidence, sanity, subjects, text
from tuner.results.plans import named
from tuner.results.records import StoredReject, read_record, record_of
from tuner.results.sources import Headers, StoredSource, sources_of
from tuner.results.text import Stored, present, reading

FAULTS = "faults"


class _ResultFile(Stored, extra="allow"):
    """What a result's file has besides its record."""

    sources: dict[str, StoredSource] = Field({})
    evidence: Any = None


class _FaultFile(StoredReject, subjects.Spelled):
    crashed: bool = False


def name_of(entry: Result | RangeResult | Fault) -> str:
    """Returns its path in the folder. Results for different problems never share a name."""
    if isinstance(entry, Fault):
        # Two branches may each find a plan wrong, and must not conflict over the words for it.
        return f"{FAULTS}/{_slug(subjects.spell(entry.subject)[0])}-{digest(text_of(entry))}.json"
    words, others = subjects.spell(*entry.key)
    suffix = f"-{digest(json.dumps(others), 8)}" if others else ""
    return f"{_slug(words)}{suffix}.json"


def _slug(words: str) -> str:
    return re.sub(r"[ *]", "-", words.replace(">", " to "))


def text_of(entry: Result | RangeResult | Fault) -> str:
    if isinstance(entry, Fault):
        words, others = subjects.spell(entry.subject)
        facts = present(reason=entry.reason or "-", crashed=entry.crashed, **{"with": others})
        content = {"problem": words, **named(entry.plan, entry.summary, **facts)}
    else:
        rest = present(sources=sources_of(entry), evidence=evidence.evidence_of(entry))
        content = record_of(entry) | rest
    return f"{text.dump(content, '')}\n"


def parse_result(data: bytes, path: Path, target: Target, headers: Headers) -> Result | RangeResult:
    content = text.load(data, path)
    with reading(path):
        file = _ResultFile.model_validate(content)
        result = read_record(
            file.model_extra, lambda x: headers.attach(x, file.sources.get(x.name))
        )
        if file.evidence is not None:
            with reading(path, "evidence"):
                result = evidence.with_evidence(result, file.evidence)
        sanity.check(result, target)
        if path.name != name_of(result):
            raise ValueError(f"a result for this problem must be named {name_of(result)}")
    return result


def parse_fault(data: bytes, path: Path) -> Fault:
    content = text.load(data, path)
    with reading(path):
        file = _FaultFile.model_validate(content)
        subject, _ = file.key()
        sanity.check_plan(plan := file.read_plan())
    return Fault(subject, plan, file.runs, file.reason, file.crashed)
