"""The results files: one a target, shared by every config that renders to the same folder."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from tuner.errors import InputError
from tuner.files import digest, write_if_changed
from tuner.result import RangeResult, Result, Results
from tuner.target import Target

FORMAT = 1
METHOD = (
    "Median microseconds a call over interleaved rounds, by device events around a replayed graph. "
    "Operands are uniform in [-1, 1]. With a cold cache, no call finds its weights in L2."
)
_KEY_FIELDS = "problem", "range", "conditions", "first", "last"  # these head a record


class _File(BaseModel):
    # A field that this version does not know would be lost at the next save.
    model_config = ConfigDict(extra="forbid")

    format: int
    target: Target
    method: str
    results: list[Result]
    ranges: list[RangeResult] = []
    templates: dict[str, list[str]] = {}


@dataclass(frozen=True)
class Store:
    """The `results` folder inside an output folder."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out / "results"

    def path(self, target: Target) -> Path:
        return self.folder / f"{target.name}.json"

    def load_all(self) -> dict[Target, Results]:
        return dict(_read(path) for path in sorted(self.folder.glob("*.json")))

    def load(self, target: Target) -> Results:
        path = self.path(target)
        if not path.exists():
            return {}
        stored, results = _read(path)
        if stored != target:
            raise InputError(f"{path} holds results for {stored}, not for {target}")
        return results

    def save(self, target: Target, result: Result | RangeResult) -> None:
        """Adds or replaces one result, and keeps what other processes have saved meanwhile."""
        with self.locked():
            results = self.load(target) | {result.key: result}
            write_if_changed(self.path(target), _dump(target, results))

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.folder / ".lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}") from error
        try:
            write_if_changed(self.folder / ".gitignore", ".lock\n")
            yield
        finally:
            lock.release()


def _read(path: Path) -> tuple[Target, Results]:
    advice = "It is untouched: restore it from version control, or delete it and tune again"
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. {advice}") from error

    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path} has format {version}, which needs a newer gemm-tuner")
    if version != FORMAT:
        raise InputError(f'{path} is not a results file: it lacks "format": {FORMAT}')
    try:
        file = _File.model_validate(_with_templates(content, content.get("templates")))
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: a kernel's template is missing. {advice}") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {where}: {first['msg']}. {advice}") from error
    if path.stem != file.target.name:
        raise InputError(f"{path} must be named for its target: {file.target.name}.json")
    results: list[Result | RangeResult] = [*file.results, *file.ranges]
    return file.target, {result.key: result for result in results}


def _with_templates(value: object, templates: Any) -> object:
    """Many kernels share a template, so the file has it once, and they have its digest."""
    if isinstance(value, list):
        return [_with_templates(item, templates) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "generated":
        return value | {"template": "\n".join(templates[value["template"]])}
    return {key: _with_templates(item, templates) for key, item in value.items()}


def _dump(target: Target, results: Results) -> str:
    """JSON with a line for each fact, so that a diff shows which facts changed."""

    templates: dict[str, list[str]] = {}

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if fields.get("kind") == "generated":
            text, fields["template"] = fields["template"], digest(fields["template"])
            templates[fields["template"]] = text.split("\n")
        return fields

    def field(name: str, value: object, indent: str) -> str:
        if name == "intervals" and isinstance(value, tuple):
            return f'{indent}"{name}": {records(value, indent)}'
        if isinstance(value, tuple) and value and name != "evidence":
            items = ",\n".join(f"{indent}  {json.dumps(item)}" for item in value)
            return f'{indent}"{name}": [\n{items}\n{indent}]'
        return f'{indent}"{name}": {json.dumps(value)}'

    def record(facts: dict[str, Any], indent: str) -> str:
        names = sorted(facts, key=lambda name: name not in _KEY_FIELDS)
        fields = ",\n".join(field(name, facts[name], indent + "  ") for name in names)
        return f"{indent}{{\n{fields}\n{indent}}}"

    def records(many: Iterable[dict[str, Any]], indent: str) -> str:
        lines = ",\n".join(record(facts, indent + "  ") for facts in many)
        return f"[\n{lines}\n{indent}]" if lines else "[]"

    def section(kind: type) -> str:
        chosen = sorted((x for x in results.values() if isinstance(x, kind)), key=_order)
        return records((asdict(result, dict_factory=mapping) for result in chosen), "  ")

    problems, ranges = section(Result), section(RangeResult)
    sources = json.dumps(templates, indent=2, sort_keys=True).replace("\n", "\n  ")
    return (
        f'{{\n  "format": {FORMAT},\n  "target": {json.dumps(asdict(target))},\n'
        f'  "method": {json.dumps(METHOD)},\n  "results": {problems},\n  "ranges": {ranges},\n'
        f'  "templates": {sources}\n}}\n'
    )


def _order(result: Result | RangeResult) -> tuple[object, ...]:
    if isinstance(result, Result):
        problem, counts = result.problem, (0, "")
    else:
        problem, counts = result.range.problem, (result.range.first, result.range.axis)
    return *("" if x is None else x for x in astuple(problem)), counts, result.conditions
