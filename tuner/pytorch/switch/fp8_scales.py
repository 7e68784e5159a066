"""While an FP8 module is switched, its parameters of scales are the very memory that kernels read.

That is fp32, with a number for each channel or block. A copy would miss writes through `.data`, and
any change before a graph's replay. Scales that are later given in the checkpoint's own form are
converted at each call, and whatever leaves the module has that form.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tuner.core.errors import InputError
from tuner.packing.arrays import copied

_FORMS = "_fp8_scale_forms"  # in a module's dictionary, by each parameter's name


class _Form(NamedTuple):
    dtype: Any  # the checkpoint's
    shape: tuple[int, ...]  # the checkpoint's
    grid: tuple[int, ...]  # ours

    @property
    def held_shape(self) -> tuple[int, ...]:
        return self.shape if math.prod(self.shape) == math.prod(self.grid) else self.grid


def hold(module: Any, name: str, grid: tuple[int, ...], converts: bool = True) -> None:
    scales = module._parameters[name]
    form = _Form(scales.dtype, tuple(scales.shape), tuple(grid))
    vars(module).setdefault(_FORMS, {})[name] = form
    if converts:
        _replace_data(scales, _ours(scales.detach(), form))


def are_held(module: Any) -> bool:
    return _FORMS in vars(module)


def current(module: Any, name: str) -> Any:
    """Returns the scales that the module has now, which may since have been parametrised."""
    scales, form = module._parameters.get(name), module._fp8_scale_forms[name]
    scales = getattr(module, name) if scales is None else scales
    if scales is None or scales.shape not in (form.shape, form.grid):
        raise InputError(f"{name} has lost the shape that it was switched with; switch it again")
    return scales


def in_fp32(scales: Any, count: int) -> Any:
    """Returns `count` scales. One that stands for several channels is repeated."""
    if scales.numel() != count:
        scales = scales.float().flatten().repeat_interleave(count // scales.numel())
    return scales.float()


def restore(module: Any) -> None:
    """Gives the checkpoint's scales back, in the same parameter objects, as a cast would."""
    for name, theirs in _theirs(vars(module)).items():
        _replace_data(module._parameters[name], theirs.detach())
    vars(module).pop(_FORMS, None)


def plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """Returns a module's dictionary with the checkpoint's scales. The one given stays as it is."""
    plain = {key: x for key, x in state.items() if key != _FORMS}
    return plain | {"_parameters": state["_parameters"] | _theirs(state)}


@contextmanager
def loading(module: Any) -> Iterator[None]:
    """Shows the checkpoint's form to `load_state_dict`, and then takes the scales in place."""
    theirs, parameters = _theirs(vars(module)), module._parameters
    held = {name: parameters[name] for name in theirs}
    parameters.update(theirs)
    try:
        yield
    finally:
        for name, ours in held.items():
            if (loaded := parameters[name].detach()).device == ours.device:
                with torch.inference_mode():
                    ours.detach().copy_(in_fp32(loaded, ours.numel()).reshape(ours.shape))
                parameters[name] = ours


def _ours(scales: Any, form: _Form) -> Any:
    scales = in_fp32(scales, math.prod(form.grid)).reshape(form.held_shape).contiguous()
    return copied(scales) if scales.data_ptr() % 16 else scales


def _theirs(state: dict[str, Any]) -> dict[str, Any]:
    """Returns new parameters for those that are not in the checkpoint's form."""
    found, parameters = {}, state["_parameters"]
    for name, form in state.get(_FORMS, {}).items():
        if (ours := parameters.get(name)) is None or ours.shape != form.held_shape:
            continue
        # A cast of the model has chosen the scales' type too.
        weight = parameters.get(name.partition("_scale")[0])
        is_cast = weight is not None and weight.dtype is not torch.float8_e4m3fn
        dtype = form.dtype if ours.dtype is torch.float32 and not is_cast else ours.dtype
        with torch.inference_mode(False):  # or they could never be loaded into
            scales = ours.detach()
            if ours.shape != form.shape:
                repeats = scales.reshape(math.prod(form.shape), -1)
                if torch.equal(repeats, repeats[:, :1].expand_as(repeats)):
                    scales = repeats[:, 0].reshape(form.shape)
            if (dtype, scales.shape) != (ours.dtype, ours.shape):
                found[name] = torch.nn.Parameter(copied(scales).to(dtype), ours.requires_grad)
    return found


def _replace_data(parameter: Any, data: Any) -> None:
    if data.data_ptr() != parameter.data_ptr():
        with torch.inference_mode(parameter.is_inference()):
            parameter.data = data.clone()
