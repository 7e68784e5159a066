"""What `Runtime` and the C++ context say of packed weights that do not fit their layer."""

from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests import cpp
from tests.standins.arithmetic import numbers
from tests.standins.gpu import Array, make_backend
from tests.standins.results import generate
from tuner import InputError, Packed, Runtime, backends

CONFIG = """{dtype: bf16, quantization: int4, group_size: 64, zero_points: true, tokens: 3,
  layers: [{name: layer, in_features: 128, out_features: 4}]}"""


@pytest.fixture
def module(tmp_path, import_file, monkeypatch):
    (tmp_path / "model.yaml").write_text(CONFIG)
    generate(tmp_path / "model.yaml", tmp_path)
    monkeypatch.setattr(backends, "open_backend", lambda *_: make_backend())
    return import_file(tmp_path / "model.py")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"quantization": "mxfp4"}, "has `quantization: int4`, but this weight is mxfp4"),
        ({"weight": np.zeros((4, 16), np.int32)}, r"weight to be contiguous uint8 \(4, 64\), not"),
        ({"scales": np.zeros((4, 2), np.float16)}, r"contiguous bf16 \(4, 2\), not fp16"),
        ({"scales": np.zeros((4, 1), bfloat16)}, r"for `group_size: 64`, to be contiguous bf16"),
        ({"zero_points": None}, "has `zero_points: true`, but this weight has none"),
        ({"zero_points": np.zeros((4, 2), np.int8)}, "zero points to be contiguous uint8"),
    ],
)
def test_bad_4_bit_weights_are_named(module, changes, words):
    given = {"quantization": "int4", "weight": np.zeros((4, 64), np.uint8)}
    given |= {"scales": numbers(4, 2, dtype=bfloat16), "zero_points": np.zeros((4, 2), np.uint8)}
    given = {k: Array(x) if isinstance(x, np.ndarray) else x for k, x in (given | changes).items()}
    with pytest.raises(InputError, match=words):
        Runtime(module, mode="off").linear(
            "layer", Array(numbers(3, 128, dtype=bfloat16)), Packed(**given)
        )


def test_the_output_may_not_hold_the_zero_points(module):
    y = numbers(3, 4, dtype=bfloat16)
    arrays = np.zeros((4, 64), np.uint8), numbers(4, 2, dtype=bfloat16), y[2].view(np.uint8)
    packed = Packed("int4", *(Array(x.reshape(4, -1)) for x in arrays))
    x = Array(numbers(3, 128, dtype=bfloat16))
    with pytest.raises(InputError, match="the output is also the zero points"):
        Runtime(module, mode="off").linear("layer", x, packed, out=Array(y), stream=0)


def test_cpp_names_what_is_wrong(module, tmp_path, standin_cuda):
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = "-I", tmp_path, *cuda.compile_flags
    cpp.gxx(*flags, cpp.HERE / "packed.cpp", "-o", tmp_path / "packed", *cuda.link_flags)
    wanted = [
        *("needs zero_points", "weight_scales must be", "but the layer has none"),
        *("also an input", "overlaps a scale", "overlaps the zero points"),
        *["was not given"] * 3,  # its kernels, which are all that is lacking
        "runs only as its layer",
    ]
    printed = cpp.run(tmp_path / "packed").splitlines()[-len(wanted) :]
    assert all(words in line for words, line in zip(wanted, printed, strict=True)), printed
