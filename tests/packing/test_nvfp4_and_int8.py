"""What `pack` keeps of NVFP4 and int8, and what it refuses."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from tests.packing.sources import words
from tuner import InputError, pack

RNG = np.random.default_rng(0)
NVFP4 = {
    "weight": RNG.integers(0, 256, (6, 32), np.uint8),
    "weight_scale": RNG.integers(0, 127, (6, 4), np.uint8).view(float8_e4m3fn),
    "weight_scale_2": np.float32(0.01),
}
INT8 = {"weight": RNG.integers(-128, 128, (6, 32), np.int8), "weight_scale": np.ones((6, 1))}


def row_scales(packed):
    return packed.scales[..., -4:].copy().view("<f4")[..., 0]


def test_each_expert_and_each_joined_matrix_keeps_its_own_scale():
    stacks = {name: np.stack([x] * 3) for name, x in NVFP4.items()}
    each = np.float32([0.3, 1e-9, 7])
    packed, one = pack("modelopt", **stacks | {"weight_scale_2": each}), pack("modelopt", **NVFP4)
    assert np.array_equal(row_scales(packed), each[:, None].repeat(6, 1))
    assert (packed.weight == one.weight).all()
    assert (packed.scales[..., :-4] == NVFP4["weight_scale"].view(np.uint8)).all()
    by_rows = each[:2].repeat(3)
    assert np.array_equal(
        row_scales(pack("modelopt", **NVFP4 | {"weight_scale_2": by_rows})), by_rows
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight_scale_2": np.float32(2688)}, "compressed-tensors divides by its"),
        ({"weight_scale_2": np.float32("nan")}, "weight_scale_2 holds a NaN"),
        ({"weight_scale_2": np.ones(2)}, "one for each of 6 rows, not .2.; pack joined"),
        ({"weight_scale_2": None}, "weight must be float8_e4m3fn .* NVFP4 needs its global scale"),
        ({"weight_scale": np.full((6, 4), 127, np.uint8)}, "holds a NaN or a negative"),
        ({"weight_scale": -np.ones((6, 4), float8_e4m3fn)}, "holds a NaN or a negative"),
        ({"weight_scale": np.ones((6, 2), float8_e4m3fn)}, r"which is \[6, 4\], not"),
        ({"weight": NVFP4["weight"][:, :24]}, "48 inputs are not a multiple of 32"),
        ({"weight": NVFP4["weight"].view(np.int32)}, "weight must be uint8"),
        ({"pre_quant_scale": np.ones(64)}, "but was given pre_quant_scale"),
    ],
    ids=range(10),
)
def test_nvfp4_that_cannot_be_packed(changes, message):
    with pytest.raises(InputError, match=message):
        pack("modelopt", **NVFP4 | changes)


def test_int8_is_not_copied_and_a_lone_scale_is_repeated():
    unused = {"input_scale": np.ones(1), "input_zero_point": np.ones(1, np.int8)}
    packed = pack("compressed-tensors", **INT8 | {"weight_scale": np.float16(0.5)}, **unused)
    assert packed.weight is INT8["weight"] and packed.scales.tolist() == [[0.5]] * 6


def test_a_stack_of_int8_in_words():
    tensors = {"weight_packed": words(INT8["weight"].astype(int) + 128, bits=8)}
    tensors |= {"weight_scale": INT8["weight_scale"], "weight_shape": np.array([6, 32])}
    packed = pack("compressed-tensors", **{name: np.stack([x] * 2) for name, x in tensors.items()})
    assert np.array_equal(packed.weight, [INT8["weight"]] * 2) and packed.scales.shape == (2, 6, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight_zero_point": np.ones((6, 1), np.int8)}, "asymmetric int8 cannot be packed"),
        ({"weight_scale": np.ones((6, 2))}, "int8 in groups cannot be packed"),
        ({"weight_scale": np.full((6, 1), np.inf)}, "holds a NaN or an infinity"),
    ],
)
def test_int8_that_cannot_be_packed(changes, message):
    with pytest.raises(InputError, match=message):
        pack("compressed-tensors", **INT8 | changes)
