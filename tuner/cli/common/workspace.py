"""The notes about a workspace that a config does not name. One that names it has chosen."""

from collections.abc import Iterable

from tuner.cli.common.console import plural, say
from tuner.core.model import Model
from tuner.core.target import Conditions, size_in_words
from tuner.kernels.workspace import LIMIT, size_beyond_limit, size_for, tokens_at_once
from tuner.render.tables import Row


def say_workspace(model: Model) -> None:
    """Says how large it has grown, and which layers it still cannot hold."""
    size = model.conditions.workspace_bytes
    if not model.conditions.is_fitted or size <= Conditions.workspace_bytes:
        return
    calls = sorted(model.calls, key=lambda x: x.problem.n)
    cause = next(x for x in calls if size_for([x.problem]) == size)
    say(
        f"note: {model.name}: each stream has a workspace of {size_in_words(size)}, "
        f"for {cause.layer} at {plural(cause.problem.n, 'token')}"
    )
    if size < LIMIT:
        return
    rooms = ((x, tokens_at_once(x.problem, size_for([x.problem]))) for x in calls)
    beyond = {x.layer: (x.problem, room) for x, room in rooms if room < x.problem.n}
    for layer, (p, room) in beyond.items():
        advice = f"No `workspace` holds all {p.n}"
        if needed := size_beyond_limit(p):
            advice = (
                f"`workspace: {size_in_words(needed)}` holds all {p.n}, "
                "but every problem is tuned anew for a size that you name"
            )
        say(
            f"note: {model.name}: beyond {room} tokens, {layer} runs in shares, each of which "
            f"reads its weights. {advice}"
        )


def say_if_cramped(model: Model, rows: Iterable[Row]) -> None:
    """Names the layers whose lent rows run in shares for want of room that they now have."""
    layers = dict.fromkeys(
        x.layer
        for x in rows
        if x.runs_in_shares and x.workspace_bytes < model.conditions.at(x.problem).workspace_bytes
    )
    if layers:
        say(
            f"note: {model.name}: rows of {', '.join(layers)} still run in shares, as they were "
            "tuned with a smaller workspace; `gemm-tuner tune` will try more room"
        )
