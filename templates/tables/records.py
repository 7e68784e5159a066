from functools import partial
from types import SimpleNamespace as Record


class Layer(Record):
    def problem(self, tokens):
        return Record(**vars(self.at_one_token) | {"n": tokens})


class RowRecord(Record):
    def problem_at(self, count):
        """Returns the row's problem at one of its counts. A weight's gradient sums over them."""
        axis = "k" if self.pass_ == "backward_weights" else "n"
        sizes = {axis: count} if self.first_tokens < self.last_tokens else {}
        return Record(**vars(self.problem) | sizes)


def find(table, what, tokens=0, pass_="forward"):
    """Returns the narrowest row for a problem, or for a layer if it has just one problem there."""
    if isinstance(what, str):
        rows = [x for x in table.rows if (x.layer, x.pass_) == (what, pass_)]
        if not tokens:  # which stands for any count
            return rows[0] if len(rows) == 1 else None
        rows = [x for x in rows if x.first_tokens <= tokens <= x.last_tokens]
        if any(x.problem_at(tokens) != rows[0].problem_at(tokens) for x in rows):
            return None
    else:
        counts = (
            (x, min(max(n, x.first_tokens), x.last_tokens))
            for x in table.rows
            for n in (what.n, what.k)
        )
        rows = [x for x, count in counts if x.problem_at(count) == what]
    return min(rows, key=lambda x: x.last_tokens - x.first_tokens, default=None)
