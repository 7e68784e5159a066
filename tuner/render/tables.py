"""Picks a model's rows out of the stored results: one table for each target."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tuner.core.errors import InputError, NotTunedError
from tuner.core.files import digest
from tuner.core.model import Call, Layer, Model, names_of
from tuner.core.names import identifier
from tuner.core.plans.gates import most_tokens
from tuner.core.plans.plan import DEFAULT, Plan, Steps
from tuner.core.problem import Pass, Problem
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults, Suspect
from tuner.core.results.lookup import RowOfCounts
from tuner.core.results.result import Interval, Outcome, RangeResult, Result, Results
from tuner.core.target import Conditions, Target, size_in_words
from tuner.core.tokens import Counts, as_range
from tuner.render.fallbacks import Fallback, neighbour_rows


@dataclass(frozen=True)
class Heuristic:
    """The default, where that launches what cuBLASLt's first heuristic does."""

    kind: str = "heuristic"


@dataclass(frozen=True)
class Row(RowOfCounts):
    layer: str
    pass_: str
    first_tokens: int
    last_tokens: int
    problem: Problem  # at `last_tokens`
    call: Call  # of which this may be one interval
    result: Result | RangeResult
    outcome: Outcome

    @property
    def is_interval(self) -> bool:
        return isinstance(self.outcome, Interval)

    @property
    def workspace_bytes(self) -> int:
        """Returns what it was tuned with, which may be less than its table has."""
        return self.result.conditions_of(self.outcome).workspace_bytes

    @property
    def plan(self) -> Plan | Heuristic:
        """Returns the library's best plan."""
        plan = self.outcome.best_library.plan
        same = isinstance(self.outcome, Interval) and self.outcome.default_is_heuristic
        return (
            Heuristic()
            if plan == DEFAULT and (same or not self.problem.ungated.is_classic)
            else plan
        )

    @property
    def steps(self) -> Steps | None:
        """Returns the steps that beat the library's best plan, if any did."""
        return plan if isinstance(plan := self.outcome.winner.plan, Steps) else None

    @property
    def runs_in_shares(self) -> bool:
        """Says whether its winner does at its last count. The table's defaults do not count."""
        p = self.problem
        if self.steps:
            return 0 < self.steps.sharing.tokens < p.n
        if p.is_beyond_library or not p.epilogue.is_gated:
            return False
        return most_tokens(p, self.workspace_bytes) < p.n

    def up_to(self, tokens: int) -> "Row":
        """Returns the row as it would be if it ended at one of its counts."""
        return replace(self, last_tokens=tokens, problem=self.problem_at(tokens))


@dataclass(frozen=True)
class Table:
    target: Target
    calls: list[Call]  # those that have results for every count
    without_ids: list[Call]  # those of them that lack the classic ids which their layer gives
    rows: list[Row]
    classic: dict[str, tuple[int, ...]]
    neighbours: list[Fallback] = field(default_factory=list)


def build_tables(
    model: Model, stored: Mapping[Target, Results], allow_untuned: bool
) -> list[Table]:
    """Returns a table for each target that has rows. A problem with no row runs the default."""
    tables = [
        _table(model, target, stored[target]) for target in sorted(stored) if model.is_for(target)
    ]
    tables = [table for table in tables if table.rows]
    if not allow_untuned:
        if model.targets is None:
            _require(model, tables, stored.values(), "on any target")
        for name in model.targets or ():
            if name not in (known := sorted(target.name for target in stored)):
                there = f"there are results for {', '.join(known)}" if known else "there are none"
                raise NotTunedError(f"{model.targets_place}: no results for {name}; {there}")
            own = [table for table in tables if table.target.name == name]
            _require(model, own, [stored[x] for x in stored if x.name == name], f"on {name}")
    return tables


def rows_of(model: Model, results: Results) -> list[Row]:
    coverage = Coverage(results)
    rows = [
        row
        for call in model.calls
        for result in coverage.results_for(call, model.conditions)
        for row in _rows(call, result)
    ]
    # An interval of one count is as narrow as that count's own row, which must be the one to run.
    own = {row.problem: row.result for row in rows if isinstance(row.result, Result)}
    return [
        replace(x, result=own[x.problem], outcome=own[x.problem])
        if x.is_interval and x.first_tokens == x.last_tokens and x.problem in own
        else x
        for x in rows
    ]


def plans_of(tables: list[Table]) -> list[Steps]:
    """Returns every winner of our own making, once, in the order of the rows."""
    winners = (row.steps for table in tables for row in table.rows if row.steps)
    return [*dict.fromkeys([*winners, *(x.steps for table in tables for x in table.neighbours)])]


def suspects_of(
    model: Model, tables: list[Table], faults: Mapping[Target, Faults]
) -> list[Suspect]:
    """A wrong default is known by its fault, even where no row is left that pins another plan."""
    wrong = [
        (x.target, row.problem, row.call.pass_)
        for x in tables
        for row in x.rows
        if row.outcome.default_is_wrong
    ]
    wrong += [
        (target, as_range(fault.subject).problem, call.pass_)
        for target, known in faults.items()
        for call in model.calls
        for fault in known.about(call.subject)
        if fault.plan == DEFAULT and model.is_for(target)
    ]
    return sorted({Suspect.of(*each) for each in wrong})


