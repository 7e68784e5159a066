"""Reads the values of a quantisation block that every quantiser spells alike."""

from typing import Any

from tuner.core.errors import InputError
from tuner.importers.quantisation.entries import ListEntry, Spelling

# The keys that a reader follows or knows to be harmless. A key with values is known only with one
# of them.
KnownKeys = dict[str, tuple[object, ...]]

# Where quantisers list the modules that they leave alone.
_SPARED = (
    *("modules_to_not_convert", "llm_int8_skip_modules", "skip_modules", "ignored_layers"),
    *("ignore", "exclude", "exclude_modules", "linear_weights_not_to_quantize"),
)


def with_any_value(keys: str) -> KnownKeys:
    return dict.fromkeys(keys.split(), ())


# The KV cache takes no part in a product with weights, and `dequantize` only says how to load.
EVERY_BLOCK = dict.fromkeys(_SPARED, ()) | with_any_value(
    "quant_method kv_cache_scheme kv_cache_quant_algo dequantize"
)


class Block(dict[str, Any]):
    """A quantisation block, or a mapping in one. A value of the wrong type is an `InputError`."""

    def spared(self, spelling: Spelling = Spelling.ANY) -> list[ListEntry]:
        return [ListEntry(x, key, spelling) for key in _SPARED for x in self.names(key)]

    def names(self, key: str) -> list[str]:
        """The value may be a list, a list of lists, a mapping's keys, or one text with commas."""
        match self.get(key):
            case None | bool():
                return []
            case str(text) if text.startswith("re:"):
                return [text]
            case str(text):
                return [x.strip() for x in text.split(",") if x]
            case list(items) | dict(items):
                return [str(y) for x in items for y in (x if isinstance(x, list) else [x])]
        raise InputError(f"the quantisation config: {key} is not a list of names")

    def flag(self, key: str, default: bool = False) -> bool:
        """Text is refused, since even "false" would pass for true."""
        if (value := self.get(key)) not in (None, False, True):
            raise InputError(f"the quantisation config: {key} is neither true nor false")
        return default if value is None else bool(value)

    def mapping(self, key: str) -> "Block":
        if not isinstance(value := self.get(key) or {}, dict):
            raise InputError(f"the quantisation config: {key[:100]} is not a mapping")
        return Block(value)

    def mappings(self, key: str) -> dict[str, "Block"]:
        """Reads a mapping that has settings under each of its names."""
        outer = self.mapping(key)
        return {name: outer.mapping(name) for name in outer}

    def sequence(self, key: str) -> list["Block"]:
        """Reads a list of mappings. A single one stands for a list of one."""
        items = self[key] if isinstance(self.get(key), list) else [self.get(key)]
        return [Block({key: x}).mapping(key) for x in items if x]
