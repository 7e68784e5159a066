"""Loads generated Python tables."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.model import Experts, Linear
from tuner.core.plans.launch import LAUNCH_VERSION, Kernel, Launch, arguments_of
from tuner.core.plans.plan import (
    DEFAULT,
    Classic,
    LibraryCall,
    LibraryPlan,
    Lt,
    Solution,
    Step,
    Steps,
)
from tuner.core.plans.sharing import Sharing
from tuner.core.problem import Problem
from tuner.core.results.faults import Suspect
from tuner.core.results.lookup import RowOfCounts
from tuner.core.target import Conditions, Target
from tuner.formats import format_named
from tuner.kernels.workspace import Fitted
from tuner.runtime.sources import Sources

_FORMAT = 5
_SHARED = "overlap", "batch_invariant"  # by modules that are used together
_PLANS: dict[str, type[LibraryPlan]] = {"lt": Lt, "classic": Classic, "solution": Solution}
# The fields that a table spells as plain words.
_WORDS: dict[str, Callable[[str], object]] = {
    "dtype": DType,
    "out_dtype": DType,
    "weight_dtype": DType,
    "epilogue": Epilogue,
    "quantization": format_named,
    "arguments": arguments_of,
}

Value = TypeVar("Value")


@dataclass(frozen=True)
class TunedRow(RowOfCounts):
    layer: str
    pass_: str
    first_tokens: int
    last_tokens: int
    problem: Problem
    steps: Steps | None
    plan: LibraryPlan | None  # None under another version of the library
    default_is_wrong: bool
    workspace_bytes: int  # that it was tuned with, and so runs with
    source: Any  # the generated row


@dataclass(eq=False)
class Tables:
    """What one or more generated modules hold. Of two layers with one name, the first has it."""

    conditions: Conditions = Fitted()
    # A config of their misses has the largest workspace that a config named, if any did.
    conditions_of_misses: Conditions = Fitted()
    named: dict[str, Linear | Experts] = field(default_factory=dict)
    layers: list[Linear | Experts] = field(default_factory=list)
    rows: dict[Target, list[TunedRow]] = field(default_factory=dict)
    neighbours: dict[Target, list[TunedRow]] = field(default_factory=dict)
    hopper_bands: list[TunedRow] = field(default_factory=list)
    bands: list[TunedRow] = field(default_factory=list)  # for any other card
    sources: dict[Target, Any] = field(default_factory=dict)  # the first generated table of each
    suspects: list[Suspect] = field(default_factory=list)
    # The workspace of each of a layer's defaults, by the most tokens that it is for.
    defaults: dict[Problem, dict[int, int]] = field(default_factory=dict)

    def default_for(self, p: Problem) -> tuple[Problem, int]:
        """Returns the problem and workspace whose default p takes, as `defaults.hpp` chooses."""
        if not (p.is_beyond_library and (sizes := self.defaults.get(p.any_call))):
            return p, self.conditions.workspace_bytes
        tokens = min((n for n in sizes if n >= p.n), default=max(sizes))
        return replace(p, n=tokens), sizes[tokens]


def load(*modules: ModuleType) -> Tables:
    for module in modules:
        _check_format(module)
    named = tuple(x for x in modules if not x.workspace_is_fitted)
    tables = Tables(_conditions(modules), _conditions(named or modules))
    for module in modules:
        layers: dict[str, Linear | Experts] = {
            **{name: _value(Linear, x) for name, x in module.linear_layers.items()},
            **{name: _value(Experts, x) for name, x in module.expert_layers.items()},
        }
        tables.named = layers | tables.named
        tables.layers += layers.values()
        tables.suspects += (_value(Suspect, x) for x in module.suspects)
        for each in module.defaults:
            p = _value(Problem, each.problem)
            sizes = tables.defaults.setdefault(p.any_call, {})
            sizes[p.n] = max(each.workspace_bytes, sizes.get(p.n, 0))
        kernels = Sources(
            Path(getattr(module, "__file__", module.name))
            .resolve()
            .with_name(f"{module.name}_kernels.cu")
        )
        for table in module.tables:
            tables.sources.setdefault(target := _value(Target, table.target), table)
            tables.rows.setdefault(target, []).extend(_row(x, kernels) for x in table.rows)
            neighbours = (_row(x, kernels) for x in table.neighbours)
            tables.neighbours.setdefault(target, []).extend(neighbours)
        tables.hopper_bands += (_row(x, kernels) for x in module.hopper_bands)
        tables.bands += (_row(x, kernels) for x in module.bands)
    return tables


def load_once(*modules: ModuleType) -> Tables:
    """Returns the same value for the same modules, so that all that depends on it is shared."""
    for module in modules:
        _check_format(module)
    return _load_cached(*modules)


_load_cached = cache(load)


def _check_format(module: ModuleType) -> None:
    version = getattr(module, "FORMAT", None)
    if not isinstance(version, int):
        raise InputError(f"{module!r} is not a module that gemm-tuner generated")
    if version < _FORMAT:
        advice = "render it again with `gemm-tuner render`, which needs no GPU"
        raise InputError(f"{module.__name__} is from an earlier gemm-tuner; {advice}")
    if version > _FORMAT:
        raise InputError(f"{module.__name__} has format {version}, which needs a newer gemm-tuner")


def _conditions(modules: tuple[ModuleType, ...]) -> Conditions:
    """The workspace is the largest that any module has."""
    # A call may run any module's row, so one's promise would be taken for the others' layers too.
    for key in _SHARED:
        if len({getattr(module, key) for module in modules}) > 1:
            keys = " and ".join(f"{x.__name__} has {str(getattr(x, key)).lower()}" for x in modules)
            raise InputError(f"modules that are used together need the same `{key}`, but {keys}")
    if not modules:
        return Fitted()
    kind = Fitted if all(x.workspace_is_fitted for x in modules) else Conditions
    shared = {key: getattr(modules[0], key) for key in _SHARED}
    return kind(workspace_bytes=max(x.workspace_bytes for x in modules), **shared)


def _value(kind: type[Value], record: Any, **others: Any) -> Value:
    """Returns the dataclass that has the record's fields."""
    names = {x.name for x in fields(kind)} & vars(record).keys()  # type: ignore[arg-type]
    given = {name: getattr(record, name) for name in names}
    words = {name: read(given[name]) for name, read in _WORDS.items() if given.get(name)}
    return kind(**given | words | others)


def _row(row: Any, kernels: Sources) -> TunedRow:
    steps = Steps(
        family="table",
        summary="",
        steps=tuple(_step(step, kernels) for step in row.steps),
        scratch_bytes=row.scratch_bytes,
        sharing=Sharing(*row.sharing),
    )
    own = {"problem": _value(Problem, row.problem), "plan": _plan(row.plan), "source": row}
    return _value(TunedRow, row, steps=steps if row.steps else None, **own)


def _step(step: Any, kernels: Sources) -> Step:
    if hasattr(step, "problem"):
        return _value(
            LibraryCall, step, problem=_value(Problem, step.problem), plan=_plan(step.plan)
        )
    if step.version > LAUNCH_VERSION:
        raise InputError(f"the launch of {step.kernel} needs a newer gemm-tuner")
    kernel = _value(Kernel, step, name=step.kernel, summary="")
    return _value(Launch, step, kernel=kernels.attach(kernel))


def _plan(plan: Any) -> LibraryPlan:
    return _value(_PLANS[plan.kind], plan) if plan.kind in _PLANS else DEFAULT
