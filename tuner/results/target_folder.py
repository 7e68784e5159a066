"""One target's files: TARGET.json names it, and the folder of that name has a file for each entry.

A file that is no longer wanted is emptied, not deleted. Git would take a deleted result and a new
one for a rename, and branches that touch different problems would then conflict.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from tuner.core.errors import InputError
from tuner.core.files import write_if_changed
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import RangeResult, Result, Results
from tuner.core.target import Target
from tuner.results import entries, released, sanity, text
from tuner.results.plans import NewerLaunchError
from tuner.results.sources import Headers, winning_kernels
from tuner.results.text import Heading, read_file, reading

FORMAT = 3
METHOD = (
    "Median microseconds a call over interleaved rounds, by device events around {}.",
    "Operands are uniform in [-1, 1]. With a cold cache, no call finds its weights in L2.",
)
# Half of one measurement and half of another are no result. This also keeps the folder in git.
_ATTRIBUTES = "*.json -merge\n"

Entry = Result | RangeResult | Fault


class Knowledge(NamedTuple):
    """All that is known of a target. No result runs a plan that a fault bars."""

    results: Results
    faults: Faults

    @classmethod
    def of(
        cls, target: Target, results: Iterable[Result | RangeResult], faults: Faults
    ) -> "Knowledge":
        return cls(faults.trusted(results, default_id=0 if target.is_amd else -1), faults)


class TargetFolder:
    """A run saves after every result, so this parses and writes only what has changed."""

    def __init__(self, path: Path) -> None:
        self._path, self._headers = path, Headers(path.parent)
        self._parsed: dict[Path, tuple[bytes, Entry]] = {}
        self.was_earlier = False  # in its format, when it was last read

    def read(self) -> tuple[Target, Knowledge]:
        """Refuses whatever a later save would not keep whole."""
        while True:
            data = read_file(self._path)
            try:
                target, found = self._read(text.load(data, self._path))
                break
            except NewerLaunchError as error:
                newer = "which needs a newer gemm-tuner"
                raise InputError(f"{self._path} has {error}, {newer}") from error
            except InputError:
                if read_file(self._path) == data:  # or else it was migrated meanwhile
                    raise
        faults = Faults(x for x in found if isinstance(x, Fault))
        return target, Knowledge.of(target, (x for x in found if not isinstance(x, Fault)), faults)

    def write(self, target: Target, known: Knowledge) -> None:
        """Adds before it takes away, so that a reader or a crash never finds less than before.

        A file of an earlier format stays in force until TARGET.json is replaced.
        """
        folder = self._path.with_name(target.name)
        write_if_changed(folder / ".gitattributes", _ATTRIBUTES)
        if not self._path.exists():
            write_if_changed(self._path, _heading(target))
        paths = {id(entry): path for path, (_, entry) in self._parsed.items()}
        each: list[Entry] = [*known.faults, *known.results.values()]
        wanted = {paths.get(id(x)) or folder / entries.name_of(x): x for x in each}
        new = {path: x for path, x in wanted.items() if id(x) not in paths}
        results = (x for x in new.values() if not isinstance(x, Fault))
        self._headers.write(
            h for x in results for kernel in winning_kernels(x) for h in kernel.headers
        )
        for path, entry in new.items():
            write_if_changed(path, content := entries.text_of(entry))
            self._parsed[path] = content.encode(), entry
        for path in {*entry_files(folder)} - wanted.keys():
            write_if_changed(path, "")
            self._parsed.pop(path, None)
        write_if_changed(self._path, _heading(target))
        released.remove_leftovers(folder)

    def _read(self, content: Any) -> tuple[Target, list[Entry]]:
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"{self._path} has format {version}, which needs a newer gemm-tuner")
        if version not in (1, 2, FORMAT):
            lack = f'it lacks "format": {FORMAT}. Name the TARGET.json in `results`, or that folder'
            raise InputError(f"{self._path} is not a target's file: {lack}")
        self.was_earlier = version != FORMAT
        if self.was_earlier:
            self._parsed.clear()
            target, results, faults = released.read(content, self._path)
            return target, [*results, *faults]
        with reading(self._path):
            sanity.check_target(target := Heading.model_validate(content).target)
        if not (folder := self._path.with_name(target.name)).is_dir():
            advice = "Copy and commit the whole `results` folder"
            raise InputError(f"{self._path} is incomplete: {folder} is missing. {advice}")
        return target, self._entries(folder, target)

    def _entries(self, folder: Path, target: Target) -> list[Entry]:
        """Lists the folder until it has nothing new, since a writer may be at work."""
        contents: dict[Path, bytes] = {}
        while new := [x for x in entry_files(folder) if x not in contents]:
            contents |= {path: read_file(path, missing_ok=True) for path in new}
        before, self._parsed = self._parsed, {}
        for path, data in sorted(contents.items()):
            if path in before and before[path][0] == data:
                self._parsed[path] = before[path]
            elif data.strip() and path.parent == folder:
                self._parsed[path] = data, entries.parse_result(data, path, target, self._headers)
            elif data.strip():
                self._parsed[path] = data, entries.parse_fault(data, path)
        return [entry for _, entry in self._parsed.values()]


def entry_files(folder: Path) -> list[Path]:
    """Returns the results and the faults. A folder that cannot be read never passes for empty."""
    found: list[Path] = []
    try:
        for place in (folder, folder / entries.FAULTS):
            with suppress(FileNotFoundError):
                found += (x for x in place.iterdir() if x.suffix == ".json")
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    return [x for x in found if x.name != released.EVIDENCE and not x.name.startswith(".")]


def _heading(target: Target) -> str:
    how = "queued launches" if target.is_amd else "a replayed graph"
    method = text.dump([sentence.format(how) for sentence in METHOD], "  ", '"method": ')
    return f'{{\n  "format": {FORMAT},\n  "target": {json.dumps(asdict(target))},\n{method}\n}}\n'
