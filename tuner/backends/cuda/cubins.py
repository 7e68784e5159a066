"""Compiled kernels on disk. A cache that cannot be used is done without."""

import itertools
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

MAX_BYTES = 512 << 20
# Listing the folder takes as long as a small compilation, so only one write in so many does.
TRIM_EVERY = 128
_NAME = re.compile(r"[0-9a-f]{32}")
_CHECKSUM_BYTES = 32  # with which a file starts
_TROUBLES = OSError, RuntimeError  # the second where there is no home
_writes = itertools.count()


def read(key: str) -> bytes | None:
    with suppress(*_TROUBLES):
        stored = (_folder() / key).read_bytes()
        checksum, image = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == sha256(image).digest():
            with suppress(OSError):
                os.utime(_folder() / key)
            return image
    return None


def write(key: str, image: bytes) -> None:
    with suppress(*_TROUBLES):
        _folder().mkdir(parents=True, exist_ok=True)
        (_folder() / key).write_bytes(sha256(image).digest() + image)
        if next(_writes) % TRIM_EVERY == 0:
            _trim()


def _trim() -> None:
    """Keeps the cubins that were used last. Another process may be trimming too."""
    files, total = [], 0
    for path in _folder().iterdir():
        with suppress(OSError):
            files += [(path.stat(), path)] if _NAME.fullmatch(path.name) else []
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (total := total + status.st_size) > MAX_BYTES:
            path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser(), "gemm-tuner")
