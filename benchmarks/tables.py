"""The benchmarks' own configs. Only their results are kept, and are rendered when wanted."""

import subprocess
import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

CONFIGS, OUT = Path(__file__).with_name("configs"), Path(__file__).with_name("generated")


def config_of(name):
    return CONFIGS / f"{name}.yaml"


@cache
def table(name, out=OUT, allow_untuned=False):
    """Renders a config from the results in a folder, and imports its table from there."""
    command = [sys.executable, "-m", "tuner", "render", config_of(name), "--out", out]
    subprocess.run([*command, "--allow-untuned"] if allow_untuned else command, check=True)
    return imported(name, out)


def imported(name, out):
    spec = spec_from_file_location(f"benchmarks.generated.{name}", Path(out, f"{name}.py"))
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
