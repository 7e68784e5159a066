"""`gemm-tuner explain`."""

import textwrap
from typing import Annotated

import typer

from tuner.cli.common.configs import load_model, stored_results
from tuner.cli.common.console import plural, print_table, printable, say
from tuner.cli.common.notes import say_if_overlapped
from tuner.cli.common.options import GENERATED, Config, Out, TargetName, layer_names
from tuner.cli.common.workspace import say_if_cramped
from tuner.core.errors import InputError, NotTunedError
from tuner.core.model import Call, Layer, Model
from tuner.core.names import identifier
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import LAUNCH_US, Pass, Problem
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.results.result import Interval, RangeResult, Result, Results, Timing
from tuner.core.target import Target
from tuner.core.tokens import Counts
from tuner.kernels.prologues.byte_inputs import rounds_x, type_in_words
from tuner.render.tables import Row
from tuner.results.store import Store
from tuner.review.advice import advise
from tuner.review.bounds import with_bounds
from tuner.review.launches import launches, told_apart
from tuner.review.points import Point, measured_points
from tuner.review.running import Running

_MOST_POINTS = 12
_WIDTH = 100


def run(
    config: Config,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A layer.", autocompletion=layer_names)
    ],
    out: Out = GENERATED,
    tokens: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The token count, or a BLAS call's n; else the first."
        ),
    ] = None,
    pass_: Annotated[Pass | None, typer.Option("--pass", help="The pass; else the first.")] = None,
    target: TargetName = None,
) -> None:
    model = load_model(config)
    layer = _layer(model, name)
    calls = _calls(layer, tokens, pass_)
    stored = {x: with_bounds(each, x) for x, each in stored_results(model, out, target).items()}
    found = [
        (row, here, results)
        for here, results in stored.items()
        for call in calls
        if (row := Running(model, results).row(call, tokens or _first_tuned(call, model, results)))
    ]
    if not found:
        at = f" at {plural(tokens, 'token')}" if tokens else ""
        others = f", or choose from {_choices(layer)}" if len(layer.calls) > len(calls) else ""
        raise NotTunedError(f"{out} has no result for {calls[0]}{at}; tune it first{others}")
    for index, (row, here, results) in enumerate(found):
        if index:
            print()
        _explain(row, here, results, Store(out).read(here).faults, layer, model)
    say_if_overlapped([model.conditions])
    rows = (row for row, _, _ in found)
    say_if_cramped(model, (x.up_to(tokens) if tokens else x for x in rows))
    if tokens is None and (len(layer.calls) > len(calls) or calls[0].subject != calls[0].problem):
        say(f"note: {layer.name} has {_choices(layer)}")


def _layer(model: Model, name: str) -> Layer:
    for layer in model.layers:
        if name in (layer.name, identifier(layer.name)):
            return layer
    parts = [layer.name for layer in model.layers if layer.block == name]
    names = textwrap.shorten(", ".join(parts or [x.name for x in model.layers]), 1000)
    raise InputError(f"{model.file_name} has no layer named {name!r}; try {names}")


def _calls(layer: Layer, tokens: int | None, pass_: Pass | None) -> list[Call]:
    """Returns the first that fits, and any that the options cannot tell from it."""
    fitting = [
        call
        for call in layer.calls
        if pass_ in (None, call.pass_) and (tokens is None or tokens in _counts(call).each)
    ]
    if not fitting:
        raise InputError(f"{layer.name} has no such problem; it has {_choices(layer)}")
    first = fitting[0]
    return [x for x in fitting if (x.pass_, _counts(x)) == (first.pass_, _counts(first))]


def _first_tuned(call: Call, model: Model, results: Results) -> int:
    found = Coverage(results).results_for(call, model.conditions)
    return next((x.range.first for x in found if isinstance(x, RangeResult)), _counts(call).first)


def _counts(call: Call) -> Counts:
    return call.tokens or Counts(call.forward.n, call.forward.n)


def _choices(layer: Layer) -> str:
    counts = dict.fromkeys(str(_counts(call)) for call in layer.calls)
    passes = dict.fromkeys(call.pass_ for call in layer.calls)
    tokens = f"--tokens {', '.join(counts)}"
    return f"{tokens} and --pass {', '.join(passes)}" if len(passes) > 1 else tokens


def _explain(
    row: Row, target: Target, results: Results, faults: Faults, layer: Layer, model: Model
) -> None:
    call, result = row.call, row.result
    point = next(x for x in measured_points(result) if x.outcome is row.outcome)
    print(f"{call}: {_in_words(point.problem)}\non {printable(str(target))}")
    search = f"{plural(result.plans_tried, 'plan')} tried at {result.effort} effort"
    print(f"{search}, cut short by a budget" if result.cut_short else search)
    if isinstance(point.outcome, Interval):
        _interval(point.outcome)

    _plans(point, result, target)
    _section("Routing", _routing(point.problem))
    _section("Shares", _shares(row))
    _section("Precision", _precision(point))
    _section("Limit", [_limit(point)])
    earlier = faults.barred(result.key[0])
    rejects = [f"{reject.summary}: {reject.reason}" for reject in result.rejects]
    rejects += sorted(
        f"{x.summary}: on {x.subject}, {x.reason}"
        for plan, x in earlier.items()
        if plan not in (reject.plan for reject in result.rejects)
    )
    _section("Rejected", rejects or ["Nothing: every plan that was checked was right."])
    _section("Warnings", [*map(str, result.warnings)])
    alike = (x for x in results.values() if x.conditions == result.conditions)
    advice = advise(point, (p for x in alike for p in measured_points(x)), layer, model)
    tips = [f"[{'measured' if tip.measured else 'estimated'}] {tip.text}" for tip in advice]
    _section("Advice", tips or ["No change of shape is known to pay."])


