"""A stack of experts is packed as each of them would be."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from tests.cpp import need_extra
from tests.packing.sources import INT4_SOURCES, random_weights, tensors_of
from tuner import InputError, pack
from tuner.packing.stacks import gate_rows_first

E = 3
draw = np.random.default_rng(0).integers


def int4(source):
    weights = random_weights(E * 16, 64, 2)
    each = [tensors_of(source, *(x[e::E] for x in weights)) for e in range(E)]
    return source, {name: np.stack([x[name] for x in each]) for name in each[0]}


def fp8(*scales):
    weight = draw(-8, 8, (E, 256, 128)).astype(float8_e4m3fn)
    return "fp8", {"weight": weight, "weight_scale": draw(1, 99, (E, *scales)).astype(bfloat16)}


def mxfp4(*row):
    blocks, scales = draw(0, 256, (E, 6, *row), "uint8"), draw(0, 255, (E, 6, 1), "uint8")
    return "mxfp4", {"blocks": blocks, "scales": scales}


CASES = *map(int4, INT4_SOURCES), fp8(2, 1), fp8(256, 1), fp8(), mxfp4(1, 16), mxfp4(16)


def as_tensor(array):
    torch = need_extra("torch")
    bits = torch.from_numpy(array.view(f"int{8 * array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def bytes_of(array):
    if array is None or isinstance(array, np.ndarray):
        return array if array is None else (array.shape, array.tobytes())
    return tuple(array.shape), array.view(need_extra("torch").uint8).numpy().tobytes()


@pytest.mark.parametrize("convert", [np.asarray, as_tensor])
@pytest.mark.parametrize(("source", "tensors"), CASES, ids=range(len(CASES)))
def test_each_expert_is_packed_as_a_layer_is(source, tensors, convert):
    whole = pack(source, **{name: convert(x) for name, x in tensors.items()})
    for expert in range(E):
        one = pack(source, **{name: x[expert] for name, x in tensors.items()})
        assert whole.quantization == one.quantization
        for name in ("weight", "scales", "zero_points"):
            stack = getattr(whole, name)
            assert bytes_of(stack if stack is None else stack[expert]) == bytes_of(vars(one)[name])


def test_fp8_is_not_copied_and_sizes_may_be_shared():
    source, tensors = fp8(2, 1)
    assert np.shares_memory(pack(source, **tensors).weight, tensors["weight"])
    source, tensors = int4("compressed-tensors")
    shared = tensors | {"weight_shape": tensors["weight_shape"][0]}
    assert (pack(source, **shared).weight == pack(source, **tensors).weight).all()


def test_errors_name_the_tensor_or_the_expert():
    source, tensors = mxfp4(1, 16)
    with pytest.raises(InputError, match=r"so scales must be \[3, ...\], not \[2, 6, 1\]"):
        pack(source, **tensors | {"scales": tensors["scales"][:2]})
    with pytest.raises(InputError, match="a stack of no experts"):
        pack(source, **{name: x[:0] for name, x in tensors.items()})
    tensors["scales"][2, 0] = 255
    with pytest.raises(InputError, match="expert 2 of 3: scales holds 255"):
        pack(source, **tensors)


@pytest.mark.parametrize("convert", [np.asarray, as_tensor])
def test_alternating_rows_are_parted(convert):
    for stack in (draw(0, 99, (E, 6)).astype(bfloat16), draw(0, 256, (E, 6, 2, 16), "uint8")):
        got = gate_rows_first(convert(stack))
        assert got.dtype == convert(stack).dtype
        assert bytes_of(got) == bytes_of(stack[:, [0, 2, 4, 1, 3, 5]])
    transposed = draw(0, 99, (E, 4, 6)).astype(bfloat16)
    got = gate_rows_first(convert(transposed).mT)
    assert bytes_of(got) == bytes_of(transposed.mT[:, [0, 2, 4, 1, 3, 5]])
    with pytest.raises(InputError, match="an even number of rows"):
        gate_rows_first(convert(np.zeros((E, 5))))
