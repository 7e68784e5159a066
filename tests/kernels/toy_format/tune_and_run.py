"""Tunes the toy format on a stand-in that runs the kernels' real source, and then calls it."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

import tuner
from tests.standins.arithmetic import TYPES, activate, wide
from tests.standins.emulator import emulated
from tests.standins.gpu import Array, make_backend
from tests.standins.library import H100, Library
from tests.standins.workers import ThreadWorker
from tuner import backends, cli
from tuner.cli.common import gpus
from tuner.tuning import requests


def microseconds(launch):
    """The small batch wins the few tokens, and the pipeline the others."""
    return {"small_batch": 3, "pipeline": 2}.get(launch.kernel.stem, 50)


backend = emulated(make_backend(Library()), Path.cwd(), microseconds=microseconds)
backends.open_backend = lambda *_: backend
gpus.ProcessWorker, requests.measure_card = ThreadWorker, lambda *_: H100
with suppress(SystemExit):
    cli.main()

table, rng = import_module("generated.model"), np.random.default_rng(0)
runtime = tuner.Runtime(table)
for name, tokens in ("few", 3), ("more", 24), ("more", 70):
    layer = table.linear_layers[name]
    numbers = rng.integers(-128, 128, (layer.out_features, layer.in_features), np.int8)
    scales = rng.choice([2.0**-8, 2.0**-9], (len(numbers), 1)).astype(np.float32)
    packed = tuner.pack("toy", weight=numbers, weight_scale=scales)
    x = rng.integers(-1, 2, (tokens, layer.in_features)).astype(TYPES["bf16"])
    bias = np.ones(len(numbers), x.dtype)
    truth = activate(layer.epilogue, numbers * wide(scales) @ wide(x).T + (name == "few")).T
    y = np.zeros(truth.shape, x.dtype)
    weight = tuner.Packed(packed.quantization, Array(packed.weight), Array(packed.scales))
    given = {"bias": Array(bias)} if name == "few" else {}
    runtime.linear(name, Array(x), weight, out=Array(y), stream=0, **given)
    np.testing.assert_allclose(wide(y), truth, rtol=2**-5, atol=2**-8)
    print(runtime.last_call().reason)
