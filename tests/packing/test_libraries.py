"""Each format, packed by us, has the values that a library which writes or reads it gives."""

import os

import pytest

from tests.cpp import ROOT, need_extra, run_module
from tests.packing.sources import values_of
from tuner import pack
from tuner.formats.fp8 import FP8_BLOCK
from tuner.formats.nvfp4 import NVFP4
from tuner.packing import compressed

torch = need_extra("torch")
need_extra("transformers")
need_extra("compressed_tensors")
checkpoints = need_extra("benchmarks.checkpoints")

# The package cannot be imported beside a recent transformers, but this module needs only PyTorch.
AUTOAWQ = ROOT / "build/autoawq/awq/utils/packing_utils.py"


@pytest.fixture(scope="module")
def autoawq(import_file):
    if not AUTOAWQ.exists() and not os.environ.get("CI"):
        pytest.skip("needs AutoAWQ in build/, as .ci/run installs it")
    return import_file(AUTOAWQ)


@pytest.fixture(params=[32, 64, 128, 256])
def awq(request, autoawq):
    """Any bits are a checkpoint. With its weights as the library reads them."""
    torch.manual_seed(0)
    groups = 256 // request.param
    qweight, qzeros = (torch.randint(-(2**31), 2**31, (n, 8)).int() for n in (256, groups))
    tensors = {"qweight": qweight, "qzeros": qzeros, "scales": torch.rand(groups, 64).half()}
    return tensors, autoawq.dequantize_gemm(**tensors, bits=4, group_size=request.param).T


def is_equal(packed, right):
    return torch.equal(torch.from_numpy(values_of(packed)).to(right.dtype), right)


def test_awq(awq):
    tensors, right = awq
    assert is_equal(pack("awq", **tensors), right)


def test_gptq_as_autoawq_writes_it_for_exllamas_kernels(awq, autoawq):
    tensors, right = awq
    stored, scales = (tensors["qweight"], tensors["qzeros"]), tensors["scales"]
    qweight, qzeros = autoawq.unpack_reorder_pack(*stored, 4)
    packed = pack("gptq", qweight=qweight, qzeros=qzeros, scales=scales)
    assert is_equal(packed, right) and packed.zero_points.min() == 0

    numbers = autoawq.reverse_awq_order(*autoawq.unpack_awq(*stored, 4), 4)
    qweight, qzeros = autoawq.pack_exllama(*(x & 15 for x in numbers), 4)
    assert is_equal(pack("gptq_v2", qweight=qweight, qzeros=qzeros, scales=scales), right)


def int4(group_size, symmetric):
    strategy = "group" if group_size else "channel"
    weights = {"num_bits": 4, "symmetric": symmetric, "strategy": strategy}
    return {"targets": ["Linear"], "weights": weights | {"group_size": group_size}}


@pytest.mark.parametrize(
    "scheme",
    ["MXFP4A16", *(int4(x, y) for x in (32, 64, 128, None) for y in (True, False))],
    ids=range(9),
)
def test_compressed_tensors(scheme):
    torch.manual_seed(0)
    model = torch.nn.Sequential(layer := torch.nn.Linear(256, 21, bias=False).bfloat16())
    compressor = checkpoints.quantise(model, scheme)
    state, dtype = layer.state_dict(), layer.weight_packed.dtype
    packed = pack("compressed-tensors", **state)
    compressor.decompress_model(model)
    assert is_equal(packed, layer.weight) and layer.weight.unique().numel() > 8

    assert torch.equal(compressed.stored_weight(packed.weight, dtype), state["weight_packed"])
    if "weight_zero_point" in state:
        back = compressed.stored_zero_points(packed.zero_points)
        assert torch.equal(back, state["weight_zero_point"])
    else:
        assert packed.zero_points is None


def test_mxfp4_as_transformers_reads_gpt_oss():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    blocks, scales = torch.randint(256, (2, 21, 3, 16)), torch.randint(100, 150, (2, 21, 3))
    blocks, scales = blocks.byte(), scales.byte()
    for expert, right in enumerate(convert_moe_packed_tensors(blocks, scales)):
        assert is_equal(pack("mxfp4", blocks=blocks[expert], scales=scales[expert]), right.T)


