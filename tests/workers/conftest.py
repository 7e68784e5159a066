import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tests import cpp
from tests.standins.workers import is_alive, replaying


class Tuning:
    """`gemm-tuner tune` as a real process, with real workers on stand-in GPUs."""

    def __init__(self, folder, fleet, config, flags):
        self.folder, self.out = folder, folder / "generated"
        (folder / "fleet").write_bytes(pickle.dumps(fleet))
        (folder / "model.yaml").write_text(config)
        command = [sys.executable, "-m", "tests.standins.workers", "fleet", "tune", "model.yaml"]
        self.process = subprocess.Popen(
            [*command, *flags],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(cpp.ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def workers(self):
        return [int(path.stem) for path in self.folder.glob("*.pid")]

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def finish(self):
        self.printed, self.said = self.process.communicate(timeout=300)
        self.code = self.process.returncode
        assert "Traceback" not in self.said, self.said
        self.wait_until(lambda: not any(map(is_alive, self.workers())))
        return self

    def files(self):
        paths = (x for x in self.out.rglob("[!.]*") if x.is_file())
        return {path.relative_to(self.out): path.read_text() for path in paths}


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    def begin(fleet, config, *flags, folder=None):
        folder = folder or tmp_path_factory.mktemp("tuning")
        return Tuning(folder, replace(fleet, folder=folder), config, flags)

    return begin


@pytest.fixture(scope="session")
def config():
    return """
        workspace: 4KiB
        layers:
          - {name: up, in_features: 16, out_features: 24, tokens: [1, 2, 3, 4, 5, 6, 7, 8, 9..12]}
    """


@pytest.fixture(scope="session")
def alone(start, config):
    """What one worker makes of that config."""
    done = start(replaying(), config, "--effort", "quick").finish()
    assert done.code == 0 and len(done.files()) == 14
    return done.files()
