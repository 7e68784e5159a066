"""A checkpoint's safetensors files, whose tensors are read one at a time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tuner.core.errors import InputError
from tuner.importers.checkpoint import Checkpoint, gist

_INDEX, _SINGLE = "model.safetensors.index.json", "model.safetensors"
# Mistral publishes a second copy under its own names, and an adapter is no part of the model.
_NOT_THE_MODEL = "consolidated", "adapter", "."


class Header(NamedTuple):
    dtype: str  # as safetensors spells it, such as BF16 or F8_E4M3
    shape: tuple[int, ...]
    file: Path

    @property
    def bits(self) -> int:
        """Of one element."""
        return int(width[0]) if (width := re.search(r"\d+", self.dtype)) else 8

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        """In bytes."""
        return self.numel * self.bits // 8

    @property
    def is_wide_float(self) -> bool:
        return "F" in self.dtype and self.bits >= 16

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


class Shards:
    """It has no headers if the folder has no such files."""

    def __init__(self, folder: Path) -> None:
        self.headers: dict[str, Header] = {}
        self._open: dict[Path, Any] = {}
        places = _places_in_index(folder)
        for path in sorted({*places.values()}) or _unindexed(folder):
            with _reading(path):
                file = self._open[path] = _opened(path)
                # An older copy of a tensor may lie in another shard than the index says.
                for name in (x for x in file.offset_keys() if places.get(x, path) == path):
                    if name in self.headers:
                        both = f"{self.headers[name].file.name} and {path.name}"
                        raise InputError(f"{folder}: {name} is in both {both}")
                    part = file.get_slice(name)
                    self.headers[name] = Header(part.get_dtype(), tuple(part.get_shape()), path)
        for name in places.keys() - self.headers.keys():
            raise InputError(f"{places[name]} lacks {name}, which {_INDEX} says it has")

    def read(self, name: str) -> Any:
        with _reading(path := self.headers[name].file):
            return self._open[path].get_tensor(name)


def _places_in_index(folder: Path) -> dict[str, Path]:
    if not (index := Checkpoint(str(folder)).beside(_INDEX)):
        return {}
    places = index.get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(x, str) for x in places.values()):
        raise InputError(f"{folder / _INDEX} has no `weight_map` from tensors to files")
    files = {x: folder / x for x in {*places.values()}}
    return {name: files[file] for name, file in places.items()}


def _unindexed(folder: Path) -> list[Path]:
    files = sorted(x for x in folder.glob("*.safetensors") if not x.name.startswith(_NOT_THE_MODEL))
    return [x for x in files if x.name == _SINGLE] or files


def _opened(path: Path) -> Any:
    from safetensors import safe_open

    if not path.is_file():
        raise InputError(f"{path} is missing")
    # A mapped file would stay in the process's memory as it is read.
    return safe_open(path, "pt", backend="pread")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except (SafetensorError, OSError) as error:
        cause = "It may be cut short, or a pointer that Git LFS has not fetched"
        raise InputError(f"cannot read {path}: {gist(error)}. {cause}") from error
