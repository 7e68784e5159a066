"""A config on its way to a file: entries and remarks, and their layout as YAML."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_WIDTH = 100
# Keys that go to the top when most entries agree, and what an entry without one means.
_SHARED = {
    "dtype": "fp16",
    "quantization": "none",
    "group_size": 128,
    "zero_points": False,
    "weight_layout": "out_in",
    "epilogue": "none",
    "transa": "N",
    "count": 1,
}


@dataclass(frozen=True)
class Line:
    entry: Mapping[str, object]
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class Draft:
    title: str
    notes: list[str]  # what was assumed or left out, which the user must hear
    lines: list[Line]
    top: list[Line] = field(default_factory=list)
    summary: str = ""  # it follows the notes

    def text(self) -> str:
        shared = {key: value for key in _SHARED if (value := self._shared_value(key)) is not None}
        remarks = self.title, *self.notes, self.summary
        parts = [line for remark in remarks for line in _comment(remark)]
        for line in self.top:
            parts += [f"{_pairs(line.entry)}{line.remark and '  # '}{line.remark}"]
        parts += [*(_pairs({key: value}) for key, value in shared.items()), "layers:"]
        implied = _SHARED | shared
        for line in self.lines:
            own = {key: value for key, value in line.entry.items() if implied.get(key) != value}
            parts += [*_comment(line.remark, "  "), f"  - {{{_pairs(own)}}}"]
        return "\n".join(parts) + "\n"

    def _shared_value(self, key: str) -> object:
        values = Counter(line.entry[key] for line in self.lines if key in line.entry)
        value, entries = values.most_common(1)[0] if values else (None, 0)
        worth_it = key == "dtype" or (
            value != _SHARED[key] and entries > max(1, len(self.lines) / 2)
        )
        return value if worth_it else None


def _pairs(entry: Mapping[str, object]) -> str:
    """The values are numbers and our own words, so none needs quotes."""
    return ", ".join(f"{k}: {str(x).lower() if type(x) is bool else x}" for k, x in entry.items())


def _comment(remark: str, indent: str = "") -> Iterator[str]:
    plain = re.sub(r"[^ -~]", "?", remark)
    for line in textwrap.wrap(plain, _WIDTH - len(indent) - 2, break_on_hyphens=False):
        yield f"{indent}# {line}"
