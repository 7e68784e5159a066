"""`tuner.pack` on FP8 tensors. tests/pytorch/test_fp8.py compares it with a library."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

from tuner import InputError, pack

WEIGHT = np.random.default_rng(0).integers(-8, 9, (130, 300)).astype(float8_e4m3fn)
POWERS = 2.0 ** np.arange(-3, 3).reshape(2, 3)


@pytest.mark.parametrize("shape", [(2, 3), (2, 1, 3, 1)])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, float8_e8m0fnu])
def test_blocks_keep_the_checkpoints_layout(shape, dtype):
    packed = pack("fp8", weight=WEIGHT, weight_scale_inv=POWERS.astype(dtype).reshape(shape))
    assert (packed.quantization, packed.scales.dtype) == ("fp8_block", np.float32)
    assert packed.weight is WEIGHT and packed.scales.tolist() == POWERS.tolist()


@pytest.mark.parametrize("shape", [(130, 1), (130,), (1,), ()])
def test_a_channel_has_a_scale_of_its_own_or_the_tensors(shape):
    scales = np.arange(1, 1 + np.prod(shape), dtype=np.float16).reshape(shape)
    packed = pack(
        "modelopt", weight=np.asfortranarray(WEIGHT), weight_scale=scales, input_scale=scales
    )
    assert packed.quantization == "fp8_channel" and packed.weight.flags.c_contiguous
    assert packed.scales.tolist() == [[i % scales.size + 1] for i in range(130)]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"weight_scale": POWERS.T},
            r"must be \[130, 1\] by channel, \[2, 3\] by blocks.*is \[3, 2\]",
        ),
        (
            {"weight_scale": POWERS.astype(np.uint8)},
            "weight_scale must be one of float32.*not uint8",
        ),
        ({"bias": POWERS}, "a bias goes to the call"),
        ({"weight_scale": 0.5}, "weight_scale must be an array or a tensor, not float"),
        ({"weight_scale": POWERS * np.inf}, "weight_scale holds a NaN or an infinity"),
        ({"weight_scale": None}, "takes weight and weight_scale, but was given weight$"),
        ({"weight_zero_point": POWERS}, "was given weight, weight_scale, weight_zero_point"),
        ({"weight": WEIGHT.astype(float8_e5m2)}, "must be float8_e4m3fn .*not float8_e5m2"),
        ({"weight": WEIGHT[0]}, r"\[out, in\], not float8_e4m3fn \[300\]"),
        ({"weight": np.full((130, 300), -np.nan, float8_e4m3fn)}, "weight holds a NaN"),
    ],
)
def test_what_cannot_be_packed(changes, words):
    with pytest.raises(InputError, match=words):
        pack("compressed-tensors", **{"weight": WEIGHT, "weight_scale": POWERS} | changes)


def test_an_unknown_source():
    with pytest.raises(InputError, match=r"pack reads fp8, compressed-tensors, .*, not 'gguf'"):
        pack("gguf", weight=WEIGHT)
