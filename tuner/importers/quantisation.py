"""Finds a model's quantisation blocks, wherever they lie, and marks the weights that they take."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tuner.core.errors import InputError
from tuner.importers.checkpoint import Checkpoint, HubError, Settings
from tuner.importers.scheme import Scheme, read_scheme
from tuner.importers.weight import Weight

_KEYS = "quantization_config", "compression_config", "quantization"
# The files of NVIDIA's ModelOpt, AutoGPTQ and AutoAWQ, and the method that each implies.
_SIDECARS = {
    "hf_quant_config.json": "modelopt",
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
}


@dataclass
class Quantisation:
    schemes: dict[str, Scheme] = field(default_factory=dict)  # by section of the config
    notes: list[str] = field(default_factory=list)

    def mark(self, weights: list[Weight]) -> list[Weight]:
        """A section's block is for its part, but transformers takes the text model's for all."""
        sections = {x.section for x in weights}
        placed = {x for x in self.schemes if any(y.startswith(x) for y in sections)}
        for_all = next((x for x in self.schemes if _is_text(x) or x not in placed), None)

        def marked(weight: Weight) -> Weight:
            around = (x for x in self.schemes if weight.section.startswith(x))
            nearest = max(around, key=len, default=for_all)
            if nearest is None or not self.schemes[nearest].quantises(weight):
                return weight
            return replace(weight, quantised=True, format=self.schemes[nearest].format_of(weight))

        return [*map(marked, weights)]


def find_quantisation(checkpoint: Checkpoint, config: Settings) -> Quantisation:
    found = Quantisation()
    blocks = dict(_blocks(config, ""))
    for section in filter(None, blocks):
        reach = ", and is taken to hold for every part that has none" * _is_text(section)
        found.notes.append(f"A quantisation block lies in {section.rstrip('.')}{reach}.")
    for section, block in (blocks or _sidecar(checkpoint, found.notes)).items():
        if scheme := read_scheme(block):
            found.schemes[section] = scheme
        else:
            found.notes.append("A quantisation block names no weights, so it is passed over.")
    return found


def _is_text(section: str) -> bool:
    return section.endswith("text_config.")


def _blocks(settings: Settings, section: str) -> Iterator[tuple[str, Settings]]:
    """A section is the keys that lead to a part's settings, each with a dot after it."""
    if block := _block_in(settings):
        yield section, {"expert_dtype": settings.get("expert_dtype")} | block
    for key, value in settings.items():
        if isinstance(value, dict) and key not in _KEYS:
            yield from _blocks(value, f"{section}{key}.")


def _block_in(settings: Settings) -> Settings:
    for key in _KEYS:
        if isinstance(block := settings.get(key), dict) and block:
            # ModelOpt, and compressed-tensors at first, keep the lists one level down.
            return block | _block_in(block)
        if block and key != "quantization":
            raise InputError(f"{key} is not a mapping")
    return {}


def _sidecar(checkpoint: Checkpoint, notes: list[str]) -> dict[str, Settings]:
    for name, method in _SIDECARS.items():
        try:
            settings = checkpoint.beside(name)
        except HubError:
            notes.append(
                f"The hub did not say if there is a {name}, so no quantisation is assumed."
            )
            break
        if settings:
            notes.append(f"A quantisation block lies in {name}.")
            return {"": {"quant_method": method} | settings | _block_in(settings)}
    return {}