def _in_words(p: Problem) -> str:
    if not p.experts:
        return str(p)
    sizes = f"hidden {p.k}, intermediate {p.inner}, {plural(p.n, 'token')}"
    return f"{p.inputs}, {p.router.describe('experts')}, {sizes}, {p.epilogue_in_words}"


def _interval(interval: Interval) -> None:
    if interval.first < (last := interval.timed_at):
        counts = Counts(interval.first, last)
        print(f"Tokens {counts} have these plans, and the times are those at {last}.")
    if interval.evidence:
        shown = interval.evidence
        if len(shown) > _MOST_POINTS:
            ranked = sorted(shown, key=lambda x: x.winner)
            shown = ranked[0], ranked[len(ranked) // 2], ranked[-1]
        points = ", ".join(f"{x.winner:.2f}x at {x.tokens}" for x in shown)
        if shown is not interval.evidence:
            points += f" (the least, median and most of {len(interval.evidence)} counts)"
        print(textwrap.fill(f"Over the default, under load: {points}", _WIDTH))


def _plans(point: Point, result: Result | RangeResult, target: Target) -> None:
    outcome = point.outcome
    stays = outcome.winner.plan == DEFAULT
    timings: list[tuple[str, Timing]] = [] if stays else [("winner", outcome.winner)]
    if outcome.library and outcome.library.plan != DEFAULT:
        timings.append(("best library plan", outcome.library))
    if isinstance(result, Result):
        timings += [("runner-up", timing) for timing in result.runners_up]
    wrong = isinstance(outcome, Result | Interval) and outcome.default_is_wrong
    role = "default, which is wrong" if wrong else "default"
    timings.insert(0 if stays else len(timings), (role, outcome.default))

    rows = [
        (role, x.microseconds, words)
        for (role, x), words in zip(timings, told_apart([x for _, x in timings]), strict=True)
    ]
    if peer := outcome.peer:
        untimed = f"at best, {peer.runs}; `tune --retune` times it"
        rows.append(("peer", point.untuned_us, untimed if point.is_bound else printable(peer.runs)))

    print()
    print_table(
        ("role", "plan"),
        ("role", "us", "speed-up", "plan"),
        ((role, f"{us:.2f}", f"{point.untuned_us / us:.3f}x", words) for role, us, words in rows),
    )
    if point.has_peer:
        kind = "lower bounds, " if point.is_bound else ""
        print(f"Speed-ups are {kind}over the peer, since the default is a plan of ours.")
    if stays:
        print("The default stays, since nothing beat it beyond noise.")
    if not any(timing.kernels for _, timing in timings):  # ROCm does not name them
        return
    print()
    print_table(
        ("role", "kernel"),
        ("role", "grid", "threads", "tile", "waves", "kernel"),
        (
            (role, *map(_sizes, (x.kernel.grid, x.kernel.block, x.tile)), f"{x.waves:.2f}", x.name)
            for role, timing in timings
            for x in launches(timing, point.problem, target.sm_count)
        ),
    )


def _sizes(sizes: tuple[int, ...] | None) -> str:
    return "x".join(map(str, sizes)) if sizes else "-"


def _routing(p: Problem) -> list[str]:
    if not p.experts:
        return []
    whole = p.experts * sum(x.weight_bytes for x in p.products)
    touched = p.router.touched(p.n)
    reach = f"reaches about {touched:.0f} of the {p.experts} experts"
    if p.total_experts:  # A call may reach less than one, on average.
        share = f"sends this GPU {p.experts / p.total_experts:.1%} of the pairs"
        reach = f"{share}, which reach about {touched:.1f} of its {p.experts} experts"
    return [
        f"Nearly even routing {reach}, so a call reads {p.weight_bytes / 1e6:,.1f} MB of their "
        f"{whole / 1e6:,.1f} MB. The times and the limit are for that routing."
    ]


def _shares(row: Row) -> list[str]:
    if not row.runs_in_shares:
        return []
    tokens = plural(row.problem.n, "token")
    return [f"The winner takes {tokens} in shares, and reads the weights for each."]


def _precision(point: Point) -> list[str]:
    p = point.problem
    if not p.quantization.may_round(p.dtype):
        return []
    if not rounds_x(p, point.outcome.winner.plan):
        return [f"The winner takes x as it is, in {p.dtype}."]
    depth = p.quantization.token_grid.depth
    each = f"each token and {depth} inputs" if depth else "each token"
    if p.experts:
        each += ", and the gate's output, with one for each pair and 128 outputs"
    forbid = "`quantize_inputs: false` forbids that"
    return [f"The winner rounds x to {type_in_words(p)}, with a scale for {each}. {forbid}."]


def _limit(point: Point) -> str:
    rates = point.rates
    if rates.bound == "memory":
        limit = f"{rates.ceiling_gb_per_s:.0f} GB/s"
    else:
        limit = f"{rates.ceiling_tflop_per_s:.0f} TFLOP/s"
    text = (
        f"{rates.bound.capitalize()} bounds it: at the card's measured {limit} it would take "
        f"{point.floor_us:.2f} us. The winner reaches {rates.share_of_ceiling:.0%} of that "
        f"ceiling, with {rates.tflop_per_s:.1f} TFLOP/s and {rates.gb_per_s:.0f} GB/s."
    )
    if point.floor_us < 2 * LAUNCH_US:
        text += f" A launch takes about {LAUNCH_US:.0f} us, so no plan will come near."
    return text


def _section(title: str, paragraphs: list[str]) -> None:
    if paragraphs:
        print(f"\n{title}")
    for paragraph in paragraphs:
        print(
            textwrap.fill(printable(paragraph), _WIDTH, initial_indent="  ", subsequent_indent="  ")
        )
