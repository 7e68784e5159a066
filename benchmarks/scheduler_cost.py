"""Times the scheduler, the workers and the saving of results, with no GPU. From the top folder:

    .venv/bin/python -m benchmarks.scheduler_cost

Each sweep is a sleep about as long as a quick one on an H100, so all that is left over is overhead.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tuner import backends, cli
from tuner.backends.interface import Backend
from tuner.core.results.result import Result
from tuner.core.target import Target
from tuner.results.store import Store
from tuner.tuning import job

WORKERS, SECONDS = 4, 0.7


def open_sleeper(usual, *_):
    def sweep(problem, *_, **__):
        time.sleep(SECONDS)
        return replace(usual, problem=problem)

    job.sweep = sweep
    return Backend(
        target=Target(
            device="Sleeper", architecture="none", sm_count=1, library="none", version="0"
        ),
        device=SimpleNamespace(is_shared=lambda: False),
        probes=None,
        blas=SimpleNamespace(path=Path("nowhere")),
        compiler=SimpleNamespace(architecture=0, look_ahead=lambda _: None),
    )


if __name__ == "__main__":
    from benchmarks.scheduler_cost import open_sleeper  # under a name that a worker can import

    parser = argparse.ArgumentParser()
    parser.add_argument("--problems", type=int, default=340)
    problems = parser.parse_args().problems
    stored = next(iter(Store(Path("generated")).load_all().values())).values()
    usual = next(x for x in stored if isinstance(x, Result) and len(x.runners_up) == 3)
    backends.open_backend, backends.device_count = partial(open_sleeper, usual), lambda: WORKERS
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "model.yaml")
        config.write_text(f"- {{name: a, m: 4096, n: {[*range(1, problems + 1)]}, k: 4096}}")
        start = time.monotonic()
        cli.app(["tune", str(config), "--out", folder, "--device", "all"], standalone_mode=False)
        took, ideal = time.monotonic() - start, problems * SECONDS / WORKERS
    print(f"{took:.1f} s for {ideal:.1f} s of sweeps on each worker: {took / ideal - 1:.1%} more")
