"""Adds a format of weights to a copy of the package as docs/development.md says to."""

import shutil
from pathlib import Path

from tests.kernels.toy import copy_package, extend

CONFIG = """
    dtype: bf16
    quantization: toy8
    workspace: 1MiB
    layers:
      - {name: few, in_features: 144, out_features: 40, tokens: 3, epilogue: bias}
      - {name: more, in_features: 144, out_features: 48, tokens: 24, epilogue: swiglu}
"""


def package_with_toy(folder):
    here = Path(__file__).parent
    copy_package(folder)
    shutil.copy(here / "toy8.py", folder / "tuner/formats")
    shutil.copy(here / "toy8.cuh", folder / "templates/kernels/formats")
    extend(folder / "tuner/formats/__init__.py", '"mxfp4"', ', "toy8"')
    extend(folder / "tuner/backends/reference.py", '"mxfp4": (0, 5),', ' "toy8": (0, 31),')
    return folder
