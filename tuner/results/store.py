"""The results of every target, shared by every config that renders to the same folder."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tuner.core.errors import InputError
from tuner.core.files import DRAFTS, add_line
from tuner.core.results.coverage import supersede
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import RangeResult, Result, Results
from tuner.core.target import Target
from tuner.results import git
from tuner.results.entries import FAULTS
from tuner.results.released import EVIDENCE
from tuner.results.target_folder import Knowledge, TargetFolder, entry_files


class Store:
    """The `results` folder inside an output folder. Readers need no lock."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / "results"
        # The system frees it when its holder dies.
        self._lock = FileLock(self.folder / ".lock")
        self._targets: dict[Path, TargetFolder] = {}

    def path(self, target: Target) -> Path:
        return self.folder / f"{target.name}.json"

    def read_all(self) -> dict[Target, Knowledge]:
        """Half a copy of a target is refused, since its table would quietly go missing."""
        for folder in (x for x in self._listing() if x.is_dir()):
            has_results = (folder / EVIDENCE).exists() or any(map(_is_filled, entry_files(folder)))
            if has_results and not (path := Path(f"{folder}.json")).exists():
                advice = "Restore it, or delete that folder to drop the target"
                raise InputError(f"{path} is missing, though its folder is there. {advice}")
        return dict(self._read(x) for x in self._listing() if x.suffix == ".json")

    def read(self, target: Target) -> Knowledge:
        if (path := self.path(target)) not in self._listing():
            return Knowledge({}, Faults())
        stored, known = self._read(path)
        if stored != target:
            raise InputError(f"{path} holds results for {stored}, not for {target}")
        return known

    def load_all(self) -> dict[Target, Results]:
        return {target: x.results for target, x in self.read_all().items() if x.results}

    def load(self, target: Target) -> Results:
        return self.read(target).results

    def save(
        self,
        target: Target,
        *results: Result | RangeResult,
        faults: Iterable[Fault] = (),
        pardoned: Collection[Fault] = (),
    ) -> None:
        """Adds results and faults, and keeps what other processes have saved meanwhile."""
        with self.locked():
            before = self.read(target)
            known = Faults(x for x in before.faults if x not in pardoned)
            for result in results:
                known.learn_from(result)
            for fault in faults:
                known.add(fault)
            # A stored result that is no longer trusted must not keep a new one out.
            stored = Knowledge.of(target, before.results.values(), known).results
            for result in Knowledge.of(target, results, known).results.values():
                supersede(stored, result)
            self.replace(target, Knowledge(stored, known))

    def replace(self, target: Target, known: Knowledge) -> None:
        """The caller must have held the lock since it read."""
        self._target_at(self.path(target)).write(target, known)

    def was_earlier(self, target: Target) -> bool:
        """Tells whether its file had an earlier format when it was read, which a write migrates."""
        return self._target_at(self.path(target)).was_earlier

    def tidy(self) -> None:
        """Deletes the emptied files that no merge in git needs, and then any empty target.

        The caller holds the lock.
        """
        folders = [x for x in self._listing() if x.is_dir()]
        empty = {path for x in folders for path in entry_files(x) if not _is_filled(path)}
        for path in empty - git.changed_lately(self.folder) if empty else ():
            path.unlink()
        for folder in folders:
            with suppress(OSError):
                (folder / FAULTS).rmdir()
            if [x.name for x in folder.iterdir()] == [".gitattributes"] and self._is_bare(folder):
                Path(f"{folder}.json").unlink(missing_ok=True)
                (folder / ".gitattributes").unlink()
                folder.rmdir()

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}") from error
        try:
            # A writer that was killed leaves these.
            for draft in (*self.out.glob(DRAFTS), *self.folder.rglob(DRAFTS)):
                with suppress(OSError):
                    draft.unlink()
            add_line(self.folder / ".gitignore", ".lock")
            yield
        finally:
            self._lock.release()

    def _is_bare(self, folder: Path) -> bool:
        """A file of an earlier format holds its results itself."""
        if not (path := Path(f"{folder}.json")).exists():
            return True
        return not self._read(path)[1].results

    def _listing(self) -> list[Path]:
        """An unreadable folder must not pass for an empty one, which would empty the tables."""
        try:
            return sorted(x for x in self.folder.iterdir() if not x.name.startswith("."))
        except OSError as error:
            links = (x for x in (self.folder, *self.folder.parents) if x.is_symlink())
            if isinstance(error, FileNotFoundError) and all(x.exists() for x in links):
                return []
            raise InputError(f"cannot read {self.folder}: {error.strerror}") from error

    def _target_at(self, path: Path) -> TargetFolder:
        return self._targets.setdefault(path, TargetFolder(path))

    def _read(self, path: Path) -> tuple[Target, Knowledge]:
        target, known = self._target_at(path).read()
        if path.stem != target.name:
            advice = f"it must be named for its target, {target.name}.json"
            raise InputError(f"{path}: {advice}; `gemm-tuner merge` takes it from another folder")
        return target, known


def _is_filled(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_size > 0
    return False
