"""Only the multiplier issues wgmma, and its compiled code waits before it reads the sums."""

import pytest

from tests.kernels import sass
from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Problem
from tuner.formats import format_named
from tuner.kernels.experts import rounded, tiles
from tuner.kernels.experts.products import Shapes
from tuner.kernels.headers import included
from tuner.kernels.linear.pipeline import RingShape


@pytest.mark.parametrize("stem", ["dense_weights", "scaled_weights", "grouped_weights", "pipeline"])
def test_decoders_and_the_pipeline_do_not_know_wgmma(stem):
    assert "wgmma" not in {x.stem for x in included(f"gemm/{stem}.cuh")}


def second_product(format_):
    """Nothing stands between its sums and their rounding: it has no alpha, bias or gate."""
    p = Problem.of(
        *(1536, 256, 2048, "T"),
        dtype=DType.BF16,
        quantization=format_named(format_),
        epilogue=Epilogue.SWIGLU,
        experts=128,
        top_k=8,
    )
    ring = RingShape(192, 32, 1, 64 if format_ == "none" else 256, 3)
    return tiles.plan(request_for(p), Shapes(32, ring, ring)).launches[2].kernel.source


@pytest.mark.parametrize("format_", ["none", "fp8_block", "int4_g128", "mxfp4"])
def test_no_register_is_touched_while_a_product_uses_it(format_, tmp_path):
    code = sass.disassembled(second_product(format_), tmp_path)
    assert any("GMMA" in x for x in code) and not sass.hazards(code)


@pytest.mark.parametrize("format_", ["fp8_block", "fp8_channel"])
def test_two_slabs_fit_their_registers(format_, tmp_path):
    keys = {"experts": 8, "top_k": 2, "hidden_size": 2048, "intermediate_size": 768}
    p = read_layer(keys | {"dtype": "bf16", "quantization": format_}).problem(512)
    shapes = Shapes(128, RingShape(256, 128, 1, 128, 4, 2), RingShape(128, 128, 1, 128, 3, 2))
    for launch in rounded.plan(request_for(p), shapes).launches[2:4]:
        code = sass.disassembled(launch.kernel.source, tmp_path)
        assert not sass.hazards(code) and not [x for x in code if "STL" in x]


def test_a_read_above_the_last_wait_would_be_seen():
    product, read = "HGMMA.64x8x16.F32.BF16 R24, R40, gdesc[UR4], R24, gsb0", "FADD R2, R27, RZ"
    loop = ".L_x_0", product, "WARPGROUP.DEPBAR.LE gsb0, 0x1", "@P0 BRA `(.L_x_0)"
    wait = "WARPGROUP.DEPBAR.LE gsb0, 0x0"
    assert sass.hazards([*loop, read, wait, "EXIT"]) == [read]
    assert sass.hazards([*loop, wait, read, "EXIT"]) == []
