"""`gemm-tuner shapes`."""

import json
from dataclasses import asdict, replace

from tuner.cli.common.configs import load_model
from tuner.cli.common.console import plural, print_table, say
from tuner.cli.common.options import Config, Json
from tuner.core.model import Call
from tuner.core.tokens import TokenRange

_WORDS = "name", "pass", "dtype", "out_dtype", "transa", "transb", "epilogue"
_COLUMNS = (
    *("name", "pass", "tokens", "dtype", "out_dtype", "transa", "transb"),
    *("m", "n", "k", "batch", "lda", "ldb", "ldc", "epilogue", "count"),
)


def describe(call: Call) -> dict[str, object]:
    """A range is described at its last count."""
    tokens: dict[str, object] = {"tokens": call.tokens.last if call.tokens else None}
    if isinstance(call.subject, TokenRange):
        tokens["first_tokens"] = call.subject.first
    groups = {"group_size": None, "zero_points": False}
    types = {"weight_dtype": call.problem.a_dtype} | groups | call.problem.quantization.keys
    fields = asdict(call.problem) | {"total_experts": call.problem.router.total}
    return {"name": call.layer, "pass": call.pass_} | tokens | fields | types


def _objects(call: Call) -> list[dict[str, object]]:
    """Experts give an object for each of their two products, with one expert's sizes."""
    p = call.problem
    routing = {"experts": p.experts, "top_k": p.top_k, "total_experts": p.router.total}
    return [describe(replace(call, problem=x)) | routing for x in p.products]


def run(config: Config, as_json: Json = False) -> None:
    model = load_model(config)
    calls = [(call, layer.count) for layer in model.layers for call in layer.calls]
    if as_json:
        objects = [x | {"count": count} for call, count in calls for x in _objects(call)]
        print(json.dumps(objects, indent=2))
        return
    print_table(_WORDS, _COLUMNS, (_cells(call, count) for call, count in calls))
    distinct = len({call.subject for call in model.calls})
    say(f"{model.name}: {plural(len(calls), 'problem')}, {distinct} distinct")


def _cells(call: Call, count: int) -> list[str]:
    p, row = call.problem, describe(call) | {"count": count, "tokens": call.tokens}
    if isinstance(call.subject, TokenRange):
        row[call.subject.axis] = call.tokens
    row |= {"dtype": p.inputs, "epilogue": p.epilogue_in_words}
    if p.residual:
        row["epilogue"] = f"{p.epilogue}+residual".removeprefix("none+")
    if p.experts:
        row["epilogue"] = f"{p.epilogue_in_words}, {p.router.describe()}"
    return [str(row[column] or "") for column in _COLUMNS]
