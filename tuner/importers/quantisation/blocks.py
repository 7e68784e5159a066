"""Finds a model's quantisation blocks, in its config or in a file beside it."""

from collections.abc import Iterator
from typing import NamedTuple

from tuner.core.errors import InputError
from tuner.importers.checkpoint import Checkpoint, HubError, Settings
from tuner.importers.quantisation import modelopt
from tuner.importers.quantisation.readers import is_modelopt, method_of

_KEYS = "quantization_config", "compression_config", "quantization"
# The files of NVIDIA's ModelOpt, AutoGPTQ and AutoAWQ, and the method that each implies.
_MODELOPT_FILE = "hf_quant_config.json"
_SIDECARS = {_MODELOPT_FILE: "modelopt", "quantize_config.json": "gptq", "quant_config.json": "awq"}


class Blocks(NamedTuple):
    """ModelOpt may quantise parts of a quantised checkpoint again. The rest keeps its format."""

    top: Settings
    beneath: Settings | None = None


def find_blocks(checkpoint: Checkpoint, config: Settings, notes: list[str]) -> dict[str, Blocks]:
    """Returns the blocks by section: the keys that lead to a part, each with a dot after it."""
    found = {section: _parted(x) for section, x in _blocks(config, "")}
    for section in filter(None, found):
        reach = ", and is taken to hold for no tower" if is_text(section) else ""
        notes.append(f"A quantisation config lies in {section.rstrip('.')}{reach}.")
    if not found:
        beside = _sidecar(checkpoint, [*_SIDECARS], notes)
        return {"": _parted(beside)} if beside else {}
    if "" in found and not is_modelopt(found[""].top):
        # ModelOpt may leave the config that it started from as it was.
        beside = _parted(_sidecar(checkpoint, [_MODELOPT_FILE], notes)).top
        if beside.get("quant_algo"):
            found[""] = Blocks(beside, found[""].top)
    return found


def _parted(block: Settings) -> Blocks:
    method = method_of(block)
    if is_modelopt(block) or str(block.get("quant_algo") or method).lower() == method:
        return Blocks(block)
    top = {key: x for key, x in block.items() if key in modelopt.OWN_KEYS}
    # Both may have a `group_size`, but FP8 has none.
    shared = () if method == "fp8" else ("group_size",)
    return Blocks(top, {key: x for key, x in block.items() if key not in top or key in shared})


def is_text(section: str) -> bool:
    return section.endswith("text_config.")


def _blocks(settings: Settings, section: str) -> Iterator[tuple[str, Settings]]:
    if block := _block_in(settings):
        # DeepSeek-V4 states its experts' type beside the block.
        if block.get("quant_method") == "fp8":
            block.setdefault("expert_dtype", settings.get("expert_dtype"))
        yield section, block
    for key, value in settings.items():
        if isinstance(value, dict) and key not in _KEYS:
            yield from _blocks(value, f"{section}{key}.")


def _block_in(settings: Settings) -> Settings:
    for key in _KEYS:
        if isinstance(block := settings.get(key), dict) and block:
            return _flattened(block)
        if block and key != "quantization":
            raise InputError(f"{key} is not a mapping")
    return {}


def _flattened(block: Settings) -> Settings:
    """ModelOpt, and compressed-tensors at first, keep the lists one level down."""
    inner = _block_in(block)
    return {key: x for key, x in block.items() if not inner or key not in _KEYS} | inner


def _sidecar(checkpoint: Checkpoint, names: list[str], notes: list[str]) -> Settings:
    for name in names:
        try:
            settings = checkpoint.beside(name)
        except HubError:
            notes.append(f"The hub did not say if there is a {name}, so none is assumed.")
            break
        if settings:
            notes.append(f"A quantisation config lies in {name}.")
            return {"quant_method": _SIDECARS[name]} | _flattened(settings)
    return {}
