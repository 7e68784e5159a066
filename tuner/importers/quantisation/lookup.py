"""Finds the matrices that each entry of a quantisation block names.

A block may have an entry for every matrix of every expert. So names are indexed by their numbers,
and an entry is tried only on those of its own layer and expert.
"""

import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from tuner.core.errors import InputError
from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.names import StoredMatrix, spellings

# A pattern is refused if so much processor time passes with fewer names tried than this. An
# ordinary one is a hundred times as fast.
_SECONDS, _FEWEST_TRIES = 2, 2000


class Found(NamedTuple):
    experts: dict[StoredMatrix, int]  # a bit for each expert of the matrix that the entry names
    has_other_tensors: bool  # such as norms and embeddings


class _Name(NamedTuple):
    text: str
    matrix: StoredMatrix | None


class Lookup:
    def __init__(self, matrices: list[StoredMatrix], other_tensors: Iterable[str]) -> None:
        self.matrices = matrices
        self._by_numbers: dict[frozenset[str], list[_Name]] = defaultdict(list)
        self._by_class: dict[str, list[StoredMatrix]] = defaultdict(list)
        self._members: dict[str, list[StoredMatrix]] = defaultdict(list)  # of each joint name
        self._tries = 0
        for matrix in matrices:
            for name in matrix.names | matrix.joint_names | {matrix.stored}:
                self._add(_Name(name, matrix))
            for name in matrix.joint_names:
                self._members[name].append(matrix)
            for kind in matrix.classes:
                self._by_class[kind].append(matrix)
        for name in {x for path in other_tensors for x in spellings(path)}:
            self._add(_Name(name, None))

    def find(self, entries: Iterable[ListEntry]) -> dict[ListEntry, Found]:
        """A regular expression can take for ever, and only a signal can interrupt it."""
        found, entry = {}, ListEntry("")

        def check_progress(*_: object) -> None:
            if self._tries < _FEWEST_TRIES:
                reason = f"{entry.text[:100]!r} in `{entry.key}` takes too long to match"
                raise InputError(f"the quantisation config: {reason}; write a simpler pattern")
            self._tries = 0

        self._tries = 0
        previous = signal.signal(signal.SIGVTALRM, check_progress)
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS, _SECONDS)
        try:
            for entry in entries:
                self._tries += 10  # compiling it is progress too
                found[entry] = self._find(entry)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)
        return found

    def _add(self, name: _Name) -> None:
        numbers = {*filter(str.isdigit, name.text.split("."))}
        for count in range(len(numbers) + 1):
            for some in combinations(numbers, count):
                self._by_numbers[frozenset(some)].append(name)

    def _find(self, entry: ListEntry) -> Found:
        experts = {x: x.every_expert for x in self._by_class.get(entry.text, ())}
        joint, has_other_tensors = [], False
        for (text, matrix), bits in self._matches(entry):
            if matrix is None:
                has_other_tensors = True
            elif text in matrix.joint_names:
                joint.append(text)
            else:
                experts[matrix] = experts.get(matrix, 0) | bits & matrix.every_expert
        # `.*up_proj` matches gate_up_proj too, but does not mean the gate.
        meant = [x for x in joint if experts.keys().isdisjoint(self._members[x])]
        experts |= {x: x.every_expert for name in meant for x in self._members[name]}
        return Found(experts, has_other_tensors)

    def _matches(self, entry: ListEntry) -> Iterator[tuple[_Name, int]]:
        """Yields each name that it matches, with a bit for each expert or with all bits set."""
        matches, numbers = entry.matcher()
        # A pattern that excludes one of a matrix's names would match it under another.
        excludes = "(?!" in entry.text or "(?<!" in entry.text
        has_digits = bool(re.search(r"\d", entry.text))
        for name, expert in self._candidates(numbers):
            self._tries += 1
            if excludes and name.matrix and name.text != name.matrix.stored:
                continue
            if expert is not None:
                bits = 1 << expert if matches(name.text.replace("*", str(expert))) else 0
            elif name.matrix and "*" in name.text:
                bits = self._experts(matches, name.text, name.matrix.weight.experts, has_digits)
            else:
                bits = -1 if matches(name.text) else 0
            if bits:
                yield name, bits

    def _candidates(self, numbers: frozenset[str]) -> Iterator[tuple[_Name, int | None]]:
        """Yields the names that have all the numbers, or that do for one expert."""
        for name in self._by_numbers.get(numbers, ()):
            yield name, None
        for number in (x for x in numbers if x.isascii() and len(x) < 6):
            for name in self._by_numbers.get(numbers - {number}, ()):
                if name.matrix and "*" in name.text and int(number) < name.matrix.weight.experts:
                    yield name, int(number)

    def _experts(
        self, matches: Callable[[str], object], name: str, count: int, has_digits: bool
    ) -> int:
        def has(expert: int) -> bool:
            self._tries += 1
            return bool(matches(name.replace("*", str(expert))))

        # With no digit, an entry can tell experts apart only by the length of their numbers.
        if not has_digits and len(same := {has(x) for x in (0, 10, 100, 1000) if x < count}) == 1:
            return -1 if same.pop() else 0
        return sum(1 << x for x in range(count) if has(x))
