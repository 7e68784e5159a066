"""`use_tables`, which reaches the products of any PyTorch program."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from tuner.core.errors import InputError
from tuner.pytorch.usage import Ledger, Usage
from tuner.runtime.tables import Tables, load_once

_REPLACED = "no call was seen: PyTorch's own product has been replaced, as batch-invariant modes do"
_IDLE = "no tuned plan ran inside `use_tables`; it must surround the capture of CUDA graphs"
_have_run: set[Tables] = set()


@contextmanager
def use_tables(*modules: ModuleType) -> Iterator[Usage]:
    """Has each product of a tuned shape run its plan, if a CUDA graph captures it meanwhile.

    The graphs stay valid afterwards. With no modules, it only notes the shapes.
    """
    tables = load_once(*modules)
    if tables.conditions.batch_invariant:
        raise InputError(
            "`use_tables` leaves some calls to PyTorch, and so cannot keep `batch_invariant`; "
            "use `switch_linears` or `Runtime`"
        )
    from tuner.pytorch import launch
    from tuner.pytorch.intercept import override, products

    ledger = Ledger(tables.conditions_of_misses)
    if launch.is_replaced():
        warnings.warn(_REPLACED, stacklevel=3)
        yield Usage(ledger, [_REPLACED])
        return
    seen, usage = products.Products(tables, ledger), Usage(ledger)
    for index in launch.gpus_in_use():
        if launch.is_capturing(index):  # cuBLAS cannot start there
            raise InputError("`use_tables` goes around a capture, and not inside it")
        seen.open(index)
    with override.overriding(seen.run):
        yield usage
    if usage.ran:
        _have_run.add(tables)
    # With no capture, the graphs of an earlier `with` may have been replayed.
    elif modules and (seen.saw_a_capture or tables not in _have_run):
        warnings.warn(f"{_IDLE}\n{usage}", stacklevel=3)
