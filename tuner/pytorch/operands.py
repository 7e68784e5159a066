"""Brings a quantised layer's or an experts module's tensors to the form that kernels read."""

from typing import Any

import torch

from tuner.pytorch import fp8_scales
from tuner.pytorch.table import TableLayer

_ALIGNMENT = 16  # in bytes


def dense(array: Any) -> Any:
    """Returns the array itself if it is contiguous and aligned, and else a copy that is."""
    array = array.contiguous()
    return array.clone() if array.data_ptr() % _ALIGNMENT else array


def weights(layer: TableLayer, product: int, weight: Any, scales: Any, zeros: Any = None) -> Any:
    """Returns a product's weight, scales and zero points. Only changed ones have to be copied."""
    given = weight, scales, zeros
    if (count := layer.fp8_scale_counts[product]) and (
        scales.dtype is not torch.float32 or scales.numel() != count
    ):
        scales = fp8_scales.in_fp32(scales, count)
    weight = dense(weight)
    scales = scales if scales is None else dense(scales)
    zeros = zeros if zeros is None else dense(zeros)
    if layer.table.overlap and not (
        weight is given[0] and scales is given[1] and zeros is given[2]
    ):
        # Our kernel reads these while the one before it runs, so that must not be the copy.
        weight.new_ones(1, dtype=torch.int32)
    return weight, scales, zeros
