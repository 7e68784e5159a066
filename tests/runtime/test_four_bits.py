"""What `Runtime` says of packed weights that do not fit their layer."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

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
