"""Reads the templates, and writes files so that a reader sees the old text or the new."""

import hashlib
import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from tuner.core.errors import InputError

DRAFTS = ".gemm-tuner-*.tmp"


def read_bytes(path: Path, limit: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe has no size, and may have no end.
            data = b"" if size > limit else file.read((size or limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if max(size, len(data)) > limit:
        raise InputError(f"{path} is over {limit >> 20} MiB, too large for {what}")
    return data


def holds(path: Path, text: str) -> bool:
    """Either kind of line end will do, since git may check a file out with CRLF."""
    try:
        return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode(
            errors="surrogateescape"
        )
    except OSError:
        return False


def write_if_changed(path: Path, text: str) -> bool:
    """Leaves an equal file untouched, so that builds do not see a change. Says if it wrote."""
    if holds(path, text):
        return False
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file")
        if path.is_symlink() and (path := Path(os.path.realpath(path))).is_symlink():
            raise InputError(f"cannot write {path}: it is a link that leads back to itself")
        draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(text.encode(errors="surrogateescape"))
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return True


def add_line(path: Path, line: str) -> None:
    """Adds a line to a file of settings that the user may have lines in too."""
    text = (
        read_bytes(path, 1 << 20, "settings").decode(errors="surrogateescape")
        if path.exists()
        else ""
    )
    if line not in text.splitlines():
        ended = text if text[-1:] in "\n" else f"{text}\n"
        write_if_changed(path, f"{ended}{line}\n")


def require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def template_path(name: str) -> Path:
    package = Path(__file__).parent.parent
    # A wheel has the templates inside the package, and a checkout has them beside it.
    folder = package if (package / "templates").is_dir() else package.parent
    return folder / "templates" / name


@cache
def template_text(name: str) -> str:
    return template_path(name).read_text(encoding="utf-8")