def every_nvfp4_code():
    """Each row has every nibble under one scale, and each scale from 0 to 448 has a row."""
    codes = torch.stack([torch.randperm(16) for _ in range(2 * 127)]).reshape(127, 32).byte()
    scales = torch.stack([torch.arange(127), torch.arange(127).flip(0)], 1).byte()
    return codes[:, ::2] | codes[:, 1::2] << 4, scales.view(torch.float8_e4m3fn)


def is_within_fp32(packed, right):
    """The libraries round the product of the two scales, which we never form."""
    return torch.allclose(torch.from_numpy(values_of(packed)), right.double(), 2**-22, 0)


def test_nvfp4_as_modelopt_reads_and_writes_it(tmp_path):
    need_extra("modelopt")
    weight, scales = every_nvfp4_code()
    tensors = {"weight": weight, "weight_scale": scales}
    cases = [tensors | {"weight_scale_2": torch.tensor(x)} for x in (1e-30, 3.1e-5, 1.0, 24.3)]
    torch.save(cases, path := tmp_path / "cases.pt")
    run_module("tests.packing.modelopt_values", path)
    read = torch.load(path)
    assert len(read) == 5
    for tensors, right in read:
        assert is_within_fp32(packed := pack("modelopt", **tensors), right)
        assert is_within_fp32(packed, NVFP4.dequantise(packed.weight, packed.scales))
        tensors["weight"] = tensors["weight"].view(torch.float4_e2m1fn_x2)
        assert torch.equal(pack("modelopt", **tensors).weight, packed.weight)


def decompressed(layout, scheme, tensors):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationScheme, preset_name_to_scheme

    if isinstance(scheme, str):
        scheme = preset_name_to_scheme(scheme, ["Linear"])
    else:
        scheme = QuantizationScheme(targets=["Linear"], weights=scheme)
    return BaseCompressor.get_value_from_registry(layout).decompress(tensors, scheme)["weight"]


@pytest.mark.parametrize("overall", [2.0**-4, 1.0, 2688 / 0.37, 2.0**100])
def test_nvfp4_as_compressed_tensors_reads_it(overall):
    """It rounds the scales' quotient to bf16, and then the weight."""
    weight, scales = every_nvfp4_code()
    tensors = {"weight_packed": weight, "weight_scale": scales}
    tensors["weight_global_scale"] = torch.tensor([overall])
    packed = pack("compressed-tensors", **tensors, input_global_scale=torch.ones(1))
    right = decompressed("nvfp4-pack-quantized", "NVFP4A16", tensors)
    assert torch.allclose(torch.from_numpy(values_of(packed)), right.double(), 2**-7, 0)
    assert is_equal(packed, right) or overall == 2688 / 0.37


@pytest.mark.parametrize("layout", ["int-quantized", "pack-quantized"])
@pytest.mark.parametrize("in_", [256, 259])
def test_int8_as_compressed_tensors_reads_it(layout, in_):
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

    weight = (torch.arange(5 * in_) % 256 - 128).reshape(5, in_).to(torch.int8)
    tensors = {"weight_scale": torch.tensor([[1e-35], [-0.013], [0], [1], [500.0]])}
    if layout == "int-quantized":
        tensors["weight"] = weight
    else:
        tensors |= {
            "weight_packed": pack_to_int32(weight, 8),
            "weight_shape": torch.tensor([5, in_]),
        }
    packed = pack("compressed-tensors", **tensors)
    right = decompressed(layout, {"num_bits": 8, "strategy": "channel"}, tensors)
    assert is_equal(packed, right) and torch.equal(packed.weight, weight)


def test_mxfp4_as_transformers_reads_deepseek_v4():
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    torch.manual_seed(0)
    pairs = torch.randint(-128, 128, (21, 48), dtype=torch.int8)
    scales = torch.randint(100, 150, (21, 3)).byte().view(torch.float8_e8m0fnu)
    right = Fp8Dequantize(None)._dequantize_one(pairs, scales)
    assert is_equal(pack("mxfp4", weight=pairs, scale=scales), right)
    weight, scales = torch.randn(128, 256).to(torch.float8_e4m3fn), scales[:1, :2].clone()
    scales.view(torch.uint8).clamp_(max=130)
    right = Fp8Dequantize(None)._dequantize_one(weight, scales)
    packed = pack("fp8", weight=weight, scale=scales)
    assert torch.equal(FP8_BLOCK.dequantise(packed.weight, packed.scales), right.float())
