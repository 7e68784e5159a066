"""Finds the fastest verified way to run each GEMM of a model.

The names listed here are the whole public interface. Every module below is internal, but
`import tuner.pytorch` defines the operator that a saved model calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tuner.core.errors import InputError, NoGpuError, NotTunedError, TunerError

if TYPE_CHECKING:
    from tuner.formats.checkpoints import pack
    from tuner.packing.packed import Packed
    from tuner.packing.stacks import gate_rows_first
    from tuner.pytorch.intercept import use_tables
    from tuner.pytorch.switch import restore_linears, switch_linears
    from tuner.runtime import Runtime
    from tuner.runtime.layer import BoundLayer
    from tuner.tuning.classic import GemmTest, StridedGemmTest
else:
    # They are imported on first use, so that the command line starts quickly.
    _HOMES = {
        "BoundLayer": "runtime.layer",
        "GemmTest": "tuning.classic",
        "StridedGemmTest": "tuning.classic",
        "Packed": "packing.packed",
        "Runtime": "runtime",
        "gate_rows_first": "packing.stacks",
        "pack": "formats.checkpoints",
        "restore_linears": "pytorch.switch",
        "switch_linears": "pytorch.switch",
        "use_tables": "pytorch.intercept",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tuner' has no attribute {name!r}")
        return getattr(import_module(f"tuner.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BoundLayer",
    "GemmTest",
    "InputError",
    "NoGpuError",
    "NotTunedError",
    "Packed",
    "Runtime",
    "StridedGemmTest",
    "TunerError",
    "gate_rows_first",
    "pack",
    "restore_linears",
    "switch_linears",
    "use_tables",
]
