"""YAML as plain mappings, lists and strings, with the line that each came from.

Scalars stay as they were typed and the schema reads them. So YAML's guesses never apply: `no` is
not false, `0512` is not octal, and `1:16` is not base 60.
"""

from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tuner.config.syntax import MAX_DEPTH, MAX_VALUES, parse
from tuner.core.errors import InputError

Location = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    content: object = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line(self, where: Location) -> int:
        """Returns the line of a value or, where that is missing, of the nearest thing around it."""
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where, 1)

    def error(self, where: Location, reason: str) -> InputError:
        keys = [part for part in where if isinstance(part, str) and part]
        key = f"{keys[-1]}: " if keys else ""
        text = key + reason
        short = text if len(text) < 800 else f"{text[:100]} ... {text[-200:]}"
        return InputError(f"{self.path}:{self.line(where)}: {short}")


def read_document(path: Path) -> Document:
    root = parse(path)
    document = Document(path)
    if root is not None:
        document.content = _Converter(document).convert(root, (), 0)
    return document


@dataclass
class _Converter:
    document: Document
    values: int = 0

    def convert(self, node: yaml.Node, where: Location, depth: int) -> object:
        self._count(where, depth)
        self.document.lines.setdefault(where, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*where, i), depth + 1) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for key, (line, value) in self._pairs(node, where, depth).items():
                self.document.lines[(*where, key)] = line
                mapping[key] = self.convert(value, (*where, key), depth + 1)
            return mapping
        return "" if node.tag.endswith(":null") else node.value

    def _pairs(
        self, node: yaml.Node, where: Location, depth: int
    ) -> dict[str, tuple[int, yaml.Node]]:
        """Returns a mapping's own keys, and those that it merges with `<<`."""
        self._count(where, depth)
        if not isinstance(node, yaml.MappingNode):
            raise self.document.error(where, "`<<` merges mappings only")
        own: dict[str, tuple[int, yaml.Node]] = {}
        merged: dict[str, tuple[int, yaml.Node]] = {}
        for key_node, value in node.value:
            line = key_node.start_mark.line + 1
            place = f"{self.document.path}:{line}"
            if not isinstance(key_node, yaml.ScalarNode) or not key_node.value.isprintable():
                raise InputError(f"{place}: a key must be a plain word")
            key = key_node.value.lower()
            if key_node.tag.endswith(":merge"):
                if merged:
                    raise InputError(f"{place}: `<<` is repeated; write <<: [*a, *b]")
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._pairs(source, where, depth + 1) | merged
            elif key in own:
                raise InputError(f"{place}: {key}: already set on line {own[key][0]}; keep one")
            else:
                own[key] = line, value
        return merged | own

    def _count(self, where: Location, depth: int) -> None:
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise self.document.error(where, "nested too deeply, or an alias refers to itself")
