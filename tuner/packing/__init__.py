"""Brings a checkpoint's tensors into the one layout that each format has here."""

from collections.abc import Callable
from typing import Any

from tuner.core.errors import InputError
from tuner.packing import fp8
from tuner.packing.packed import Packed

# What reads each kind of checkpoint, and the names that it may have for a weight's scales.
_SOURCES: dict[str, tuple[Callable[[Any, str, Any], Packed], tuple[str, ...]]] = {
    "fp8": (fp8.pack, ("weight_scale_inv", "weight_scale")),
    "compressed-tensors": (fp8.pack, ("weight_scale",)),
    "fbgemm_fp8": (fp8.pack, ("weight_scale",)),
    "modelopt": (fp8.pack, ("weight_scale",)),
}
# x gets its scales as it comes, so those from a calibration are not needed.
_UNUSED = {"input_scale", "activation_scale"}


def pack(source: str, /, **tensors: Any) -> Packed:
    """One layer's tensors, by the names that its checkpoint gives them, for `Runtime.linear`.

    They may be PyTorch's, CuPy's or NumPy's, and stay on their device.
    """
    if not isinstance(source, str) or source not in _SOURCES:
        raise InputError(f"pack reads {', '.join(_SOURCES)}, not {source!r}")
    read, names = _SOURCES[source]
    given = {name for name, x in tensors.items() if x is not None} - _UNUSED
    for name in names:
        if given == {"weight", name}:
            return read(tensors["weight"], name, tensors[name])
    got = ", ".join(sorted(given)) or "nothing"
    got += "; a bias goes to the call" * ("bias" in given)
    raise InputError(f"{source} takes weight and {' or '.join(names)}, but was given {got}")
