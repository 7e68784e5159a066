"""The exact probe sees a slip in NVFP4, int8, a gate's limit or a squared ReLU."""

from dataclasses import replace

import pytest

from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.core.target import Conditions
from tuner.kernels.experts import pairs
from tuner.kernels.linear import rounded, small_batch
from tuner.tuning.measure.bench import open_bench

SMALL = Conditions(workspace_bytes=1 << 20, cache="warm")
LINEAR = {"in_features": 256, "out_features": 48, "dtype": "bf16"}
EXPERTS = {"experts": 4, "top_k": 2, "hidden_size": 128, "intermediate_size": 64, "dtype": "fp16"}
LIMITED = {"epilogue": "swiglu", "gate_limit": 10}


@pytest.mark.parametrize(
    ("family", "keys", "right", "wrong"),
    [
        (small_batch, LINEAR | {"quantization": "nvfp4"}, "exists * source_of(own)", "0"),
        (small_batch, LINEAR | {"quantization": "nvfp4"}, "(factors, i / 2)", "(factors, 0)"),
        (rounded, LINEAR | {"quantization": "int8_channel"}, "most = 127", "most = 126"),
        (small_batch, LINEAR | LIMITED, "gate > limit ? limit : gate", "gate"),
        (small_batch, LINEAR | LIMITED, "up < -limit ? -limit : up", "up"),
        (pairs, EXPERTS | LIMITED, "LimitedSwiglu<10, 1>", "LimitedSwiglu<11, 1>"),
        (pairs, EXPERTS | {"epilogue": "relu2"}, "0 : x * x", "0 : x"),
    ],
    ids=range(7),
)
def test_the_exact_probe_finds_it(tmp_path, family, keys, right, wrong):
    p = read_layer(keys).problem(2 if family is pairs else 12)
    request = replace(request_for(p), conditions=SMALL)
    plan = family.plan(request, family.variants(request)[0])
    faulty = replace(plan, steps=(mutated(plan.steps[0], right, wrong), *plan.steps[1:]))
    with open_bench(emulated(make_backend(), tmp_path), p, SMALL) as bench:
        assert bench.check.exact(plan) is None
        assert "wrong on the exact probe" in bench.check.exact(faulty)
