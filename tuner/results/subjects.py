"""A problem or a range as the words that `tune` prints, and the fields that those leave out."""

import re
from typing import Any, cast

from pydantic import Field, TypeAdapter

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Problem
from tuner.core.problem_fields import Op
from tuner.core.target import Conditions
from tuner.core.tokens import Axis, Subject, TokenRange
from tuner.formats import FORMATS, format_named
from tuner.results.text import Stored, changes

_SIZE = r"(?:([0-9]{1,10})\.\.)?([0-9]{1,10})"
_WORDS = re.compile(
    rf"(?:(\w+)\*)?(\w+)(?:>(\w+))? ([NTC])([NTC]) ([0-9]{{1,10}})x{_SIZE}x{_SIZE}"
    r"(?: batch ([0-9]{1,10}))?(?: (?!residual|limit)(\w+))?( residual)?"
    r"(?: limit (?P<limit>[0-9.]{1,10}))?"
    r"(?: top (?P<top_k>[0-9]{1,10}) of (?P<total>[0-9]{1,10})"
    r"(?: with (?P<here>[0-9]{1,10}) here)?)?"
)


class _Fields(Stored):
    problem: Problem
    conditions: Conditions


_FIELDS = TypeAdapter(_Fields)


class Spelled(Stored):
    """A problem or a range, as `spell` gives it."""

    problem: str
    others: dict[str, Any] = Field({}, alias="with")

    def key(self) -> tuple[Subject, Conditions]:
        return read(self.problem, self.others)


def spell(subject: Subject, conditions: Conditions = Conditions()) -> tuple[str, dict[str, Any]]:
    if isinstance(subject, TokenRange):  # with both ends, even where they are the same
        problem = subject.problem
        words = problem.describe(**{subject.axis: f"{subject.first}..{subject.last}"})
    else:
        problem, words = subject, str(subject)
    return words, changes(problem, _parse(words)[0]) | changes(conditions, Conditions())


def in_full(subject: Subject, conditions: Conditions) -> str:
    """Returns words that tell a key from every other."""
    words, others = spell(subject, conditions)
    return ", ".join([words, *(f"{key} {value}" for key, value in others.items())])


def read(words: str, others: dict[str, Any]) -> tuple[Subject, Conditions]:
    (problem, first, axis), conditions = _parse(words), Conditions()
    if others:
        shared = {x: others[x] for x in others.keys() & Conditions.__dataclass_fields__.keys()}
        own = {x: getattr(problem, x) for x in Problem.__dataclass_fields__}
        own |= {name: value for name, value in others.items() if name not in shared}
        fields = _FIELDS.validate_python({"problem": own, "conditions": shared})
        problem, conditions = fields.problem, fields.conditions
    return (problem if first is None else TokenRange(problem, first, axis)), conditions


def _parse(words: str) -> tuple[Problem, int | None, Axis]:
    match = _WORDS.fullmatch(words)
    if not match or (match[7] and match[9]):
        raise ValueError(f"{words[:100]!r} is not a problem")
    weights, dtype, out, transa, transb, m, first_n, n, first_k, k, batch, fused, residual = (
        match.groups()[:13]
    )
    quantised = weights in FORMATS
    quantization = format_named(weights if quantised else "none")
    problem = Problem.of(
        *(int(m), int(n), int(k), cast(Op, transa), cast(Op, transb)),
        dtype=DType(dtype),
        out_dtype=DType(out or dtype),
        weight_dtype=DType(weights) if weights and not quantised else None,
        quantization=quantization,
        # Experts that do not round take the bare words, so migrated results keep their names.
        quantize_inputs=quantization.may_round(DType(dtype)) and not match["top_k"],
        batch=int(batch or 1),
        epilogue=Epilogue(fused or "none"),
        residual=bool(residual),
        top_k=int(match["top_k"] or 0),
        experts=int(match["here"] or match["total"] or 0),
        total_experts=int(match["total"] or 0),
        gate_limit=float(match["limit"] or 0),
    )
    first = first_n or first_k
    return problem, int(first) if first else None, "k" if first_k else "n"
