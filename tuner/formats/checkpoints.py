"""Brings a checkpoint's tensors into the one layout that each format has here."""

from typing import Any

from tuner.core.errors import InputError
from tuner.formats import FORMS
from tuner.packing import arrays, int4, stacks
from tuner.packing.packed import CheckpointForm, Packed

_SOURCES = tuple(dict.fromkeys(x.source for x in FORMS))
# x gets its scales as it comes, so those from a calibration are not needed.
UNUSED = {"input_scale", "input_zero_point", "activation_scale", "input_global_scale"}
UNUSED |= {"input_scale_ub"}


def pack(source: str, /, *, symmetric: bool = False, **tensors: Any) -> Packed:
    """Packs one layer's tensors, given by their names in its checkpoint, for `Runtime.linear`.

    They may be PyTorch's, CuPy's or NumPy's, and stay on their device. The result has zero points
    if they do, unless `symmetric` says that all are 8, which is checked. Tensors with a leading
    axis of experts give a stack, for `Runtime.experts`.
    """
    if not isinstance(source, str) or source not in _SOURCES:
        raise InputError(f"pack reads {', '.join(_SOURCES)}, not {source!r}")
    if not isinstance(symmetric, bool):
        raise InputError(f"symmetric must be True or False, not {type(symmetric).__name__}")
    tensors = {name: x for name, x in tensors.items() if x is not None and name not in UNUSED}
    named = _forms_with_names(source, tensors)
    given = {x: tensors[x] for x in (*named[0].needed, *named[0].optional) if x in tensors}
    arrays.check_together(given, anywhere="weight_shape")
    # A form that tests the tensors goes before one for any, which says what is wrong with them.
    tested = (x for x in named if x.fits and x.fits(**given))
    if not (form := next(tested, None) or next((x for x in named if not x.fits), None)):
        raise _misnamed(source, tensors)
    with arrays.device_of(given[form.needed[0]]):
        is_stack = stacks.is_stack(*(given[x] for x in form.needed[:2]))
        packed = stacks.pack(form.read, given) if is_stack else form.read(**given)
        return int4.without_zero_points(packed) if symmetric else packed


def _forms_with_names(source: str, tensors: dict[str, Any]) -> list[CheckpointForm]:
    forms = (x for x in FORMS if x.source == source)
    if named := [x for x in forms if {*x.needed} <= tensors.keys() <= {*x.needed, *x.optional}]:
        return named
    raise _misnamed(source, tensors)


def _misnamed(source: str, tensors: dict[str, Any]) -> InputError:
    forms = [x for x in FORMS if x.source == source]
    forms = [x for x in forms if x.needed[0] in tensors] or forms
    got = ", ".join(sorted(tensors)) or "nothing"
    if "bias" in tensors:
        got += "; a bias goes to the call"
    wanted = ", or ".join(dict.fromkeys(map(str, forms)))
    return InputError(f"{source} takes {wanted}, but was given {got}")
