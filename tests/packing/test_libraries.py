"""Each 4-bit format, packed by us, has the values that a library which writes or reads it gives."""

import os

import pytest

from tests.cpp import ROOT, need_extra
from tests.packing.sources import values_of
from tuner import pack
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
