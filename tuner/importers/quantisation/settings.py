"""Reads the values of a quantisation block that every quantiser spells alike."""

from tuner.core.errors import InputError
from tuner.importers.models.checkpoint import Settings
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


def spared(block: Settings, spelling: Spelling = Spelling.ANY) -> list[ListEntry]:
    return [ListEntry(x, key, spelling) for key in _SPARED for x in names(block, key)]


def names(block: Settings, key: str) -> list[str]:
    """The value may be a list, a list of lists, a mapping's keys, or one text with commas."""
    match block.get(key):
        case None | bool():
            return []
        case str(text):
            return [text] if text.startswith("re:") else [x.strip() for x in text.split(",") if x]
        case list(items) | dict(items):
            return [str(x) for item in items for x in (item if isinstance(item, list) else [item])]
    raise InputError(f"the quantisation block: {key} is not a list of names")


def mapping(block: Settings, key: str) -> Settings:
    if not isinstance(value := block.get(key) or {}, dict):
        raise InputError(f"the quantisation block: {key[:100]} is not a mapping")
    return value


def mappings(block: Settings, key: str) -> dict[str, Settings]:
    """Reads a mapping that has settings under each of its names."""
    outer = mapping(block, key)
    return {name: mapping(outer, name) for name in outer}
