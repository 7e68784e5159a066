"""Layers that are found by their shape and format, and bound to their weights."""

import gc

import numpy as np
import pytest

from tests.standins.arithmetic import numbers
from tests.standins.gpu import Array
from tests.standins.results import generate
from tuner import BoundLayer, InputError, NotTunedError, Packed, Runtime
from tuner.runtime.layer import layer_of

CONFIG = """
    dtype: fp16
    tokens: 2
    x-sizes: &sizes {in_features: 128, out_features: 16}
    layers:
      - {<<: *sizes, name: scaled, alpha: 2, tokens: 9}
      - {<<: *sizes, name: plain, tokens: [2, 4..7]}
      - {<<: *sizes, name: fused, epilogue: bias, residual: true}
      - {<<: *sizes, name: int4, quantization: int4}
      - {<<: *sizes, name: narrow, quantization: int4, group_size: 32, zero_points: true}
      - {<<: *sizes, name: exact, quantization: fp8_channel, quantize_inputs: false}
      - {<<: *sizes, name: rounds, quantization: fp8_channel}
      - {<<: *sizes, name: exact_block, quantization: fp8_block, quantize_inputs: false}
      - {<<: *sizes, name: rounds_bf16, quantization: fp8_block, dtype: bf16}
      - {name: moe, experts: 3, top_k: 2, hidden_size: 128, intermediate_size: 32}
"""
SIZES = {"in_features": 128, "out_features": 16}
EXPERTS = {"experts": 3, "top_k": 2, "hidden_size": 128, "intermediate_size": 32}
# The stand-in has no kernels for quantised layers.
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot run")


@pytest.fixture
def module(use_backend, write_config, tmp_path, import_file):
    use_backend().blas.library.faults["kernels"] = "does not compile"
    generate(write_config(CONFIG), tmp_path)
    return import_file(tmp_path / "model.py")


def halves(*shape):
    return Array(numbers(*shape, dtype="f2"))


def test_a_layer_is_found_by_the_keys_of_a_config(module):
    rt = Runtime(module)
    for name, keys in {
        "plain": {"dtype": np.float16},
        "scaled": {"alpha": 2},
        "fused": {"epilogue": "bias", "residual": True},
        "int4": {"quantization": "int4"},
        "narrow": {"quantization": "int4", "group_size": 32, "zero_points": True},
        "rounds": {"quantization": "fp8_channel"},
        "exact": {"quantization": "fp8_channel", "quantize_inputs": False},
        "exact_block": {"quantization": "fp8_block"},
    }.items():
        assert rt.find(**SIZES, **keys) == name
    assert rt.find(**EXPERTS) == "moe"


def test_no_fit_names_the_nearest_layer(module):
    rt, unrounded = Runtime(module), {"quantization": "fp8_block", "quantize_inputs": False}
    for keys, words in [
        (SIZES | {"out_features": 32}, r"out_features=32; .* is plain, which has .*features=16$"),
        (SIZES | {"epilogue": "bias"}, "is plain, which has epilogue=none$"),
        (SIZES | unrounded | {"dtype": "bf16"}, "rounds_bf16, which has quantize_inputs=True$"),
        (SIZES | {"quantization": "int4", "group_size": 64}, "is int4, which has group_size=128$"),
        (SIZES | {"in_features": 64}, "is plain, which has in_features=128$"),
        (EXPERTS | {"top_k": 1}, "is moe, which has top_k=2$"),
    ]:
        with pytest.raises(NotTunedError, match=words):
            rt.find(**keys)


def test_keys_that_describe_no_layer_are_refused(module):
    rt = Runtime(module)
    for keys, words in [
        ({}, "has no shape"),
        ({"in_features": 128}, "^out_features: missing"),
        (SIZES | {"quantisation": "int4"}, "^quantisation: .*did you mean `quantization`"),
        (SIZES | {"dtype": "int4"}, "^dtype: int4 is a format of weights"),
        (SIZES | {"ldx": None}, "^ldx: "),
        ({"m": 16, "n": 2, "k": 128}, "does not apply to a BLAS call"),
    ]:
        with pytest.raises(InputError, match=words):
            rt.find(**keys)


def test_token_counts_are_those_of_every_row_that_holds_here(module, use_backend):
    rt = Runtime(module)
    assert rt.token_counts("plain") == {2, 4, 5, 6, 7, 9} and rt.token_counts("fused") == {2}
    assert not Runtime(module, mode="off").token_counts("plain")
    use_backend(device="Another GPU").blas.library.faults["kernels"] = "does not compile"
    with pytest.warns(UserWarning, match="no table for"):
        assert not Runtime(module).token_counts("plain")


def test_a_bound_layer_reads_its_weights_at_each_call_and_keeps_its_runtime(module):
    x, w, bias, added, y = halves(2, 128), halves(16, 128), halves(16), halves(2, 16), halves(2, 16)
    layer = Runtime(module, mode="require").bind("fused", w, bias=bias)
    gc.collect()
    assert isinstance(layer, BoundLayer) and (layer.name, layer.token_counts) == ("fused", {2})
    for _ in range(2):
        assert layer(x, residual=added, out=y, stream=0) is y
        assert np.array_equal(y.host, x.host @ w.host.T + bias.host + added.host)
        w.host *= -1
    with pytest.raises(NotTunedError):
        layer(x[:1], residual=added[:1], out=y[:1], stream=0)


def test_weights_are_checked_as_they_are_bound(module):
    rt, w, stack = Runtime(module), halves(16, 128), halves(3, 64, 128)
    packed = Packed("int4", Array(np.zeros((16, 64), np.uint8)), halves(16, 1))
    for arguments, words in [
        (("up", w), "no layer is named 'up'"),
        (("plain", w.T), r"plain needs weight to be fp16 \(16, 128\)"),
        (("plain", halves(16, 256)[:, :128]), r"contiguous, not of strides \(256, 1\)"),
        (("plain", Array(numbers(16, 128, offset=1, dtype="f2"))), "weight is not aligned"),
        (("fused", w), "fused needs a bias"),
        (("fused", w, halves(16)), "fused cannot be bound so: too many positional"),
        (("moe", stack), "moe cannot be bound so: .*'down'"),
        (("int4", w), "must come from `tuner.pack`"),
        (("narrow", packed), "for `group_size: 32`"),
        (("moe", stack, stack), r"needs down to be contiguous fp16 \(3, 128, 32\)"),
    ]:
        with pytest.raises(InputError, match=words):
            rt.bind(*arguments)
    assert rt.bind("int4", packed).name == "int4"
    with pytest.raises(InputError, match="bias must be 16 contiguous numbers of fp16"):
        rt.bind("fused", w, bias=halves(7))
    rt.close()
    with pytest.raises(InputError, match="closed"):
        rt.bind("plain", w)


def test_bound_experts_take_their_routing_by_keyword(module):
    layer = Runtime(module).bind("moe", halves(3, 64, 128), halves(3, 128, 32))
    ids, weights = Array(np.zeros((0, 2), np.int32)), Array(np.zeros((0, 2), np.float32))
    y = halves(0, 128)
    assert layer(halves(0, 128), expert_ids=ids, expert_weights=weights, out=y, stream=0) is y
    with pytest.raises(TypeError, match="'expert_weights'"):
        layer(y, ids)


def test_a_graph_takes_the_layer_of_a_runtime_that_is_open(module):
    x, closed = halves(2, 128), Runtime(module)
    handle = closed._layers["plain"].handle
    closed.close()
    rt = Runtime(module)
    assert layer_of(handle, x).table.is_open_on(0) and rt.token_counts("plain")
