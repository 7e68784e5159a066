"""Reads a block that states one format, and then the layers that differ from it."""

import re
from collections.abc import Callable

from tuner.importers.quantisation.entries import ListEntry, Spelling
from tuner.importers.quantisation.names import HEAD
from tuner.importers.quantisation.scheme import Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block, KnownKeys, with_any_value
from tuner.importers.stored_formats import StoredFormat

# A matrix is quantised only if it is in each of these lists that the block has.
_TAKEN = "modules_in_block_to_quantize", "block_name_to_quantize"
_ROTATIONS = "rotation", "rotation_config", "rotation_configs", "spinquant_config"
_KEYS = dict.fromkeys((*_TAKEN, *_ROTATIONS, "dynamic", "extra_config", "lm_head"), ())
GPTQMODEL_KEYS = EVERY_BLOCK | with_any_value("meta method")
# AutoRound takes a name with one of these signs for a regular expression.
_PATTERN = re.compile(r"[*+?^$()[\]{}|\\]")


def read_layers(
    block: Block, format_of: Callable[[Block], StoredFormat], known: KnownKeys | None
) -> Scheme:
    """`known` is None for a method whose matrices are left out whatever its keys say."""
    scheme = Scheme(str(block.get("quant_method") or "an unknown method")[:60])

    def format_with(own: Block) -> StoredFormat | None:
        settings = Block(block | own)
        return None if settings.get("bits") in (16, 32) else format_of(settings)

    # These are AutoRound's settings for single layers, and GPTQModel's.
    extra = block.mappings("extra_config")
    dynamic = Block() if isinstance(block.get("dynamic"), bool) else block.mapping("dynamic")
    changed = {x: dynamic.mapping(x) for x in dynamic if not x.startswith("-:")}
    every = block, *extra.values(), *changed.values()
    for own in every:
        if known is not None:
            scheme.check_keys(own, _KEYS | known)
    for key in _ROTATIONS:
        if any(isinstance(x, dict) and x.get(key) for x in (*every, block.get("meta"))):
            scheme.note_transform(key)

    # GPTQModel applies every exclusion before its other rules, and AutoRound names before patterns.
    excluded = [_dynamic(x[2:]) for x in dynamic if x not in changed]
    scheme.rules.append(Rule([*block.spared(), *excluded], None))
    for name in sorted((x for x in extra if not _PATTERN.search(x)), key=len, reverse=True):
        scheme.rules.append(Rule([ListEntry(name, "extra_config")], format_with(extra[name])))
    if not block.flag("lm_head"):
        scheme.rules.append(Rule([ListEntry(HEAD)], None))
    for key in _TAKEN:
        if taken := [ListEntry(x, key) for x in block.names(key)]:
            scheme.rules.append(Rule([*taken, ListEntry(HEAD)], None, inverted=True))
    for text, own in changed.items():
        found = None if dynamic[text] is False else format_with(own)
        scheme.rules.append(Rule([_dynamic(text.removeprefix("+:"))], found))
    for text in filter(_PATTERN.search, extra):
        # No regular expression starts with a star, so that is a wildcard.
        spelling = Spelling.ANY if text.startswith("*") else Spelling.ANYWHERE
        entry = ListEntry(text, "extra_config", spelling)
        scheme.rules.append(Rule([entry], format_with(extra[text])))
    scheme.default = format_with(Block())
    return scheme


def _dynamic(pattern: str) -> ListEntry:
    return ListEntry(pattern, "dynamic", Spelling.FROM_START)
