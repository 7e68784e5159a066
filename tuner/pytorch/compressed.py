"""The compressed-tensors library's layers, which it widens to 16 bits at a model's first call."""

from typing import Any

import torch

HOOK = -1  # a key that none of PyTorch's own hooks has


def is_plain_product(layer: Any) -> bool:
    """Whether the library's forward, on this layer's instance, only rounds x and multiplies."""
    scheme, code = _scheme(layer), getattr(layer.forward, "__code__", None)
    return (
        type(layer) is torch.nn.Linear
        and _is_compressed(layer)
        and getattr(code, "co_name", "") == "quantized_forward"
        and scheme.weights.symmetric
        and not scheme.output_activations
    )


def was_decompressed(layer: Any) -> bool:
    return bool(_scheme(layer)) and getattr(layer, "quantization_status", "") == "decompressed"


def may_round_x(layer: Any) -> bool:
    """Only a scheme of this library can say that a checkpoint does not expect it."""
    if not (scheme := _scheme(layer)):
        return True
    inputs = scheme.input_activations
    return bool(inputs and inputs.type == "float" and inputs.num_bits == 8)


def spare(model: Any, switched: set[Any]) -> None:
    """Does now what the library's hook would, but not to the layers that were switched."""
    for owner in model.modules():
        inside = [x for x in owner.modules() if hasattr(owner, "ct_decompress_hook")]
        if not switched.isdisjoint(inside):
            vars(owner).pop("ct_decompress_hook").remove()
            for layer in inside:
                if layer not in switched:
                    decompress(layer)


def decompress(layer: Any, _arguments: object = ()) -> None:
    """Also a forward hook, for a layer that is no longer switched."""
    if _is_compressed(layer) and "_fp32_scales" not in vars(layer):
        from compressed_tensors.compressors import decompress_module

        decompress_module(layer)


def _scheme(layer: Any) -> Any:
    return getattr(layer, "quantization_scheme", None)


def _is_compressed(layer: Any) -> bool:
    return bool(_scheme(layer)) and getattr(layer, "quantization_status", "") == "compressed"
