"""Brings a checkpoint's tensors into the one layout that each format has here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tuner.core.errors import InputError
from tuner.packing import arrays, awq, compressed, fp8, gptq, int4, mxfp4, stacks
from tuner.packing.packed import Packed


class _Form(NamedTuple):
    """One set of tensors that a source may have for a layer, the weight first."""

    read: Callable[..., Packed]
    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{', '.join(self.needed[:-1])} and {self.needed[-1]}"


def _fp8(name: str) -> _Form:
    return _Form(lambda **given: fp8.pack(given["weight"], name, given[name]), ("weight", name))


_QWEIGHT = "qweight", "scales", "qzeros"
_PACK_QUANTIZED = _Form(
    compressed.pack,
    ("weight_packed", "weight_scale"),
    ("weight_shape", "weight_zero_point", "weight_g_idx", "weight_global_scale"),
)
_SOURCES = {
    "fp8": [_fp8("weight_scale_inv"), _fp8("weight_scale")],
    "compressed-tensors": [_fp8("weight_scale"), _PACK_QUANTIZED],
    "fbgemm_fp8": [_fp8("weight_scale")],
    "modelopt": [_fp8("weight_scale")],
    "awq": [_Form(awq.pack, _QWEIGHT)],
    "gptq": [_Form(gptq.pack_v1, _QWEIGHT, ("g_idx",))],
    "gptq_v2": [_Form(gptq.pack_v2, _QWEIGHT, ("g_idx",))],
    "mxfp4": [_Form(mxfp4.pack, ("blocks", "scales"))],
}
# x gets its scales as it comes, so those from a calibration are not needed.
_UNUSED = {"input_scale", "activation_scale", "input_global_scale"}


def pack(source: str, /, *, symmetric: bool = False, **tensors: Any) -> Packed:
    """One layer's tensors, by the names that its checkpoint gives them, for `Runtime.linear`.

    They may be PyTorch's, CuPy's or NumPy's, and stay on their device. The result has zero points
    if they do, unless `symmetric` says that all are 8, which is checked. Tensors with a leading
    axis of experts give a stack, for `Runtime.experts`.
    """
    if not isinstance(source, str) or source not in _SOURCES:
        raise InputError(f"pack reads {', '.join(_SOURCES)}, not {source!r}")
    if not isinstance(symmetric, bool):
        raise InputError(f"symmetric must be True or False, not {type(symmetric).__name__}")
    form = _form_of(source, {name for name, x in tensors.items() if x is not None} - _UNUSED)
    given = {x: tensors[x] for x in (*form.needed, *form.optional) if tensors.get(x) is not None}
    arrays.check_together(given, anywhere="weight_shape")
    with arrays.device_of(given[form.needed[0]]):
        is_stack = stacks.is_stack(*(given[x] for x in form.needed[:2]))
        packed = stacks.pack(form.read, given) if is_stack else form.read(**given)
        return int4.without_zero_points(packed) if symmetric else packed


def _form_of(source: str, given: set[str]) -> _Form:
    forms = [x for x in _SOURCES[source] if x.needed[0] in given] or _SOURCES[source]
    for form in forms:
        if {*form.needed} <= given <= {*form.needed, *form.optional}:
            return form
    got = ", ".join(sorted(given)) or "nothing"
    got += "; a bias goes to the call" * ("bias" in given)
    raise InputError(f"{source} takes {', or '.join(map(str, forms))}, but was given {got}")
