"""`gemm-tuner shapes`."""

import json
from dataclasses import asdict
from pathlib import Path

from tuner.cli.console import plural, print_table, say
from tuner.cli.models import load_model
from tuner.model import Call

_COLUMNS = (
    *("name", "pass", "tokens", "dtype", "out_dtype", "transa", "transb"),
    *("m", "n", "k", "batch", "lda", "ldb", "ldc", "count"),
)


def describe(call: Call) -> dict[str, object]:
    names = {"name": call.layer, "pass": call.pass_, "tokens": call.tokens}
    return names | asdict(call.problem) | {"epilogue": "none"}


def run(path: Path, as_json: bool) -> None:
    model = load_model(path)
    rows = [describe(call) | {"count": x.count} for x in model.layers for call in x.calls]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    cells = ([str(row[column] or "") for column in _COLUMNS] for row in rows)
    print_table(("name", "pass", "dtype", "out_dtype", "transa", "transb"), _COLUMNS, cells)
    distinct = len({call.problem for call in model.calls})
    say(f"{model.name}: {plural(len(rows), 'problem')}, {distinct} distinct")
