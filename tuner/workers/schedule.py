"""Shares each target's jobs among the workers that have that target.

Workers block in threads of their own. Every decision is made here, on the caller's thread.
"""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, Protocol

from tuner.core.errors import InputError, TunerError
from tuner.core.target import Target
from tuner.tuning.job import Answer, Job
from tuner.workers.worker import Identity, Worker, WorkerLostError, release

# A worker that is lost so often in a row is given up, and so is a job that loses so many.
MAX_LOSSES = 3


class Client(Protocol):
    def jobs_for(self, identity: Identity) -> list[Job]:
        """The scheduler asks once for each target."""

    def started(self, worker: str, job: Job) -> None: ...

    def finished(self, worker: str, target: Target, job: Job, answer: Answer) -> None: ...

    def failed(self, target: Target, job: Job, error: TunerError) -> None: ...

    def lost(self, worker: str, reason: str) -> None: ...


def run_jobs(workers: Sequence[Worker], client: Client) -> dict[str, TunerError]:
    """Closes the workers, however it ends. Returns those that never started, if any other did."""
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            return _Schedule(threads, client).run(workers)
        finally:
            for worker in workers:
                worker.close()


class _Schedule:
    def __init__(self, threads: ThreadPoolExecutor, client: Client) -> None:
        self._threads, self._client = threads, client
        self._calls: dict[Future[Any], tuple[Worker, Job | None]] = {}  # None while it starts
        self._targets: dict[Worker, Target] = {}
        self._waiting: dict[Target, list[Job]] = {}  # the next is last
        self._idle: list[Worker] = []
        self._losses: Counter[object] = Counter()
        self._unstarted: dict[str, TunerError] = {}

    def run(self, workers: Sequence[Worker]) -> dict[str, TunerError]:
        for worker in workers:
            self._start(worker)
        while self._has_work():
            for call in wait(self._calls, return_when=FIRST_COMPLETED).done:
                worker, job = self._calls.pop(call)
                if job:
                    self._on_answer(worker, job, call)
                else:
                    self._on_start(worker, call)
            self._hand_out()

        if not self._waiting:
            raise next(iter(self._unstarted.values()))
        for target, jobs in self._waiting.items():
            for job in jobs:
                self._client.failed(target, job, TunerError("no worker is left for this target"))
        return self._unstarted

    def _has_work(self) -> bool:
        """A new worker may bring a new target. One that replaces another is not waited for."""
        awaited = (job or worker not in self._targets for worker, job in self._calls.values())
        return bool(self._calls) and (any(awaited) or any(self._waiting.values()))

    def _start(self, worker: Worker) -> None:
        self._calls[self._threads.submit(worker.start)] = worker, None

    def _on_start(self, worker: Worker, call: Future[Identity]) -> None:
        try:
            identity = call.result()
            if identity.release != release():
                raise InputError(f"it runs gemm-tuner {identity.release}, not {release()}")
        except TunerError as error:
            if isinstance(error, WorkerLostError) and self._may_retry(worker):
                self._start(worker)
            elif worker in self._targets:
                self._client.lost(worker.name, str(error))
            else:
                self._unstarted[worker.name] = error
            return
        self._targets[worker] = identity.target
        if identity.target not in self._waiting:
            # The longest go first, so that no worker is left with one at the end.
            jobs = sorted(self._client.jobs_for(identity), key=lambda job: -job.weight)
            self._waiting[identity.target] = jobs[::-1]
        self._idle.append(worker)

    def _on_answer(self, worker: Worker, job: Job, call: Future[Answer]) -> None:
        target = self._targets[worker]
        try:
            answer = call.result()
        except WorkerLostError as error:
            self._client.lost(worker.name, str(error))
            if self._may_retry((target, job.key)):
                self._waiting[target].append(job)
            else:
                self._client.failed(
                    target, job, TunerError(f"{MAX_LOSSES} workers were lost on it")
                )
            if self._may_retry(worker):
                self._start(worker)
            return
        except TunerError as error:
            self._client.failed(target, job, error)
        else:
            self._client.finished(worker.name, target, job, answer)
        self._losses[worker] = 0
        self._idle.append(worker)

    def _may_retry(self, what: object) -> bool:
        self._losses[what] += 1
        return self._losses[what] < MAX_LOSSES

    def _hand_out(self) -> None:
        for worker in [*self._idle]:
            if jobs := self._waiting[self._targets[worker]]:
                job = jobs.pop()
                self._idle.remove(worker)
                # Among several workers, there is no telling who gets which.
                alone = [*self._targets.values()].count(self._targets[worker]) == 1
                told = replace(job, then=jobs[-1] if jobs and alone else None)
                self._calls[self._threads.submit(worker.run, told)] = worker, job
                self._client.started(worker.name, job)
