"""Adds ModelOpt's reading of some NVFP4 matrices to their file, and a matrix that it quantised.

It runs apart, since importing ModelOpt patches transformers.
"""

import sys

import torch
from modelopt.torch.quantization.qtensor import NVFP4QTensor

cases = torch.load(sys.argv[1])
torch.manual_seed(0)
own, *scales = NVFP4QTensor.quantize(torch.randn(24, 96), 16)
names = "weight", "weight_scale", "weight_scale_2"
cases.append(dict(zip(names, (own._quantized_data, *scales), strict=True)))


def values(weight, weight_scale, weight_scale_2):
    held = NVFP4QTensor((len(weight), 2 * weight.shape[1]), torch.float32, weight)
    return held.dequantize(scale=weight_scale, double_scale=weight_scale_2, block_sizes={-1: 16})


torch.save([(x, values(**x)) for x in cases], sys.argv[1])
