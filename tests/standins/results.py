"""Results made without a sweep, for the stages that only read them."""

from dataclasses import replace

from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT
from tuner.core.results.result import (
    Effort,
    Interval,
    RangeResult,
    Rates,
    Reject,
    Result,
    Timing,
    Trace,
)
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, TokenRange
from tuner.render import render
from tuner.render.tables import build_tables
from tuner.results.sources import Headers

from .gpu import TARGET
from .library import FAST


def make_result(problem, plan=FAST, conditions=None, default_is_wrong=False, summary="a plan"):
    return Result(
        problem=problem,
        conditions=conditions or Conditions(),
        effort=Effort.NORMAL,
        plans_tried=3,
        winner=Timing(plan, summary, 8.0, (Trace("kernel", (4, 2, 1), (128, 1, 1)),)),
        default=Timing(DEFAULT, "default", 10.0),
        rates=Rates(1.0, 2.0, 0.5, "memory", 800.0, 3000.0),
        classic_id=99 + problem.m % 17,
        default_is_wrong=default_is_wrong,
        rejects=(Reject(DEFAULT, "default", "wrong"),) * default_is_wrong,
    )


def make_range(call, result_of):
    """Two intervals, each with the result that its last count would have."""
    tokens = call.subject
    middle = (tokens.first + tokens.last) // 2
    intervals = []
    for counts in (Counts(tokens.first, middle), Counts(middle + 1, tokens.last)):
        result = result_of(replace(call, tokens=counts, problem=tokens.at(counts.last)))
        kept = "winner", "library", "default", "rates", "default_is_wrong"
        intervals.append(Interval(**counts._asdict(), **{x: getattr(result, x) for x in kept}))
    return RangeResult(
        range=tokens,
        conditions=result.conditions,
        effort=Effort.NORMAL,
        plans_tried=3,
        intervals=tuple(intervals),
    )


def results_for(model, result_of):
    """As if each call had been tuned. None stands for no result."""
    made = (
        make_range(call, result_of) if isinstance(call.subject, TokenRange) else result_of(call)
        for call in model.calls
    )
    return {result.key: result for result in made if result}


def generate(config, folder, result_of=lambda call: make_result(call.problem), targets=(TARGET,)):
    """Renders a config into a folder."""
    model = load_config(config)
    stored = dict.fromkeys(targets, results_for(model, result_of))
    rendered = render(model, build_tables(model, stored, allow_untuned=True))
    for name, text in rendered.files.items():
        (folder / name).write_text(text)
    Headers(folder / "results").write(rendered.headers)
    return model


def beaten(problem, plan, library=DEFAULT):
    """A result in which a plan of ours beat the library's."""
    return replace(make_result(problem, plan), library=Timing(library, "the library's", 9.0))
