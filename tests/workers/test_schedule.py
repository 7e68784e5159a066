"""The scheduler's decisions, on workers that only pretend."""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from tests.standins.gpu import TARGET
from tuner.core.errors import NoGpuError, TunerError
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.tuning.job import Job
from tuner.workers.schedule import MAX_LOSSES, run_jobs
from tuner.workers.worker import Identity, WorkerLostError, release

JOBS = [Job((Problem.of(4096, n, 4096), Conditions()), str(n), Effort.QUICK) for n in (1, 900, 300)]
OTHER = replace(TARGET, device="Other")


@dataclass(eq=False)
class Worker:
    name: str
    starts: list = field(default_factory=lambda: [TARGET])  # the last repeats
    errors: dict = field(default_factory=dict)  # by job
    release: str = field(default_factory=release)
    closed: threading.Event = field(default_factory=threading.Event)

    def start(self):
        outcome = self.starts.pop(0) if len(self.starts) > 1 else self.starts[0]
        if outcome == "never":
            self.closed.wait()
            raise WorkerLostError("it was stopped")
        if isinstance(outcome, Exception):
            raise outcome
        return Identity(outcome, Path(), 90, self.release)

    def run(self, job):
        if job.label in self.errors:
            raise self.errors[job.label]

    def close(self):
        self.closed.set()


class Client:
    def __init__(self, *workers):
        self.done, self.failures, self.losses = [], {}, []
        self.unstarted = run_jobs(workers, self)
        assert all(worker.closed.is_set() for worker in workers)

    def jobs_for(self, identity):
        return JOBS

    def started(self, worker, job):
        pass

    def finished(self, worker, target, job, answer):
        self.done.append((target.device, job.label))

    def failed(self, target, job, error):
        self.failures[job.label] = str(error)

    def lost(self, worker, reason):
        self.losses.append(worker)


def test_the_longest_go_first_and_a_failure_stops_no_other():
    client = Client(Worker("a", errors={"300": TunerError("too large")}))
    assert [label for _, label in client.done] == ["900", "1"]
    assert client.failures == {"300": "too large"}


def test_each_target_gets_every_job_once():
    client = Client(Worker("a"), Worker("b", [OTHER]), Worker("c"))
    assert sorted(client.done) == sorted(
        (x.device, job.label) for x in (TARGET, OTHER) for job in JOBS
    )


def test_a_job_that_loses_every_worker_is_given_up():
    lost = {"900": WorkerLostError("gone")}
    client = Client(*(Worker(name, errors=lost) for name in "abcd"))
    assert len(client.done) == 2 and len(client.losses) == MAX_LOSSES
    assert client.failures == {"900": "3 workers were lost on it"}


def test_a_lost_workers_job_goes_to_another_and_nobody_waits_for_it():
    lost = dict.fromkeys(("1", "300", "900"), WorkerLostError("gone"))
    client = Client(Worker("a", [TARGET, "never"], lost), Worker("b"))
    assert len(client.done) == 3 and not client.failures


def test_jobs_fail_when_their_targets_last_worker_is_gone():
    client = Client(Worker("a", [TARGET, NoGpuError("no card")], {"300": WorkerLostError("gone")}))
    assert client.failures == dict.fromkeys(("1", "300"), "no worker is left for this target")


def test_workers_that_do_not_start():
    client = Client(Worker("a"), Worker("b", [NoGpuError("no card")]), Worker("c", release="0.0.1"))
    assert len(client.done) == 3 and "it runs gemm-tuner 0.0.1" in str(client.unstarted["c"])
    assert client.unstarted.keys() == {"b", "c"}
    with pytest.raises(NoGpuError):
        Client(Worker("b", [NoGpuError("no card")]))
