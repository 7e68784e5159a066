"""Which config a name's generated files came from, so that another of that name cannot take them.

The record is a file of its own, since generated code must not depend on where its config lies.
"""

import os
from contextlib import suppress
from pathlib import Path

from tuner.config import load_config
from tuner.core.errors import InputError
from tuner.core.files import write_if_changed
from tuner.core.model import Model
from tuner.render import OUTPUTS, is_generated


def refuse_if_taken(model: Model, out: Path) -> None:
    """A config that has moved, or has since been given another name, owns nothing."""
    if (owner := _other_owner(model, out)) and not _may_share(owner, model):
        raise InputError(
            f"{model.path} would replace the {model.name}.hpp that {owner} gave; give one of "
            f"them another `name`, or delete {_record(model.name, out)} if that is meant"
        )


def claim(model: Model, out: Path) -> None:
    """A copy of the owner leaves the record as it is, so that rendering elsewhere makes no diff."""
    owner = _other_owner(model, out)
    if model.path.is_file() and not (owner and load_config(owner) == model):
        place = os.path.relpath(model.path.parent.resolve() / model.path.name, out.resolve())
        write_if_changed(_record(model.name, out), f"{place}\n")


def names_in(out: Path) -> list[str]:
    """Returns the name of every config that has been rendered there."""
    recorded = {x.name[1:].removesuffix(".config") for x in out.glob(".*.config")}
    rendered = {x.stem for x in out.glob("*.py") if _is_ours(x)}
    return sorted(recorded | rendered)


def files_of(name: str, out: Path) -> list[Path]:
    """Returns a config's generated files and its record, as far as they exist."""
    paths = (out / file.format(name=name) for file, _ in OUTPUTS if "{name}" in file)
    record = _record(name, out)
    return [*filter(_is_ours, paths), *([record] if record.exists() else [])]


def config_of(name: str, out: Path, recorded_in: Path | None = None) -> Model | None:
    """Loads a name's config, unless it has moved. `recorded_in` is another copy of `out`."""
    path = _recorded_path(name, out, recorded_in or out)
    return load_config(path) if path else None


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0 and is_generated(path)


def _recorded_path(name: str, out: Path, recorded_in: Path) -> Path | None:
    with suppress(OSError, ValueError):
        path = out / os.fsdecode(_record(name, recorded_in).read_bytes().rstrip(b"\r\n"))
        if path.is_file():
            return path
    return None


def _other_owner(model: Model, out: Path) -> Path | None:
    with suppress(OSError):
        if (path := _recorded_path(model.name, out, out)) and not path.samefile(model.path):
            return path
    return None


def _may_share(owner: Path, model: Model) -> bool:
    try:
        other = load_config(owner)
    except InputError:  # a typo does not give its files away
        return False
    return other.name != model.name or other == model


def _record(name: str, out: Path) -> Path:
    return out / f".{name}.config"
