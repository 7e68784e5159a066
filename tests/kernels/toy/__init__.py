"""Adds a family to a copy of the package as docs/development.md says to."""

import shutil
from pathlib import Path

from tests import cpp

CONFIG = """
    workspace: 64KiB
    layers:
      - {name: few, in_features: 24, out_features: 40, tokens: 3, alpha: 2, ldy: 48}
      - {name: many, in_features: 24, out_features: 40, tokens: 80}
"""


def package_with_toy(folder):
    here, skip = Path(__file__).parent, shutil.ignore_patterns("*.pyc")
    for name in ("tuner", "templates"):
        shutil.copytree(cpp.ROOT / name, folder / name, ignore=skip)
    shutil.copy(here / "toy.py", folder / "tuner/kernels")
    shutil.copy(here / "toy.cuh", folder / "templates/kernels/gemm")
    registry = folder / "tuner/kernels/__init__.py"
    registry.write_text(registry.read_text().replace('pieces",\n', 'pieces",\n    "toy",\n'))
    return folder
