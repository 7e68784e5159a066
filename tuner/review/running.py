"""Which stored result a call runs, by the rule of the generated tables."""

from tuner.core.model import Call, Model
from tuner.core.results.lookup import choose_row
from tuner.core.results.result import Results
from tuner.core.tokens import TokenRange
from tuner.render.tables import Row, rows_of


class Running:
    def __init__(self, model: Model, results: Results) -> None:
        self._by_m: dict[int, list[Row]] = {}
        for row in rows_of(model, results):
            self._by_m.setdefault(row.problem.m, []).append(row)

    def row(self, call: Call, tokens: int) -> Row | None:
        """The row may be another layer's, or come from a narrower entry of this one."""
        subject = call.subject
        problem = subject.at(tokens) if isinstance(subject, TokenRange) else subject
        row: Row | None = choose_row(self._by_m.get(problem.m, ()), problem, call.layer)
        return row
