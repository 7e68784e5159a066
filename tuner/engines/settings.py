"""The two environment variables by which a server is told to use us."""

import os
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from tuner.core.errors import InputError
from tuner.core.files import digest, require_writable
from tuner.runtime.tables import Tables, load

TABLES, MISSES = "GEMM_TUNER_TABLES", "GEMM_TUNER_MISSES"


@dataclass(frozen=True)
class Settings:
    tables: Tables | None
    tables_digest: str
    misses: Path | None


def read_settings() -> Settings:
    """Raises `InputError` for a path that is wrong, so that a server does not start untuned."""
    words = [x for word in os.environ.get(TABLES, "").split(",") if (x := word.strip())]
    if not words and "," in os.environ.get(TABLES, ""):
        raise InputError(f"{TABLES} has commas but no path; unset it to start with no tables")
    paths = list(dict.fromkeys(Path(x).expanduser().absolute() for x in words))
    try:
        tables = load(*map(_import_table, paths)) if paths else None
    except InputError as error:
        raise InputError(f"{TABLES}: {error}") from error
    return Settings(tables, digest(repr([x.read_bytes() for x in paths])), _misses_path())


def _import_table(path: Path) -> ModuleType:
    spec = spec_from_file_location(str(path), path)
    if path.suffix != ".py" or not (path.is_file() and spec and spec.loader):
        trouble = "is not a Python file" if path.exists() else "does not exist"
        raise InputError(f"{path} {trouble}; give the NAME.py that `gemm-tuner tune` wrote")
    module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{path} cannot be imported: {error!r}") from error
    return module


def _misses_path() -> Path | None:
    if not (word := os.environ.get(MISSES, "").strip()):
        return None
    path = Path(word).expanduser().absolute()
    if path.is_dir():
        raise InputError(f"{MISSES}: {path} is a folder; name a file, such as missed.yaml")
    try:
        require_writable(path.parent)
    except InputError as error:
        raise InputError(f"{MISSES}: {error}") from error
    return path
