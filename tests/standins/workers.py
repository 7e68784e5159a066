"""Stand-in GPUs for workers. As a program, it is the command line on a fleet of them:

python -m tests.standins.workers FLEET.pickle tune ...
"""

import os
import pickle
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from tuner import backends, cli
from tuner.core.errors import DeviceError, NoGpuError
from tuner.tuning import ranges, requests
from tuner.workers import cluster
from tuner.workers.worker import Identity

from .gpu import make_backend
from .library import H100, RECORDED, Library, recorded


class ThreadWorker:
    """In the test's own process, where its backend can be watched."""

    def __init__(self, name, open_backend):
        self.name, self.backend = name, open_backend()

    def start(self):
        return Identity.of(self.backend)

    def run(self, job):
        return job.run(self.backend)

    def close(self):
        pass


def fault():
    raise DeviceError("the GPU faulted: illegal address")


MISHAPS = {
    "faults": fault,
    "hangs": lambda: time.sleep(600),
    "aborts": os.abort,
    "exits": lambda: os._exit(7),
    "is killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "raises": lambda: 1 / 0,
}


@dataclass(frozen=True)
class Fleet:
    """Takes the place of `open_backend`, and travels to the workers."""

    cards: tuple = ("Stand-in GPU",)  # None for one that is broken
    library: Library = field(default_factory=Library)
    mishaps: dict = field(default_factory=dict)  # by plan; they happen as it is timed
    only_in_races: bool = False
    seconds: float = 0  # that each timing takes
    folder: Path | None = None  # gets a file for each process that takes a job, named by its id
    ray_seconds: dict = field(default_factory=dict)  # timeouts of `cluster`
    gated: bool = False  # jobs wait until the folder has a file named `go`

    def __call__(self, index, *_):
        if not self.cards[index]:
            raise NoGpuError("it has fallen off the bus")
        requests.measure_card = ranges.measure_card = lambda *_: H100
        backend = make_backend(self.library, device=self.cards[index])
        usual = backend.device.time

        def timed(recordings, lead_in):
            time.sleep(self.seconds)
            plans = {plan for x in recordings for plan, _, _ in x.launches}
            for plan in plans & self.mishaps.keys():
                if len(plans) > 1 or not self.only_in_races:
                    MISHAPS[self.mishaps[plan]]()
            return usual(recordings, lead_in)

        def begin_job():
            if self.folder and not (mark := self.folder / f"{os.getpid()}.pid").exists():
                mark.with_suffix("").write_text(str(os.getppid()))
                mark.with_suffix("").rename(mark)
            while self.gated and not (self.folder / "go").exists():
                time.sleep(0.02)
            return False

        backend.device.time, backend.device.is_shared = timed, begin_job
        return backend


def replaying(**keywords):
    """Cards on which each plan takes what it took on an H100."""
    return Fleet(library=recorded(RECORDED[0])[1], **keywords)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


if __name__ == "__main__":
    fleet = backends.open_backend = pickle.loads(Path(sys.argv.pop(1)).read_bytes())
    backends.device_count = lambda: len(fleet.cards)
    vars(cluster).update(fleet.ray_seconds)
    cli.main()
