"""Packs one layer's AWQ tensors into a file for packed_layer.cpp. It needs no GPU.

python -m examples.pack_layer build/qkv.bin
"""

import sys
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

from tuner import pack

OUT, IN, GROUP, TOKENS = 6144, 4096, 128, 16


def as_awq(numbers):
    """Eight columns to a word, the even ones first."""
    eights = numbers.reshape(len(numbers), -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
    return (eights << 4 * np.arange(8)).sum(-1).astype(np.int32)


def main(path):
    # These stand in for a checkpoint, from which safetensors would load the same three tensors.
    rng = np.random.default_rng(0)
    numbers, zeros = rng.integers(0, 16, (IN, OUT)), rng.integers(0, 16, (IN // GROUP, OUT))
    scales = rng.uniform(0.001, 0.002, zeros.shape).astype(bfloat16)  # x's type
    packed = pack("awq", qweight=as_awq(numbers), qzeros=as_awq(zeros), scales=scales)

    # An input and its right output follow, so that the program can check itself.
    x = rng.normal(size=(TOKENS, IN)).astype(bfloat16)
    weight = (numbers - zeros.repeat(GROUP, 0)) * scales.astype(float).repeat(GROUP, 0)
    y = (x.astype(float) @ weight).astype(np.float32)
    arrays = packed.weight, packed.scales, packed.zero_points, x, y
    path.write_bytes(b"".join(array.tobytes() for array in arrays))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
