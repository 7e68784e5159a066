"""Stands in for PyTorch's GPU kernels of matrix products, for a while.

Every way to multiply ends in one of these operators: `F.linear` and `matmul` in eager code, and the
`extern_kernels` of Inductor's. They lie beneath autograd, autocast and tensor subclasses, and
compiled code has no guard on them, so nothing compiles again.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from tuner.core.errors import InputError
from tuner.pytorch import launch
from tuner.pytorch.intercept.products import AtenCall

Run = Callable[[AtenCall], Any]  # gives the output, or None to leave the call to PyTorch


def _product(run: Run, a: Any, b: Any, *, out: Any = None) -> Any:
    return run(AtenCall(out, a, b)) if a.ndim == b.ndim == 2 else None


def _batch(run: Run, a: Any, b: Any, *, out: Any = None) -> Any:
    return run(AtenCall(out, a, b)) if a.ndim == b.ndim == 3 else None


def _sum(
    run: Run, addend: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1, out: Any = None
) -> Any:
    is_real = not isinstance(alpha + beta, complex)
    return (
        run(AtenCall(out, a, b, addend, alpha, beta)) if a.ndim == b.ndim == 2 and is_real else None
    )


def _sum_in_place(run: Run, addend: Any, a: Any, b: Any, **scalars: Any) -> Any:
    return _sum(run, addend, a, b, out=addend, **scalars)


def _vector(run: Run, matrix: Any, vector: Any) -> Any:
    """Runs a product by a vector as a linear layer at one token."""
    if (matrix.ndim, vector.ndim) != (2, 1):
        return None
    y = run(AtenCall(None, vector.unsqueeze(0), matrix.t()))
    return y if y is None else y.squeeze_(0)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "mm": _product,
    "mm.out": _product,
    "bmm": _batch,
    "bmm.out": _batch,
    "addmm": _sum,
    "addmm.out": _sum,
    "addmm_": _sum_in_place,
    "mv": _vector,
}


_running: list[Run] = []  # one at most
# Another thread may still be inside a kernel when its registration ends, which would free it.
_retired: list[Any] = []


@contextmanager
def overriding(run: Run) -> Iterator[None]:
    """Sends the products of every thread to `run`."""
    if _running:
        raise InputError("`use_tables` is already in force; give all the modules to one `with`")
    library, taken = torch.library.Library("aten", "IMPL"), {*torch.library._impls}
    keys = {f"aten/{name}/{launch.DISPATCH_KEY}" for name in _OPERATORS}
    launch.overridden.update(keys - taken)
    _running.append(run)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, read in _OPERATORS.items():
                _register(library, name, read)
        yield
    finally:
        library._destroy()
        torch.library._impls.update(keys & taken)  # their kernels are back, but not its record
        launch.overridden.clear()
        _running.clear()


def _register(library: Any, name: str, read: Callable[..., Any]) -> None:
    operator, key = f"aten::{name}", launch.DISPATCH_KEY
    before = torch.library.get_kernel(operator, key)

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        for run in _running[:]:
            if (y := read(run, *arguments, **keywords)) is not None:
                return y
        return before.call_boxed(keys, *arguments, **keywords)

    # Where Dynamo gives up on a frame it compiles those that the frame calls, and so would this.
    # Later releases of PyTorch have a `bmm` of their own in Python, which is overridden in turn.
    library.impl(name, torch.compiler.disable(kernel), key, with_keyset=True, allow_override=True)
    _retired.append(torch.library.get_kernel(operator, key))
