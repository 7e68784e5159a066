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
from tuner.kernels.linear import pipeline
from tuner.kernels.linear import rounded as rounded_linear
from tuner.kernels.linear.byte_tiles import filling
from tuner.kernels.linear.ring_shape import RingShape

EXPERTS = {"experts": 8, "top_k": 2, "hidden_size": 2048, "intermediate_size": 768, "dtype": "bf16"}


@pytest.mark.parametrize(
    "stem", ["dense_weights", "scaled_weights", "grouped_weights", "ring", "pipeline"]
)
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


@pytest.mark.parametrize("format_", ["none", "fp8_block", "int4_g128", "mxfp4", "nvfp4"])
def test_no_register_is_touched_while_a_product_uses_it(format_, tmp_path):
    code = sass.disassembled(second_product(format_), tmp_path)
    assert any("GMMA" in x for x in code) and not sass.hazards(code)


def is_overlapped(code):
    """Short of registers, ptxas would have each product wait for the one before."""
    return any("GMMA" in x and "gsb0" not in x for x in code)


@pytest.mark.parametrize("format_", ["fp8_block", "fp8_channel", "int8_channel"])
def test_the_largest_byte_tiles_fit_their_registers(format_, tmp_path):
    p, shape = read_layer(EXPERTS | {"quantization": format_}).problem(512), filling(256, 128)
    for launch in rounded.plan(request_for(p), Shapes(128, shape, shape)).launches[2:4]:
        code = sass.disassembled(launch.kernel.source, tmp_path)
        assert is_overlapped(code) and not sass.hazards(code)
        assert not [x for x in code if "STL" in x]


def test_a_pipeline_that_narrows_still_overlaps_its_products(tmp_path):
    p = read_layer(EXPERTS | {"quantization": "int4"}).problem(512)
    ring = RingShape(192, 128, 1, 128, 5, stays=1, narrowing=32)
    for launch in tiles.plan(request_for(p), Shapes(128, ring, ring)).launches[1:3]:
        code = sass.disassembled(launch.kernel.source, tmp_path)
        assert is_overlapped(code) and not sass.hazards(code)


@pytest.mark.parametrize(("width", "depth"), [(16, 256), (16, 512), (96, 128)])
def test_the_zeros_after_k_are_not_multiplied(width, depth, tmp_path):
    """The last stage has a batch or more of its own, while the one before may still be running."""
    sizes = {"hidden_size": 1600, "quantization": "mxfp4"}
    p, ring = read_layer(EXPERTS | sizes).problem(48), RingShape(192, width, 1, depth, 3, stays=1)
    source = tiles.plan(request_for(p), Shapes(width, ring, ring)).launches[1].kernel.source
    code = sass.disassembled(source, tmp_path)
    assert sum("GMMA" in x for x in code) == (depth + 1600 % depth) // 16
    assert is_overlapped(code) and not sass.hazards(code)


def test_two_blocks_of_fp8_in_flight_are_each_waited_for(tmp_path):
    keys = {"in_features": 4096, "out_features": 512, "quantization": "fp8_block"}
    p = read_layer(keys | {"dtype": "fp8_e4m3", "out_dtype": "bf16"}).problem(64)
    (launch,) = pipeline.plan(request_for(p), RingShape(64, 64, 2, 256, 4, teams=2)).launches
    code = sass.disassembled(launch.kernel.source, tmp_path)
    assert any("DEPBAR.LE gsb0, 0x1" in x for x in code) and not sass.hazards(code)


@pytest.mark.parametrize(
    "shape",
    [
        RingShape(64, 56, 2, 256, 4, teams=2),
        RingShape(128, 256, 1, 128, 4),
        filling(256, 128)._replace(stays=1),
    ],
)
def test_integer_sums_are_converted_only_after_the_last_wait(shape, tmp_path):
    keys = {"in_features": 4096, "out_features": 8192, "quantization": "int8_channel"}
    p = read_layer(keys | {"dtype": "bf16"}).problem(4 * shape.width + 512)
    _, product = rounded_linear.plan(request_for(p), shape).launches
    code = sass.disassembled(product.kernel.source, tmp_path)
    assert is_overlapped(code) and not sass.hazards(code)
    assert any("IGMMA" in x for x in code) and not any("STL" in x for x in code)


def test_a_read_above_the_last_wait_would_be_seen():
    product, read = "HGMMA.64x8x16.F32.BF16 R24, R40, gdesc[UR4], R24, gsb0", "FADD R2, R27, RZ"
    loop = ".L_x_0", product, "WARPGROUP.DEPBAR.LE gsb0, 0x1", "@P0 BRA `(.L_x_0)"
    wait = "WARPGROUP.DEPBAR.LE gsb0, 0x0"
    assert sass.hazards([*loop, read, wait, "EXIT"]) == [read]
    assert sass.hazards([*loop, wait, read, "EXIT"]) == []
