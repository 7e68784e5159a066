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


def copy_package(folder):
    for name in ("tuner", "templates"):
        shutil.copytree(cpp.ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))


def extend(path, after, addition):
    text = path.read_text()
    assert text.count(after) == 1
    path.write_text(text.replace(after, after + addition))


def package_with_toy(folder):
    here = Path(__file__).parent
    copy_package(folder)
    shutil.copy(here / "toy.py", folder / "tuner/kernels")
    shutil.copy(here / "toy.cuh", folder / "templates/kernels/gemm")
    extend(folder / "tuner/kernels/__init__.py", '"linear.pieces",', ' "toy",')
    return folder
