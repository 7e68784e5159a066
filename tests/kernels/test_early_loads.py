"""Under `overlap`, compiled kernels fetch weights before they wait for the previous kernel."""

import pytest

from tests.kernels import sass
from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.kernels.linear import small_batch


@pytest.mark.parametrize("quantization", ["none", "fp8_block", "int4"])
def test_a_small_batch_loads_before_its_wait(quantization, tmp_path):
    keys = {"in_features": 4096, "out_features": 4096, "dtype": "bf16"}
    request = request_for(
        read_layer(keys | {"quantization": quantization}).problem(1), overlap=True
    )
    (launch,) = small_batch.plan(request, small_batch.variants(request)[0]).launches
    code = sass.disassembled(launch.kernel.source, tmp_path)
    wait = next(i for i, x in enumerate(code) if "ACQBULK" in x)
    assert any("LDG" in x and ".128" in x for x in code[:wait])
