"""The benchmarks' own configs. Only their results are kept, and are rendered when wanted."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

CONFIGS, OUT = Path(__file__).with_name("configs"), Path(__file__).with_name("generated")


def table(name):
    config = CONFIGS / f"{name}.yaml"
    subprocess.run([sys.executable, "-m", "tuner", "render", config, "--out", OUT], check=True)
    return import_module(f"benchmarks.generated.{name}")
