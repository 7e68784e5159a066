"""The notes and warnings that several commands give."""

from collections.abc import Collection, Iterable
from pathlib import Path

from tuner.cli.common.console import say
from tuner.core.peers import has_peer
from tuner.core.results.faults import Faults
from tuner.core.results.result import Key
from tuner.core.target import Conditions, Target
from tuner.core.tokens import as_range
from tuner.results.target_folder import Knowledge


def say_caveats(keys: Collection[Key]) -> None:
    """Says what must be known to read these problems' times."""
    if any(has_peer(as_range(subject).problem, conditions) for subject, conditions in keys):
        say(
            "note: the default of a quantised, experts or batch-invariant layer is a plan of ours; "
            "`report` compares with cuBLAS"
        )
    say_if_overlapped(conditions for _, conditions in keys)


def say_if_overlapped(conditions: Iterable[Conditions]) -> None:
    if any(x.overlap for x in conditions):
        say("note: with `overlap`, these times hold only where the kernel before takes part")


def say_if_withdrawn(before: Knowledge, after: Knowledge) -> None:
    """Other configs of the folder may have been rendered with the same plan."""
    pinned = (
        (key[0], y.plan)
        for key, result in before.results.items()
        for x in result.outcomes
        for y in (x.winner, x.best_library)
    )
    new = Faults({*after.faults} - {*before.faults})
    if any(plan in new.barred(subject) for subject, plan in pinned):
        say("warning: a stored plan was found wrong, and is withdrawn; render every config again")


def announce(target: Target, library: Path, cublas: str | None) -> None:
    say(f"{target}, loaded from {library}")
    if not cublas and {"site-packages", "dist-packages"} & set(library.parts):
        name = target.library
        say(
            f"warning: that {name} was downloaded by pip. Results hold for its version alone, so "
            f"if your application links another, name it with --{name.lower()} ({name.upper()}= "
            "for make)"
        )
