"""A real Ray cluster on this machine, with stand-in GPUs."""

import os
import signal
from contextlib import suppress

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tests.standins.workers import is_alive, replaying
from tuner.results.store import Store

ray = cpp.need_extra("ray")
QUICK = "--effort", "quick"
BARE = {"include_dashboard": False, "no_monitor": True, "object_store_memory": 80 << 20}


@pytest.fixture(scope="module")
def cluster():
    """Two nodes: a head with one GPU, and another with two."""
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it to the loopback address
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        patch.setenv("PYTHONPATH", str(cpp.ROOT), prepend=os.pathsep)
        # Even with no dashboard and no statistics, this server asks clouds' metadata addresses.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            for gpus in (1, 2):
                nodes.add_node(num_cpus=1, num_gpus=gpus, **BARE)
            yield nodes
        finally:
            nodes.shutdown()


def test_the_files_are_those_of_one_worker_though_an_actor_is_killed(start, config, alone, cluster):
    run = start(replaying(gated=True), config, *QUICK, "--ray", cluster.address)
    run.wait_until(lambda: len(run.workers()) == 3)
    actor = (run.folder / f"{run.workers()[0]}.pid").read_text()
    os.kill(int(actor), signal.SIGKILL)
    (run.folder / "go").touch()
    assert run.finish().code == 0 and run.files() == alone
    assert run.said.count("was lost") == 1


def test_errors_come_back_as_they_were(start, config, cluster):
    huge = "[{name: huge, m: 65536, n: 1, k: 65536}, {m: 2, n: 3, k: 4}]"
    done = start(replaying(), huge, *QUICK, "--ray", cluster.address).finish()
    assert done.code == 1 and "GiB of GPU memory" in done.said and "was lost" not in done.said
    assert len(Store(done.out).load(TARGET)) == 1
    done = start(replaying(cards=(None,)), config, "--ray", cluster.address).finish()
    assert done.code == 3 and "fallen off the bus" in done.said


def test_ctrl_c_leaves_no_worker_on_the_cluster(start, config, cluster):
    run = start(replaying(seconds=3600), config, "--ray", cluster.address)
    run.wait_until(run.workers)
    run.process.send_signal(signal.SIGINT)
    assert run.finish().code == 130


def test_a_frozen_actor_is_replaced(start, config, alone, cluster):
    fleet = replaying(gated=True, ray_seconds={"PULSE_S": 2})
    run = start(fleet, config, *QUICK, "--ray", cluster.address)
    run.wait_until(lambda: len(run.workers()) == 3)
    actor = int((run.folder / f"{run.workers()[0]}.pid").read_text())
    os.kill(actor, signal.SIGSTOP)
    (run.folder / "go").touch()
    run.process.wait(120)
    with suppress(ProcessLookupError):
        os.kill(actor, signal.SIGKILL)
    assert run.finish().code == 0 and run.files() == alone and "no sign of life" in run.said


def test_an_actor_that_never_starts_is_given_up(start, config, cluster):
    done = start(
        replaying(ray_seconds={"START_S": 0.01}), config, "--ray", cluster.address
    ).finish()
    assert done.code == 3 and "got no GPU from Ray" in done.said


def test_a_node_is_lost(start, config, alone, cluster):
    run = start(replaying(gated=True), config, *QUICK, "--ray", cluster.address)
    run.wait_until(lambda: len(run.workers()) == 3)
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    # Its workers outlive it for a moment, in which they could finish every problem.
    run.wait_until(lambda: not all(map(is_alive, run.workers())))
    (run.folder / "go").touch()
    assert run.finish().code == 0 and run.files() == alone and "was lost" in run.said
