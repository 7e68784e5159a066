"""Follows what transformers does to a checkpoint's tensor as it loads it."""

from functools import cache
from typing import Any, NamedTuple


class Renamed(NamedTuple):
    names: tuple[str, ...] = ()  # in the model. There are several if it is split between them.
    slot: int = 0  # its place among the tensors that are joined to make one
    slots: int = 1
    operations: tuple[Any, ...] = ()


class Renamer:
    def __init__(self, model: Any) -> None:
        from transformers.conversion_mapping import get_model_conversion_mapping

        changes = get_model_conversion_mapping(model)
        self._renamings = [x for x in changes if not hasattr(x, "operations")]
        self._converters = [x for x in changes if hasattr(x, "operations")]
        self._by_pattern = {x: each for each in self._converters for x in each.source_patterns}
        self._prefix = model.base_model_prefix
        self.state: dict[str, Any] = model.state_dict(keep_vars=True)
        self.renamed = cache(self._renamed)

    def _renamed(self, stored: str) -> Renamed:
        """It has no names if the model has no such tensor."""
        from transformers.core_model_loading import rename_source_key

        changes = self._renamings, self._converters
        name, pattern = rename_source_key(stored, *changes, self._prefix, self.state)
        if name not in self.state:
            return Renamed((stored,) if stored in self.state else ())
        if pattern is None:
            return Renamed((name,))
        converter = self._by_pattern[pattern]
        sources, targets = converter.source_patterns, converter.target_patterns
        names = tuple(name.replace(targets[0], x) for x in targets)
        known = tuple(x for x in names if x in self.state)
        return Renamed(known, sources.index(pattern), len(sources), tuple(converter.operations))
