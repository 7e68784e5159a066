"""The whole command, on several worker processes."""

import os
import signal

import pytest

from tests.standins.gpu import TARGET
from tests.standins.library import FAST, Library
from tests.standins.workers import Fleet, replaying
from tuner.results.store import Store

QUICK = "--effort", "quick"
CARD = TARGET.device


def test_four_workers_give_the_files_of_one(start, config, alone):
    run = start(replaying(cards=(CARD,) * 4, gated=True), config, *QUICK, "--device", "all")
    run.wait_until(lambda: len(run.workers()) == 4)
    (run.folder / "go").touch()
    assert run.finish().code == 0 and run.files() == alone
    assert "measured 9 problems" in run.said


def test_each_kind_of_card_is_tuned_in_full_and_a_broken_one_is_named(start, config):
    done = start(
        replaying(cards=(CARD, "Other", None, CARD)), config, *QUICK, "--device", "all"
    ).finish()
    assert [len(x) for x in Store(done.out).load_all().values()] == [9, 9]
    assert done.code == 1 and "device 2 did not start: it has fallen off the bus" in done.said
    assert '"Other"' in (done.out / "model.hpp").read_text()


def test_a_worker_that_is_killed_costs_nothing(start, config, alone):
    run = start(replaying(seconds=0.002), config, *QUICK)
    run.wait_until(lambda: Store(run.out).load(TARGET))
    os.kill(run.workers()[0], signal.SIGKILL)
    assert run.finish().code == 0 and run.files() == alone and len(run.workers()) == 2


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_leaves_no_process_and_resumes(start, config, alone, sent, code):
    run = start(replaying(cards=(CARD,) * 2, seconds=0.01), config, *QUICK, "--device", "0, 1")
    run.wait_until(lambda: Store(run.out).load(TARGET))
    run.process.send_signal(sent)
    assert run.finish().code == code and 0 < (saved := len(Store(run.out).load(TARGET))) < 9
    again = start(replaying(), config, *QUICK, folder=run.folder).finish()
    assert f"; {saved} already had results" in again.said
    # The saved results shorten the other searches, so those record other plans tried.
    rendered = [path for path in alone if path.parts[0] != "results"]
    assert rendered and [*map(again.files().get, rendered)] == [*map(alone.get, rendered)]


ONE = "{workspace: 4KiB, layers: [{m: 24, n: 5, k: 16}]}"


def test_a_crash_is_remembered_until_a_retuning(start):
    def winner(fleet, *flags):
        done = start(fleet, ONE, *flags, folder=first.folder).finish()
        return next(iter(Store(done.out).load(TARGET).values())).winner.plan

    first = start(Fleet(mishaps={FAST: "faults"}), ONE, *QUICK).finish()
    assert winner(Fleet(), "--effort", "normal") != FAST
    assert winner(Fleet(), "--retune") == FAST


def test_a_stored_winner_that_crashes_is_dropped_even_if_nothing_replaces_it(start):
    first = start(Fleet(), ONE).finish()
    broken = Fleet(
        library=Library(
            faults=dict.fromkeys(Library().times, "skips the last row") | {FAST: "crashes"}
        )
    )
    done = start(
        broken, ONE, "--retune", "--prune", "--device", "0,0", folder=first.folder
    ).finish()
    assert done.code == 1 and "is withdrawn" in done.said
    assert "nothing was pruned" in done.said and not Store(done.out).load_all()


def test_ctrl_c_does_not_wait_for_a_plan(start, config):
    run = start(replaying(seconds=3600), config)
    run.wait_until(run.workers)
    run.process.send_signal(signal.SIGINT)
    assert run.finish().code == 130 and "stopped" in run.said


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("--device first", "is not an index"), ("--device 0 --ray auto", "leave out --device")],
)
def test_bad_options(command, write_config, config, flags, reason):
    done = command("tune", write_config(config), *flags.split())
    assert done.code == 2 and reason in done.err
