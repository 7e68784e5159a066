"""Finds the fastest verified way to run each GEMM of a model.

The names listed here are the whole public interface. Every module below is internal.
"""

from tuner.classic import GemmTest, StridedGemmTest
from tuner.errors import InputError, NoGpuError, NotTunedError, TunerError
from tuner.pytorch import restore_linears, switch_linears
from tuner.runtime import Runtime

__all__ = [
    "GemmTest",
    "InputError",
    "NoGpuError",
    "NotTunedError",
    "Runtime",
    "StridedGemmTest",
    "TunerError",
    "restore_linears",
    "switch_linears",
]
