"""Writes safetensors files a tensor at a time, which that library cannot."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tuner.core.errors import InputError
from tuner.importers.tensors.shards import Header
from tuner.packer.layout import Slot

_ALIGNMENT = 256


class RankFile:
    """It is written under another name, and has no header until all its tensors are on the disk."""

    def __init__(self, path: Path, slots: dict[str, Slot], metadata: dict[str, str]) -> None:
        self.path, self.draft = path, path.with_name(f"{path.name}.partial")
        sizes = {name: Header(*slot, path).size for name, slot in slots.items()}
        header: dict[str, object] = {"__metadata__": metadata}
        self._starts, end = {}, 0
        # The format allows no gaps, so only this order aligns every tensor.
        for name in sorted(slots, key=lambda x: -min(sizes[x] & -sizes[x], _ALIGNMENT)):
            self._starts[name], end = end, end + sizes[name]
            header[name] = slots[name]._asdict() | {"data_offsets": [self._starts[name], end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-(8 + len(text)) % _ALIGNMENT)
        self._header = len(text).to_bytes(8, "little") + text

    def __enter__(self) -> Self:
        with self._writing():
            # A draft that a killed run left is reused, but not one that another run is writing.
            self.draft.touch()
            self._file = self.draft.open("r+b")
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                self._file.close()
                raise InputError(f"another pack is writing {self.path}") from error
            self._file.truncate(0)
        return self

    def __exit__(self, *_: object) -> None:
        self.draft.unlink(missing_ok=True)
        # Nothing is left to flush unless the run has already failed.
        self._file.raw.close()

    def write(self, name: str, tensor: Any, index: int = 0) -> None:
        """`index` is that of a matrix in a stack."""
        import torch

        data = tensor.contiguous().reshape(-1).view(torch.uint8).numpy()
        with self._writing():
            self._file.seek(len(self._header) + self._starts[name] + index * len(data))
            self._file.write(data)

    def complete(self) -> None:
        with self._writing():
            for data in (b"", self._header):
                self._file.seek(0)
                self._file.write(data)
                self._file.flush()
                os.fsync(self._file.fileno())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error


def publish(files: list[RankFile]) -> None:
    for file in files:
        file.complete()
    # All older files go first, so that none can be taken for a rank of the new ones.
    for file in files:
        file.path.unlink(missing_ok=True)
    for file in files:
        file.draft.rename(file.path)
