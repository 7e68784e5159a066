"""The operator that runs an experts layer's plan on tensors."""

from typing import Any

import torch

from tuner.backends.interface import Arguments
from tuner.pytorch import layers, operands, quantised
from tuner.pytorch.operators import define
from tuner.pytorch.table import by_handle


def run(x: Any, ids: Any, weights: Any, *rest: Any) -> Any:
    """The rest are each product's weight, scales and bias, and then the handle."""
    up, up_scales, up_bias, down, down_scales, down_bias, handle = rest
    layer = by_handle[handle]
    y = x.new_empty(x.shape)
    if not (tokens := x.numel() // x.shape[-1]):
        return y
    stream = torch._C._cuda_getCurrentRawStream(layer.index)
    quantised.note_capture(stream, up)
    up, up_scales, _ = operands.weights(layer, 0, up, up_scales)
    down, down_scales, _ = operands.weights(layer, 1, down, down_scales)
    inputs = map(operands.dense, (x, ids.int(), weights.float()))
    biases = (b if b is None else operands.dense(b.to(x.dtype)) for b in (up_bias, down_bias))
    arrays = [up, *inputs, down, up_scales, down_scales, *biases]  # alive until launched
    a, b, *addresses = (0 if array is None else array.data_ptr() for array in arrays)
    names = "expert_ids expert_weights down scale_a down_scales bias down_bias"
    others = dict(zip(names.split(), addresses, strict=True))
    call = Arguments(a, b, y.data_ptr(), 1.0, 0.0, 0, stream, **others)
    if not (ran := layer.launch(tokens, call)):
        layers.warn("run", f"{ran.reason}, which is slow. Tune each token count in use", False)
    return y


def _like_output(x: Any, *_: Any) -> Any:
    return x.new_empty(x.shape)


define(
    "experts(Tensor x, Tensor ids, Tensor weights, Tensor up, Tensor? up_scales, Tensor? up_bias, "
    "Tensor down, Tensor? down_scales, Tensor? down_bias, str handle) -> Tensor",
    run,
    _like_output,
)
