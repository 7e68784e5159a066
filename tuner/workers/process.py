"""A worker on this machine. It starts a child again after each crash, without the plan to blame."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Pipe
from typing import Any

from tuner.backends.interface import Backend
from tuner.core.errors import DeviceError, NoGpuError, TunerError
from tuner.core.processes import start_module
from tuner.tuning.job import Answer, Job, JobError
from tuner.workers import journal
from tuner.workers.blame import MAX_CRASHES, Blame, CrashError
from tuner.workers.worker import Identity, WorkerLostError

POLL_S, EXIT_S = 0.25, 5.0
# No plan sends these. A person does, or a system that is short of memory.
_FROM_OUTSIDE = signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP


class _Child:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        memory = os.memfd_create("journal")
        try:
            os.ftruncate(memory, journal.SIZE)
            self.journal = journal.Journal(memory)
            descriptors = theirs.fileno(), memory
            # In a session of its own it does not get Ctrl-C, which is the parent's to handle.
            self._process = start_module(
                "tuner.workers.child",
                *descriptors,
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=descriptors,
                start_new_session=True,
            )
        finally:
            theirs.close()
            os.close(memory)

    def ask(self, message: object) -> Any:
        self.journal.clear()
        try:
            self._connection.send(message)
            while not self._connection.poll(POLL_S):
                if self.journal.is_overdue():
                    raise CrashError("it hung")
            reply = self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_S)
            status = self._process.returncode or 0
            how = f"of {signal.strsignal(-status)}" if status < 0 else f"with status {status}"
            raise CrashError(f"its worker died {how}", -status in _FROM_OUTSIDE) from None
        if isinstance(reply, DeviceError):
            raise CrashError(str(reply))
        if isinstance(reply, TunerError):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_S)
        if self._process.stdin:
            self._process.stdin.close()


class ProcessWorker:
    def __init__(self, name: str, open_backend: Callable[[], Backend]) -> None:
        """`open_backend` is pickled, and called in the child."""
        self.name, self._open_backend = name, open_backend
        self._child: _Child | None = None
        self._identity: Identity | None = None
        self._lock, self._closed = threading.Lock(), False

    def start(self) -> Identity:
        try:
            self._identity = identity = self._start()
        except (CrashError, OSError) as error:
            raise NoGpuError(f"no worker could open the GPU: {error}") from None
        return identity

    def run(self, job: Job) -> Answer:
        blame = Blame({fault.plan: fault.reason for fault in job.faults if fault.crashed})
        try:
            answer = self._run(job, blame)
        except WorkerLostError:
            raise
        except TunerError as error:
            found = error.faults if isinstance(error, JobError) else ()
            raise JobError(str(error), (*found, *blame.faults(job.key[0]))) from None
        return answer._replace(faults=(*answer.faults, *blame.faults(job.key[0])))

    def _run(self, job: Job, blame: Blame) -> Answer:
        began, crashes = time.monotonic(), 0
        while crashes < MAX_CRASHES:
            child = self._child or self._restart()
            try:
                answer = child.ask((job, blame.left_out))
                if blame.accepts_a_finished_sweep():
                    return blame.recorded_in(answer)
            except CrashError as crash:
                child.kill()
                self._child = None
                blame.learn(crash, child.journal.suspects())
                last, crashes = crash, crashes + 1
            if job.budget:
                # The time that is gone counts, but the checks and a few rounds always run.
                now = time.monotonic()
                job, began = replace(job, budget=max(job.budget - (now - began), 1e-9)), now
        raise TunerError(f"it crashed {MAX_CRASHES} workers; the last time, {last}")

    def is_alive(self) -> bool:
        """To a caller on another machine, any answer at all is a sign of life."""
        return True

    def close(self) -> None:
        with self._lock:
            self._closed, child = True, self._child
        if child:
            child.kill()

    def _start(self) -> Identity:
        with self._lock:
            if self._closed:
                raise WorkerLostError("it was stopped")
            if self._child:
                self._child.kill()
            self._child = child = _Child()
        identity: Identity = child.ask((self._open_backend, journal.PATIENCE_S))
        return identity

    def _restart(self) -> _Child:
        try:
            same = self._start() == self._identity
        except (CrashError, OSError, TunerError) as error:
            raise WorkerLostError(f"it could not start again: {error}") from None
        if not (same and self._child):
            raise WorkerLostError("it came back with another card or library")
        return self._child
