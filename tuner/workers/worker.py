"""What the scheduler knows of a worker."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Protocol

from tuner.backends.interface import Backend
from tuner.core.errors import TunerError
from tuner.core.files import digest, template_path
from tuner.core.target import Target
from tuner.tuning.job import Answer, Job


@dataclass(frozen=True)
class Identity:
    """What a worker tunes, and with what."""

    target: Target
    library: Path
    architecture: int  # for which its kernels are compiled
    release: str

    @classmethod
    def of(cls, backend: Backend) -> "Identity":
        return cls(backend.target, backend.blas.path, backend.compiler.architecture, release())


def release() -> str:
    try:
        number = version("gemm-tuner")
    except PackageNotFoundError:
        number = "not installed"
    headers = sorted(template_path("kernels").rglob("*.cuh"))
    return f"{number} with templates {digest(str([x.read_bytes() for x in headers]))}"


class WorkerLostError(TunerError):
    """The worker is gone, through no known fault of its job."""


class Worker(Protocol):
    name: str

    def start(self) -> Identity:
        """Starts the worker, or replaces one that was lost."""

    def run(self, job: Job) -> Answer:
        """Raises `WorkerLostError`, or another `TunerError` if the job cannot be done."""

    def close(self) -> None:
        """Ends the call that is under way. Any thread may call this."""
