"""What one quantisation block says, as rules, and the formats that those give the matrices."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.lookup import Found, Lookup
from tuner.importers.quantisation.names import StoredMatrix
from tuner.importers.quantisation.settings import KnownKeys
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.weight import listed

STATIC_INPUTS = (
    "The checkpoint has calibrated scales for x, which clip outliers. Tuned plans do not use them, "
    "and clip nothing."
)
FP4_INPUTS = (
    "The checkpoint rounds x to 4 bits too, for Blackwell's FP4 tensor cores. Tuned plans take x "
    "as it is, and do not use its `input_scale`."
)


class Rule(NamedTuple):
    entries: list[ListEntry]
    format: StoredFormat | None  # None if the matrices are left as they are
    inverted: bool = False  # it holds for the matrices that no entry names


@dataclass
class Scheme:
    method: str
    rules: list[Rule] = field(default_factory=list)  # the first that holds for a matrix decides
    default: StoredFormat | None = None
    base: "Scheme | None" = None  # it decides what this one leaves as it is
    loads_as: DType | None = None  # the type of the rest, in a model that states none
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # settings that its reader does not know

    @property
    def has_weights(self) -> bool:
        return any((self.default, self.base, *(x.format for x in self.rules)))

    def all_formats(self) -> list[StoredFormat]:
        own = self.default, *(x.format for x in self.rules)
        return [*filter(None, own), *(self.base.all_formats() if self.base else ())]

    def check_keys(self, settings: Mapping[str, object], known: KnownKeys) -> None:
        for key, value in settings.items():
            is_known = key in known and (not known[key] or value in known[key])
            if not is_known and value not in (None, [], {}):
                shown = "" if isinstance(value, dict | list) else f": {json.dumps(value)[:40]}"
                self.unknown.append(f"`{key[:60]}{shown}`")

    def with_quantised_x(
        self, found: StoredFormat, is_like_weights: bool, group_size: object, is_dynamic: object
    ) -> StoredFormat:
        """Lets plans round x beside 8-bit weights, unless the checkpoint does it in another way."""
        if not found.is_ours:
            return found
        if not is_like_weights or group_size not in (None, -1, found.quantization.token_grid.depth):
            self.notes.append(
                "The checkpoint quantises x in a type, with zero points or by groups that no plan "
                "has, so its 8-bit layers take x as it is, with `quantize_inputs: false`."
            )
            return found
        if not is_dynamic:
            self.notes.append(STATIC_INPUTS)
        return found._replace(quantize_inputs=True)

    def note_transform(self, key: str) -> None:
        self.notes.append(
            f"The weights were rotated (`{key}`), so some layers need a transform such as "
            "Hadamard's on x or y. The config has the products alone: apply that yourself."
        )

    def formats(
        self, lookup: Lookup, notes: list[str]
    ) -> dict[StoredMatrix, dict[StoredFormat, int]]:
        """Gives a bit for each expert of a matrix that is in a format. The rest are plain."""
        found = lookup.find(dict.fromkeys(x for rule in self.rules for x in rule.entries))
        notes += [*self.all_notes(), *self._about_entries(found)]
        undecided = {x: x.every_expert for x in lookup.matrices}
        formats: dict[StoredMatrix, dict[StoredFormat, int]] = {x: {} for x in lookup.matrices}
        for rule in (*self.rules, Rule([], self.default, inverted=True)):
            named: dict[StoredMatrix, int] = defaultdict(int)
            for entry in rule.entries:
                for matrix, experts in found[entry].experts.items():
                    named[matrix] |= experts
            if rule.inverted:
                named = {x: ~named[x] for x in lookup.matrices}
            for matrix, experts in named.items():
                if rule.format and (own := experts & undecided[matrix]):
                    formats[matrix][rule.format] = formats[matrix].get(rule.format, 0) | own
                undecided[matrix] &= ~experts
        for matrix, beneath in self.base.formats(lookup, notes).items() if self.base else ():
            taken = sum(formats[matrix].values())
            for format_, experts in beneath.items():
                if own := experts & ~taken:
                    formats[matrix][format_] = formats[matrix].get(format_, 0) | own
        return formats

    def all_notes(self) -> list[str]:
        notes = [*dict.fromkeys(self.notes)]
        if unknown := [*dict.fromkeys(self.unknown)]:
            notes.append(
                f"Not understood in the quantisation config ({self.method}): "
                f"{listed(unknown, 20)}. That is ignored, so check that it does not change the "
                "arithmetic."
            )
        return notes

    def _about_entries(self, found: dict[ListEntry, Found]) -> list[str]:
        """Lists of what is spared often name norms, embeddings and prediction layers."""
        unmatched: dict[str, dict[str, None]] = defaultdict(dict)
        for rule in self.rules:
            spares = not rule.format and not rule.inverted
            for entry in (x for x in rule.entries if x.key):
                is_known = found[entry].has_other_tensors or "mtp" in entry.text
                if not found[entry].experts and not (spares and is_known):
                    unmatched[entry.key][entry.text[:100]] = None
        return [
            f"In `{key}`, these match nothing in the model: {listed([*texts])}. If they mean "
            "matrices that it has under other names, those are listed in the wrong format."
            for key, texts in unmatched.items()
        ]
