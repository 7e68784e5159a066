"""Writes files so that a reader sees the old text or the new, never a part."""

import os
import uuid
from pathlib import Path

from tuner.errors import InputError


def holds(path: Path, text: str) -> bool:
    try:
        return path.read_bytes() == text.encode()
    except OSError:
        return False


def write_if_changed(path: Path, text: str) -> bool:
    """Leaves an equal file untouched, so that builds do not see a change. Says if it wrote."""
    if holds(path, text):
        return False
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return True
