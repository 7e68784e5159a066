"""What can go wrong in a ring and still give the right output, or none at all."""

import ctypes
import mmap
from contextlib import closing
from dataclasses import replace

import pytest

from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tuner.backends.interface import Arguments
from tuner.backends.runner import Kernels, Runner
from tuner.config import read_layer
from tuner.core.target import Conditions
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.ring_shape import RingShape
from tuner.tuning.measure.bench import open_bench

LINEAR = {"dtype": "bf16", "in_features": 256, "out_features": 112}
EXPERTS = {"dtype": "bf16", "experts": 3, "top_k": 2, "hidden_size": 128, "intermediate_size": 128}
SMALL = Conditions(workspace_bytes=256 << 10, cache="warm")


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


def test_no_row_after_the_last_is_read(backend):
    """At this depth the copiers take 32 rows at once. The page after W would fault."""
    p = read_layer(LINEAR | {"quantization": "int4"}).problem(16)
    size = 4 * mmap.PAGESIZE
    pages = mmap.mmap(-1, 2 * size)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + size
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), size, 0) == 0
    others = {x: backend.device.allocate(size).address for x in ("b", "c", "scale_a", "workspace")}
    call = Arguments(alpha=1, beta=0, stream=0, a=end - p.m * p.k // 2, **others)
    plan = pipeline.plan(request_for(p), RingShape(112, 16, 1, 64, 3))
    with closing(Runner(backend, p, size, Kernels(backend))) as runner:
        runner.launch(plan, call)
    assert backend.blas.launched[-1][0] == plan.launches[0].kernel


@pytest.mark.parametrize("format_", ["int4", "mxfp4"])
def test_blocks_that_stay_have_stages_for_the_next_job(format_):
    sizes = {"experts": 256, "top_k": 8, "hidden_size": 2048, "intermediate_size": 512}
    p = read_layer(EXPERTS | sizes | {"quantization": format_}).problem(2048)
    request = replace(request_for(p), conditions=Conditions(workspace_bytes=1 << 30))
    staying = [s for x in tiles.variants(request) for s in (x.up, x.down) if s.stays]
    assert staying and min(s.stages for s in staying) >= 3


@pytest.mark.parametrize("keys", [LINEAR, EXPERTS | {"epilogue": "bias_swiglu"}])
@pytest.mark.parametrize("format_", ["int4", "mxfp4"])
def test_an_exact_probe_reaches_each_decoder(backend, keys, format_):
    p = read_layer(keys | {"quantization": format_}).problem(16)
    request, ring = replace(request_for(p), conditions=SMALL), RingShape(64, 16, 1, 128, 2)
    plan = (
        tiles.plan(request, Shapes(16, ring, ring)) if p.experts else pipeline.plan(request, ring)
    )
    last = 2 if p.experts else 0

    def spoilt(right):
        """Two of a word's four pairs change places."""
        wrong = right.replace("i % 8 / 2", "i % 8 / 2 ^ i % 8 / 4")
        steps = (mutated(x, right, wrong) if i == last else x for i, x in enumerate(plan.steps))
        return replace(plan, steps=tuple(steps))

    plans = [plan, spoilt("pair(word, i % 8 / 2, row)"), spoilt("pair(word, i % 8 / 2)")]
    backend.compiler.start(x.kernel for each in plans for x in each.launches)
    with open_bench(backend, p, SMALL) as bench:
        right, *faults = map(bench.check.full, plans)
    assert right is None and all("wrong on the exact probe" in x for x in faults)
