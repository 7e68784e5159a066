"""How we put our layout in the place of a checkpoint's, in vLLM's own parameters."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from vllm.model_executor.utils import is_weights_pre_processed, replace_parameter

from tuner.core.errors import InputError
from tuner.engines.layer import EngineLayer
from tuner.packing.packed import Packed


class Stored(NamedTuple):
    keys: dict[str, object]  # the format, as a config has it
    # The parameters for the weight, and for its scales and zero points if it has those. Ours take
    # their places. For experts, each name follows `w13_` or `w2_`.
    names: tuple[str, ...]
    read: Callable[..., Packed]  # takes those, and the one that `unused` names
    unused: tuple[str, ...] = ()
    # A parameter with a scale for each of the joined matrices. `read` takes it last, by rows.
    by_matrix: str = ""

    def packed(self, layer: Any, prefix: str = "") -> list[Any]:
        """Returns the arrays in our layout, from parameters that are in the checkpoint's."""
        given = [getattr(layer, prefix + x).data for x in (*self.names, *self.unused)]
        if self.by_matrix:
            given.append(_by_rows(layer, given[0], getattr(layer, prefix + self.by_matrix).data))
        try:
            made = self.read(*given)
        except InputError as error:
            name = getattr(layer, "layer_name", None) or getattr(layer, "prefix", "")
            raise InputError(f"gemm-tuner cannot read {name or 'a layer'}: {error}") from error
        return [made.weight, made.scales, made.zero_points][: len(self.names)]

    def mend_dummy_scales(self, layer: Any) -> None:
        """vLLM's dummy loader gives NVFP4 scales that no checkpoint has, and `pack` refuses."""
        if not self.by_matrix:
            return
        for name, parameter in layer.named_parameters(recurse=False):
            if name.endswith(self.by_matrix):
                parameter.data.fill_(1)
            elif name.endswith(self.names[1]):
                parameter.data.fill_(2**-6)

    def put(self, layer: Any, arrays: list[Any], prefix: str = "") -> None:
        """vLLM keeps each parameter's memory, so reloading in place and graphs go on working."""
        for name, array in zip(self.names, arrays, strict=True):
            replace_parameter(layer, prefix + name, array)

    def arrays(self, layer: Any, prefix: str = "") -> list[Any]:
        """Returns the weight, scales and zero points that a call takes."""
        held = [getattr(layer, prefix + x) for x in self.names]
        return held + [None] * (3 - len(held))


def _by_rows(layer: Any, weight: Any, scales: Any) -> Any:
    if weight.ndim == 2:
        return scales.repeat_interleave(torch.tensor(layer.logical_widths, device=scales.device))
    return by_rows_of_stack(weight, scales.reshape(len(weight), -1))


def by_rows_of_stack(weight: Any, scales: Any) -> Any:
    """Repeats the scale of each of an expert's matrices, such as gate and up, for its rows."""
    return scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)


class Repacking:
    """Goes before one of vLLM's methods, in place of its processing of weights and its kernel.

    vLLM calls `process_weights_after_loading` whenever it has loaded the checkpoint's tensors.
    """

    stored: Stored
    tuned: EngineLayer
    supports_pre_processed_weights = False


def take_over(layer: Any, ours: type[Repacking], stored: Stored, tuned: EngineLayer) -> None:
    """The method keeps its name and attributes, by which vLLM tells how to load weights again."""
    theirs = layer.quant_method
    bases: Any = ours, type(theirs)
    method: Any = object.__new__(_joined(bases))
    vars(method).update(vars(theirs), stored=stored, tuned=tuned)
    # This stops vLLM from handing our layout to a process that would take it for its own.
    method.supports_pre_processed_weights = False
    layer.quant_method, layer.requires_unquantized_input = method, True
    # vLLM calls this last, whenever it has loaded weights.
    layer.process_weights_after_loading = _refuse_kernel_format
    layer.register_state_dict_pre_hook(_refuse_to_save)


def _refuse_kernel_format() -> None:
    if is_weights_pre_processed():
        raise InputError(
            "gemm-tuner holds this model's weights in a layout of its own, so those just loaded "
            "are unusable; load them again in the checkpoint's format"
        )


def _refuse_to_save(*_: object) -> None:
    raise InputError(
        "gemm-tuner holds this model's weights in a layout of its own, which vLLM would take for "
        "its own if they were saved; start it without GEMM_TUNER_TABLES to save its state"
    )


@cache
def _joined(bases: tuple[type, type]) -> type:
    return type(bases[1].__name__, bases, {})


def method_of(layer: Any) -> Any:
    """compressed-tensors has one method for all linear layers, and a scheme for each format."""
    return getattr(layer, "scheme", None) or layer.quant_method


def method_name(layer: Any) -> str:
    return type(method_of(layer)).__name__
