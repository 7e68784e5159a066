"""`tuner.pack` on 4-bit tensors. test_libraries.py compares it with those that write them."""

import tracemalloc
from importlib import import_module

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

from tests.packing.sources import INT4_SOURCES, nibbles_in, random_weights, tensors_of, words
from tuner import InputError, pack

CT = "compressed-tensors"
NIBBLES, SCALES, ZEROS = WEIGHTS = random_weights(24, 256, 2)
BLOCKS = words(NIBBLES).view(np.uint8).reshape(24, 8, 16)
EXPONENTS = np.arange(63, 255, dtype=np.uint8).reshape(24, 8)


def as_tensor(array, device):
    torch = pytest.importorskip("torch")
    if array.dtype == bfloat16:
        return torch.tensor(array.view(np.int16), device=device).view(torch.bfloat16)
    return torch.tensor(array, device=device)


def as_cupy(array):
    cupy = import_module("cupy")
    if array.dtype == bfloat16:
        return cupy.asarray(array.view(np.int16)).view(bfloat16)
    return cupy.asarray(array)


def bytes_of(array):
    if hasattr(array, "data_ptr"):
        assert array.is_contiguous()
        return array.view(import_module("torch").uint8).cpu().numpy()
    assert array.flags.c_contiguous
    return array.view(np.uint8).get() if hasattr(array, "get") else array.view(np.uint8)


@pytest.fixture(
    params=[
        pytest.param(np.asarray, id="numpy"),
        pytest.param(lambda x: as_tensor(x, "cpu"), id="torch"),
        pytest.param(lambda x: as_tensor(x, "cuda"), id="cuda", marks=pytest.mark.gpu),
        pytest.param(as_cupy, id="cupy", marks=pytest.mark.gpu),
    ]
)
def convert(request, monkeypatch):
    monkeypatch.setattr("tuner.packing.nibbles.PIECE", 2048)
    return request.param


def test_the_order_is_for_good():
    first, second = np.arange(32) % 16, np.arange(32) // 16
    blocks = words(np.stack([first, second])).view(np.uint8)
    weight = pack("mxfp4", blocks=blocks, scales=EXPONENTS[:2, :1]).weight.view("<u4")
    assert weight.tolist() == [[0x91918080, 0xB3B3A2A2, 0xD5D5C4C4, 0xF7F7E6E6], [0x11001100] * 4]


@pytest.mark.parametrize("source", INT4_SOURCES)
@pytest.mark.parametrize(
    ("out", "in_", "groups", "dtype"),
    [(24, 256, 2, bfloat16), (21, 192, 3, np.float16), (3, 96, 3, bfloat16), (40, 96, 1, bfloat16)],
)
def test_each_source_gives_our_layout_where_it_was(convert, source, out, in_, groups, dtype):
    nibbles, scales, zeros = random_weights(out, in_, groups, dtype)
    given = {name: convert(x) for name, x in tensors_of(source, nibbles, scales, zeros).items()}
    packed, like = pack(source, **given), convert(scales)
    assert (packed.quantization, packed.scales.dtype) == ("int4", like.dtype)
    for array in (packed.weight, packed.scales, packed.zero_points):
        assert type(array) is type(like) and array.device == like.device
    assert np.array_equal(nibbles_in(bytes_of(packed.weight)), nibbles)
    assert np.array_equal(bytes_of(packed.scales), scales.view(np.uint8))
    assert np.array_equal(bytes_of(packed.zero_points), zeros)


def test_mxfp4_has_the_same_order(convert):
    blocks, scales = convert(BLOCKS), convert(EXPONENTS)
    for packed in (
        pack("mxfp4", blocks=blocks[1::2], scales=scales[1::2]),
        pack(CT, weight_packed=blocks.reshape(24, -1)[1::2], weight_scale=scales[1::2]),
    ):
        assert (packed.quantization, packed.zero_points) == ("mxfp4", None)
        assert np.array_equal(nibbles_in(bytes_of(packed.weight)), NIBBLES[1::2])
        assert np.array_equal(bytes_of(packed.scales), EXPONENTS[1::2])


def test_exponents_may_have_their_own_type():
    scales = pack("mxfp4", blocks=BLOCKS, scales=EXPONENTS.view(float8_e8m0fnu)).scales
    assert scales.dtype == np.uint8 and np.array_equal(scales, EXPONENTS)


@pytest.mark.parametrize("source", INT4_SOURCES)
def test_only_the_call_drops_zero_points_and_only_those_of_8(convert, source):
    def packed(zeros, **keywords):
        given = tensors_of(source, NIBBLES, SCALES, zeros)
        return pack(source, **{name: convert(x) for name, x in given.items()}, **keywords)

    assert (packed(0 * ZEROS + 8).zero_points == 8).all()
    assert packed(0 * ZEROS + 8, symmetric=True).zero_points is None
    with pytest.raises(InputError, match="are 0 to 15; the layer needs `zero_points: true`"):
        packed(ZEROS, symmetric=True)


@pytest.mark.parametrize("source", INT4_SOURCES)
def test_little_memory_is_needed_beyond_the_result(source, monkeypatch):
    monkeypatch.setattr("tuner.packing.nibbles.PIECE", 1 << 14)
    given = tensors_of(source, *random_weights(1024, 1024, 8))
    tracemalloc.start()
    weight = pack(source, **given).weight
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * weight.nbytes


