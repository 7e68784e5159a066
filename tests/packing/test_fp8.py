"""`tuner.pack` on FP8 tensors. tests/pytorch/test_fp8.py compares it with a library."""

import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

from tests.cpp import need_extra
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


@pytest.mark.parametrize("spread", [0.02, 5])
@pytest.mark.parametrize("axis", [1, None])
def test_scales_that_divide_are_refused_and_their_reciprocals_are_right(spread, axis):
    real = np.random.default_rng(0).normal(0, spread, (130, 300))
    divisors = 448 / abs(real).max(axis, keepdims=True)
    weight = (real * divisors).astype(float8_e4m3fn)
    with pytest.raises(InputError, match="as GPTQModel does, give weight_scale=1 / weight_scale_"):
        pack("fp8", weight=weight, weight_scale_inv=divisors.squeeze())
    packed = pack("fp8", weight=weight, weight_scale=1 / divisors.squeeze())
    assert np.allclose(packed.weight.astype(float) * packed.scales, real, 1 / 16, spread / 1000)


@pytest.mark.parametrize("value", [-448, 1.75, 3 / 512])
def test_no_weight_may_pass_the_range_of_fp16(value):
    weight = np.full((2, 2), value, float8_e4m3fn)
    assert pack("fp8", weight=weight, weight_scale=np.array(65000 / abs(value))).weight is weight
    with pytest.raises(InputError, match=r"weights of up to 6.6e\+04"):
        pack("fp8", weight=weight, weight_scale=np.array(66000 / abs(value)))


def test_a_large_weight_is_checked_to_its_end_in_little_memory(monkeypatch):
    monkeypatch.setattr("tuner.packing.nibbles.PIECE", 1 << 16)
    weight = np.zeros((1001, 4096), float8_e4m3fn)
    weight[-1, -1] = np.nan
    tracemalloc.start()
    with pytest.raises(InputError, match="weight holds a NaN"):
        pack("fp8", weight=weight, weight_scale=np.ones(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 10


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["to_sparse", "to_sparse_csr", "nested"])
def test_a_tensor_that_is_not_dense(kind):
    torch = need_extra("torch")
    ones = torch.ones(4, 1)
    scales = torch.nested.as_nested_tensor([*ones]) if kind == "nested" else getattr(ones, kind)()
    with pytest.raises(InputError, match="weight_scale is sparse or nested"):
        pack("fp8", weight=torch.ones(4, 8).to(torch.float8_e4m3fn), weight_scale=scales)
