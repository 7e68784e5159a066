"""Times what a worker process adds to tuning, on a GPU. From the top folder:

    .venv/bin/python -m benchmarks.worker_cost configs/engine.yaml

Each problem is swept in a worker and in this process, in turns, so that the host's drift favours
neither. Each side starts with an empty kernel cache.
"""

import gc
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tuner.backends import open_backend
from tuner.cli.common.configs import load_models, select
from tuner.core.results.result import Effort
from tuner.tuning.job import Job
from tuner.workers.process import ProcessWorker


def compare(keys, caches):
    seconds = Counter()

    @contextmanager
    def timed(side):
        os.environ["XDG_CACHE_HOME"] = os.environ["CUPY_CACHE_DIR"] = f"{caches}/{side}"
        start = time.monotonic()
        yield
        seconds[side] += time.monotonic() - start

    gc.set_threshold(100_000)  # as in a worker
    with closing(ProcessWorker("device 0", open_backend)) as worker:
        with timed("worker"):
            worker.start()
        with timed("here"):
            backend = open_backend()
        sides = [("worker", worker.run), ("here", lambda job: job.run(backend))]
        for key in keys:
            sides.reverse()
            for side, run in sides:
                with timed(side):
                    run(Job(key, "", Effort.NORMAL))
            print(f"{seconds['worker']:.1f} s in the worker, {seconds['here']:.1f} s here")
    print(f"the worker adds {seconds['worker'] / seconds['here'] - 1:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(select(load_models([Path(sys.argv[1])]), only=()), folder)