def with_weights(source, *sizes, bits=4):
    return tensors_of(source, *random_weights(*sizes), bits)


SHUFFLED = np.arange(256) % 2
AWQ, GPTQ = (tensors_of(x, *WEIGHTS) for x in ("awq", "gptq"))


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        *(
            (x, with_weights(x, 24, 256, 4, bits=8), "holds 8-bit numbers")
            for x in INT4_SOURCES[:3]
        ),
        (CT, with_weights(CT, 24, 256, 4, bits=8), "asymmetric int8 cannot be packed"),
        *((x, with_weights(x, 24, 256, 16), "a group size of 16; .*32, 64") for x in INT4_SOURCES),
        *((x, with_weights(x, 24, 320, 3), "mean a partial group") for x in INT4_SOURCES),
        *((x, with_weights(x, 24, 48, 1), "48 inputs are not a multiple") for x in INT4_SOURCES),
        ("gptq", {"qzeros": np.zeros((2, 3), np.int16)}, r"int32 .*\[2, 3\], not int16"),
        ("gptq", with_weights("gptq", 32, 256, 2) | {"qzeros": AWQ["qzeros"]}, "holds 3-bit"),
        ("gptq", {"g_idx": SHUFFLED}, "g_idx is not in order, as with activation order"),
        ("gptq", {"g_idx": SHUFFLED[:8]}, r"g_idx must be \[in\], which is \[256\]"),
        ("gptq", {"qzeros": None}, "takes qweight, scales and qzeros, but was given g_idx, q"),
        ("gptq", AWQ, r"qweight must be int32 \[in / 8, out\]"),
        ("gptq", {"symmetric": "no"}, "symmetric must be True or False"),
        (
            "gptq",
            tensors_of("gptq_v2", NIBBLES, SCALES, 0 * ZEROS + 8) | {"symmetric": True},
            "are all 9, as if gptq and gptq_v2 were mixed up",
        ),
        ("awq", {"qweight": GPTQ["qweight"]}, "have GPTQ's layout"),
        ("awq", {"qweight": words(NIBBLES), "scales": SCALES}, "have the `gemv` layout"),
        ("awq", {"qweight": np.zeros((6, 256), np.int16)}, "have the `gemv_fast` layout"),
        ("awq", {"qweight": np.zeros((16, 48), np.int32)}, "have Marlin's layout"),
        ("awq", {"qweight": AWQ["qweight"][0]}, r"must be \[in, out / 8\], not \[3\]"),
        ("awq", {"qzeros": AWQ["qzeros"][:1]}, r"qzeros must be .*\[2, 3\], not int32 \[1, 3\]"),
        ("awq", {"scales": SCALES.T.astype(np.float32)}, "not float32; cast it"),
        ("awq", {"scales": SCALES.T * -np.inf}, "scales holds a NaN or an infinity"),
        (CT, {"weight_scale": (SCALES * np.nan).astype(bfloat16)}, "weight_scale holds a NaN"),
        (CT, {"weight_scale": SCALES[:3]}, "scales by block cannot be packed"),
        (CT, {"weight_g_idx": SHUFFLED}, "activation order"),
        (CT, {"weight_shape": None}, "needs weight_shape"),
        (CT, {"weight_shape": SHUFFLED}, "weight_shape must be two integers"),
        (CT, {"weight_zero_point": ZEROS}, r"weight_zero_point must be int32 \[out / 8, groups\]"),
        (CT, {"weight_global_scale": SCALES}, "but was given weight_global_scale"),
        (CT, {"weight_packed": BLOCKS}, "MXFP4, which has no zero points"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_int4_that_cannot_be_packed(source, changes, message):
    with pytest.raises(InputError, match=message):
        pack(source, **tensors_of(source, *WEIGHTS) | changes)


@pytest.mark.parametrize(
    ("blocks", "scales", "message"),
    [
        (BLOCKS, EXPONENTS + 1, "scales holds 255, which is a NaN"),
        (BLOCKS[None], EXPONENTS, r"stack of 1 experts, so scales must be \[1, ...\]"),
        (BLOCKS[..., :8], EXPONENTS, r"blocks must be uint8 \[out, in / 32, 16\]"),
        (BLOCKS, EXPONENTS.T, r"which is \[24, 8\], not uint8 \[8, 24\]"),
        (BLOCKS, EXPONENTS.view(float8_e4m3fn), "NVFP4 needs its global scale"),
    ],
    ids=range(5),
)
def test_mxfp4_that_cannot_be_packed(blocks, scales, message):
    with pytest.raises(InputError, match=message):
        pack("mxfp4", blocks=blocks, scales=scales)


def test_tensors_must_be_together_and_have_values():
    with pytest.raises(InputError, match="qweight and scales must be arrays of one library"):
        pack("awq", **AWQ | {"scales": as_tensor(AWQ["scales"], "cpu")})
    with pytest.raises(InputError, match="qweight is on the meta device"):
        pack("awq", **{name: as_tensor(x, "meta") for name, x in AWQ.items()})