def fingerprints(model: Model, tables: list[Table], suspects: list[Suspect]) -> dict[str, str]:
    """Digests all that a header says of each layer, so that a change to one changes one line."""
    facts: dict[str, list[object]] = {x.name: [x.name, x.experts or x.linear] for x in model.layers}
    facts[model.layers[0].name] += [model.conditions, *suspects]
    for table in tables:
        for row in table.rows:
            ids = row.result.classic_id if isinstance(row.result, Result) else None
            plans = row.plan, row.steps and row.steps.name, row.outcome.default_is_wrong, ids
            facts[row.layer] += [table.target, row.pass_, row.first_tokens, row.problem, *plans]
            facts[row.layer].append(row.workspace_bytes)
        for fallback in table.neighbours:
            facts[fallback.layer].append(fallback.counts)
    return {name: digest(repr(each), 8) for name, each in facts.items()}


def untuned_calls(model: Model, tables: list[Table]) -> list[Call]:
    tuned = {call for table in tables for call in table.calls}
    return [call for call in model.calls if call not in tuned]


def _require(model: Model, tables: list[Table], stored: Iterable[Results], where: str) -> None:
    if not (missing := [_lacking(x, tables) for x in untuned_calls(model, tables)]):
        _require_ids(model, tables, where)
        return
    cause = "If a merge in git has lost them, run `gemm-tuner resolve`"
    if sizes := {size for x in stored for size in _other_sizes(missing, model.conditions, x)}:
        others = ", ".join(map(size_in_words, sorted(sizes)))
        cause = (
            f"There are results that differ only in `workspace`: they were tuned with {others}, "
            f"and this config has {size_in_words(model.conditions.workspace_bytes)}. "
            "To use those of one size, name it as `workspace`"
        )
    raise NotTunedError(
        f"{model.file_name}: {len(missing)} of {len(model.calls)} problems are not tuned "
        f"{where} ({_some(missing)}). Run `gemm-tuner tune` on the GPU, or render with "
        f"--allow-untuned to give them the default. {cause}"
    )


def _require_ids(model: Model, tables: list[Table], where: str) -> None:
    complete = {call for x in tables for call in {*x.calls} - {*x.without_ids}}
    if missing := [call for call in model.calls if call not in complete]:
        raise NotTunedError(
            f"{model.file_name}: {_some(missing)}: a range serves this count, but there are no "
            f"classic ids for it {where}. Run `gemm-tuner tune` on the GPU, or render with "
            "--allow-untuned to go without them"
        )


def _some(calls: list[Call]) -> str:
    names = names_of(calls)
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _other_sizes(calls: list[Call], wanted: Conditions, results: Results) -> Iterator[int]:
    """Yields each workspace with which an untuned call would have a result."""
    coverage = Coverage(results)
    untuned = [x for x in calls if not coverage.results_for(x, wanted)]
    for size in {conditions.workspace_bytes for _, conditions in results}:
        named = wanted.naming(size)
        if any(coverage.results_for(x, named) for x in untuned):
            yield size


def _lacking(call: Call, tables: list[Table]) -> Call:
    """Returns the call, or the first untuned counts of a range that is tuned in part."""
    rows = [row for table in tables for row in table.rows if row.call == call]
    if not (rows and (tokens := call.token_range)):
        return call
    cells = tokens.counts.cut_around(Counts(x.first_tokens, x.last_tokens) for x in rows)
    gaps = (x for x in cells if not any(y.first_tokens <= x.first <= y.last_tokens for y in rows))
    gap = next(gaps, tokens.counts)
    return replace(call, tokens=gap, problem=tokens.at(gap.last))


def _table(model: Model, target: Target, results: Results) -> Table:
    rows = rows_of(model, results)
    single = {row.problem: row.result for row in rows if isinstance(row.result, Result)}
    classic: dict[str, tuple[int, ...]] = {}
    for layer in model.layers:
        for name, ids in _classic_ids(layer, single):
            if classic.setdefault(name, ids) is not ids:
                raise InputError(
                    f"{model.file_name}: two layers give `classic::{name}`; rename one"
                )
    counts: Counter[Call] = Counter()
    for row in rows:
        counts[row.call] += row.last_tokens - row.first_tokens + 1
    whole = [x for x, tuned in counts.items() if not x.tokens or tuned >= len(x.tokens.each)]
    with_ids = {call for layer in model.layers for call in layer.classic_calls}
    without_ids = [x for x in whole if x in with_ids and x.problem not in single]
    neighbours = neighbour_rows(model, Coverage(results))
    return Table(target, whole, without_ids, rows, classic, neighbours)


def _rows(call: Call, result: Result | RangeResult) -> list[Row]:
    if isinstance(result, Result):
        first, last = call.tokens or (0, 0)
        return [Row(call.layer, call.pass_, first, last, call.problem, call, result, result)]
    return [
        Row(call.layer, call.pass_, x.first, x.last, result.range.at(x.last), call, result, x)
        for x in result.intervals
    ]


def _classic_ids(
    layer: Layer, results: Mapping[Problem, Result]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields the ids of each shape with all three passes. Of several, the name has the shape."""
    shapes: dict[Problem, dict[Pass, Problem]] = {}
    for call in layer.calls:
        if isinstance(call.subject, Problem) and call.forward.is_classic:
            shapes.setdefault(call.forward, {})[call.pass_] = call.problem
    for p, passes in shapes.items():
        if len(passes) == len(Pass) and all(problem in results for problem in passes.values()):
            sizes = (p.batch, p.m, p.n, p.k) if p.batch > 1 else (p.m, p.n, p.k)
            suffix = "_" + "x".join(map(str, sizes)) if len(shapes) > 1 else ""
            ids = tuple(results[passes[which]].classic_id for which in Pass)
            yield identifier(layer.name + suffix), ids
