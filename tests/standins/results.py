"""Results made without a sweep, for the stages that only read them."""

from tuner.config import load_config
from tuner.plan import DEFAULT
from tuner.render import render
from tuner.render.tables import build_tables
from tuner.result import Effort, Kernel, Rates, Reject, Result, Timing
from tuner.target import Conditions

from .gpu import TARGET
from .library import FAST


def make_result(problem, plan=FAST, conditions=None, default_is_wrong=False, summary="a plan"):
    return Result(
        problem=problem,
        conditions=conditions or Conditions(),
        effort=Effort.NORMAL,
        plans_tried=3,
        winner=Timing(plan, summary, 8.0, (Kernel("kernel", (4, 2, 1), (128, 1, 1)),)),
        default=Timing(DEFAULT, "default", 10.0),
        rates=Rates(1.0, 2.0, 0.5),
        classic_id=99 + problem.m % 17,
        rejects=(Reject(DEFAULT, "default", "wrong"),) * default_is_wrong,
    )


def generate(config, folder, result_of=lambda call: make_result(call.problem), targets=(TARGET,)):
    """Renders a config into a folder as if each call had been tuned."""
    model = load_config(config)
    results = {result.key: result for result in map(result_of, model.calls)}
    tables = build_tables(model, dict.fromkeys(targets, results), allow_untuned=True)
    for name, text in render(model, tables).items():
        (folder / name).write_text(text)
    return model
