"""Runs tables inside PyTorch. Importing this defines the operator `gemm_tuner::layer`."""

from importlib import import_module
from importlib.util import find_spec

# Without PyTorch, the names that `tuner` exports from here can still be imported.
if find_spec("torch"):
    import_module("tuner.pytorch.operator")
