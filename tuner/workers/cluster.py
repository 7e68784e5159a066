"""Workers on a Ray cluster: an actor for each GPU, with a `ProcessWorker` inside."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tuner.backends.interface import Backend
from tuner.core.errors import InputError, NoGpuError, TunerError
from tuner.tuning.job import Answer, Job
from tuner.workers.process import ProcessWorker
from tuner.workers.worker import Identity, Worker, WorkerLostError

# How long an actor may take to get a GPU, and to open it.
START_S = 180
# While it works, it is asked this often whether it lives, and has this long to answer.
PULSE_S = 60


@contextmanager
def cluster_workers(address: str, open_backend: Callable[[], Backend]) -> Iterator[list[Worker]]:
    """Yields a worker for each free GPU. Ray shows an actor just its own, as device 0."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs Ray; install gemm-tuner with its `ray` extra") from error
    own = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise InputError(f"--ray: cannot connect to {address}: {error}") from error
    try:
        free, total = (
            int(x.get("GPU", 0)) for x in (ray.available_resources(), ray.cluster_resources())
        )
        if not total:
            raise NoGpuError(f"the Ray cluster at {address} has no GPU")
        # With none free, one actor waits its turn.
        yield [RayWorker(ray, f"Ray worker {i}", open_backend) for i in range(max(free, 1))]
    finally:
        ray.shutdown()


class RayWorker:
    def __init__(self, ray: Any, name: str, open_backend: Callable[[], Backend]) -> None:
        self.name, self._ray, self._open_backend = name, ray, open_backend
        self._actor: Any = None
        self._lock, self._closed = threading.Lock(), False

    def start(self) -> Identity:
        with self._lock:
            if self._closed:
                raise WorkerLostError("it was stopped")
            self._kill()
            kind = self._ray.remote(num_gpus=1, num_cpus=0, max_concurrency=2)(ProcessWorker)
            self._actor = kind.remote(self.name, self._open_backend)
        identity: Identity = self._get(self._actor.start.remote(), START_S)
        return identity

    def run(self, job: Job) -> Answer:
        reference = self._actor.run.remote(job)
        while not self._is_ready(reference):
            if not self._is_ready(self._actor.is_alive.remote()):
                with self._lock:
                    self._kill()
                raise WorkerLostError(f"it gave no sign of life for {PULSE_S} s")
        answer: Answer = self._get(reference, None)
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._kill()

    def _is_ready(self, reference: Any) -> bool:
        return bool(self._ray.wait([reference], timeout=PULSE_S)[0])

    def _kill(self) -> None:
        if self._actor:
            self._ray.kill(self._actor)

    def _get(self, reference: Any, seconds: float | None) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(reference, timeout=seconds)
        except errors.GetTimeoutError:
            self.close()
            raise NoGpuError(
                f"it got no GPU from Ray, or did not open it, in {seconds} s"
            ) from None
        except errors.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), TunerError):
                raise cause from None
            lines = str(error).strip().splitlines()
            gist = next((x for x in reversed(lines) if "Error: " in x), lines[0])
            raise WorkerLostError(gist.strip()) from None
