"""Reads the JSON files of a model, from its folder or from the hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.core.errors import InputError
from tuner.core.files import read_bytes

Settings = dict[str, Any]

MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a config.json, its folder, or a model's name on the hub
    piped: bytes | None = None  # the config, if it came from a pipe or an archive

    def config(self) -> Settings:
        if self.piped is not None:
            return _parsed(self.piped, self.source)
        path = Path(self.source)
        if path.exists():
            return _read(path / "config.json" if path.is_dir() else path)
        if not (found := self._from_hub("config.json")):
            raise InputError(f"{self.source}: no such file or folder, nor a config.json on the hub")
        return _read(found)

    def beside(self, name: str) -> Settings | None:
        """Reads the file of that name beside the config, if there is one."""
        path = Path(self.source)
        if self.piped is not None and not path.is_file():
            return None
        if not path.exists():
            return _read(found) if (found := self._from_hub(name)) else None
        path = path / name if path.is_dir() else path.with_name(name)
        return _read(path) if path.exists() or path.is_symlink() else None

    def folder(self) -> Path | None:
        """Returns where its tensors would lie. For a model on the hub, that is in the cache."""
        path = Path(self.source)
        if self.piped is not None or path.is_dir():
            return path if path.is_dir() else None
        config = path if path.exists() else self._from_hub("config.json")
        # A config under another name need not be that of the tensors beside it.
        return config.parent if config and config.name == "config.json" else None

    def fetched(self) -> Path | None:
        """Returns the same, once the tensors of a model on the hub are there."""
        from huggingface_hub import snapshot_download

        if not Path(self.source).exists():
            wanted, copies = ["*.safetensors", "*.json"], ["*/*", "consolidated*"]
            try:
                snapshot_download(self.source, allow_patterns=wanted, ignore_patterns=copies)
            except Exception as error:
                reason = f"no such file or folder, and the hub gave no tensors: {gist(error)}"
                raise HubError(f"{self.source}: {reason}") from error
        return self.folder()

    def _from_hub(self, name: str) -> Path | None:
        from transformers.utils import cached_file

        try:
            return Path(cached_file(self.source, name))
        except Exception as error:
            if _is_missing(error):
                return None
            reason = f"no such file or folder, and the hub gave no {name}: {gist(error)}"
            raise HubError(f"{self.source}: {reason}") from error


class HubError(InputError):
    """The hub did not say whether it has a file."""


def gist(error: Exception) -> str:
    return " ".join(str(error).split("\n\n")[0].split())[:300] or type(error).__name__


def _is_missing(error: BaseException | None) -> bool:
    """transformers raises the same for a failed request, and hides a mirror's 404 in the cause."""
    if error is None:
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status == 404 or "does not appear to have" in str(error) or _is_missing(error.__cause__)


def _read(path: Path) -> Settings:
    return _parsed(read_bytes(path, MAX_BYTES, "a model's settings"), str(path))


def _parsed(data: bytes, name: str) -> Settings:
    try:
        settings = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {gist(error)}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{name} is not a JSON object")
    return settings
