"""What every later stage takes for granted in a result. Each check raises `ValueError`."""

import re

from tuner.core.operands import Source
from tuner.core.plans.launch import Argument, Launch
from tuner.core.plans.plan import DEFAULT, Classic, LibraryCall, Lt, Plan, Solution, Steps
from tuner.core.plans.sharing import GRAIN, Sharing
from tuner.core.problem import MAX_SIZE, Problem
from tuner.core.results.result import Interval, Outcome, RangeResult, Result, Timing
from tuner.core.target import Target
from tuner.core.tokens import MAX_RANGE

# Wide enough for any card, and narrow enough that no ratio of two overflows or rounds to nothing.
_LEAST, _MOST = 1e-3, 1e12
_NUMBERS = Source.ALPHA, Source.BETA, Source.TOKENS, Source.LDB, Source.LDC


def check_target(target: Target) -> None:
    _within("sm_count", target.sm_count, 1, MAX_SIZE)
    _require(len(target.name) < 240, "the target's name is too long for a file")


def check(result: Result | RangeResult, target: Target) -> None:
    _within("workspace_bytes", result.conditions.workspace_bytes, 0, 1 << 62)
    _within("plans_tried", result.plans_tried, 0, MAX_SIZE)
    if isinstance(result, Result):
        _within("classic_id", result.classic_id, -MAX_SIZE, MAX_SIZE)
        problems = [result.problem]
        for timing in result.runners_up:
            _check_timing(timing)
    else:
        _within("a range's length", len(result.range.counts.each), 1, MAX_RANGE)
        for x in result.intervals:
            _within("timed_at", x.timed_at, x.last, x.last + MAX_RANGE)
            result.range.at(x.timed_at)
        problems = [result.range.at(interval.last) for interval in result.intervals]
    for plan in result.plans:
        check_plan(plan)
    for outcome, problem in zip(result.outcomes, problems, strict=True):
        _check_outcome(outcome)
        if isinstance(plan := outcome.winner.plan, Steps):
            _require(not target.is_amd, "generated kernels do not run on ROCm")
            _within("scratch_bytes", plan.scratch_bytes, 0, result.conditions.workspace_bytes)
            for launch in plan.launches:
                _check_source(launch)
            _check_fit(plan, problem, isinstance(outcome, Interval))


def _check_outcome(outcome: Outcome) -> None:
    for timing in (outcome.winner, outcome.best_library, outcome.default):
        _check_timing(timing)
    _require(outcome.default.plan == DEFAULT, "its default is another plan")
    _require(not isinstance(outcome.best_library.plan, Steps), "it has no library plan")
    ours = isinstance(outcome.winner.plan, Steps)
    _require(ours or not outcome.library, "it has two library plans")
    if rates := outcome.rates:
        for rate in (rates.tflop_per_s, rates.gb_per_s, rates.share_of_ceiling):
            _within("a rate", rate, 0, _MOST)
        for ceiling in (rates.ceiling_tflop_per_s, rates.ceiling_gb_per_s):
            _within("a ceiling", ceiling, _LEAST, _MOST)
    if outcome.peer:
        _within("a speed-up", outcome.peer.speedup, _LEAST, _MOST)
    for point in outcome.evidence if isinstance(outcome, Interval) else ():
        _within("a token count", point.tokens, 1, MAX_SIZE)
        for speedup in (point.winner, point.library):
            _within("a speed-up", speedup, _LEAST, _MOST)


def _check_timing(timing: Timing) -> None:
    _require(_LEAST <= timing.microseconds <= _MOST, f"{timing.microseconds} is not a time")
    for trace in timing.kernels:
        for size in (*trace.grid, *trace.block):
            _within("a grid or block", size, 0, 1 << 32)


def check_plan(plan: Plan) -> None:
    if isinstance(plan, Classic | Lt | Solution):
        for name, value in vars(plan).items():
            if name != "kind":
                _within(name, value, -MAX_SIZE, MAX_SIZE)
    elif isinstance(plan, Steps):
        _require(bool(re.fullmatch(r"[a-z][a-z0-9_]*", plan.family)), "a family has a bad name")
        _require(bool(plan.steps), "a plan has no steps")
        for step in plan.steps:
            for argument in step.arguments:
                _check_argument(argument)
            if isinstance(step, Launch):
                _check_launch(step)
            else:
                _check_call(step)
        if plan.sharing != Sharing():
            _check_sharing(plan)


def _check_sharing(plan: Steps) -> None:
    tokens, multiple, tail_tokens, tail_steps = plan.sharing
    _within("a share's tokens", tokens, GRAIN, MAX_SIZE)
    _within("a tail's tokens", tail_tokens, GRAIN if tail_steps else 0, MAX_SIZE)
    _within("tail_steps", tail_steps, 0, len(plan.steps) - 1)
    whole = multiple > 0 and tokens % GRAIN == tail_tokens % GRAIN == GRAIN % multiple == 0
    _require(whole, "its shares would not be aligned")


def _check_argument(argument: Argument) -> None:
    _within("an offset", argument.offset, 0, 0 if argument.source in _NUMBERS else 1 << 62)


def _check_launch(launch: Launch) -> None:
    kernel = launch.kernel
    _within("architecture", kernel.architecture, 10, 999)
    _within("tokens", kernel.tokens, 0, MAX_SIZE)
    _within("blocks", launch.blocks, 1, MAX_SIZE)
    _within("grain", launch.grain, 0, MAX_SIZE)
    _within("threads", launch.threads, 32, 1024)
    _within("cluster", launch.cluster, 1, 16)
    _within("shared_bytes", launch.shared_bytes, 0, 1 << 24)
    _within("version", launch.version, 1, MAX_SIZE)


def _check_source(launch: Launch) -> None:
    kernel = launch.kernel
    _require("\r" not in kernel.source, "a source has a carriage return")
    _require(bool(kernel.parameters), f"{kernel.name} is not defined by its source")
    same = kernel.parameters.count(",") + 1 == len(launch.arguments)
    _require(same, f"{kernel.name} takes other arguments than its launch gives")


def _check_call(call: LibraryCall) -> None:
    check_plan(call.plan)
    addresses = [x for x in call.arguments if x.source not in _NUMBERS]
    wanted = 7 if call.problem.is_quantised else 5
    fits = len(addresses) == len(call.arguments) == wanted
    _require(fits, f"a library call takes {wanted} addresses")


def _check_fit(plan: Steps, problem: Problem, is_interval: bool) -> None:
    if is_interval or plan.most_tokens:
        _require(problem.n <= plan.most_tokens, "its plan is cut for fewer tokens")
    planned = (isinstance(x.plan, Lt) or x.problem.is_quantised for x in plan.library_calls)
    _require(all(planned), "a step has no plan")


def _within(what: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ValueError(f"{what} is {str(value)[:30]}, and must be from {least} to {most}")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
