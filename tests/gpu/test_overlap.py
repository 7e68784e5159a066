"""Under `overlap`, all but the weights keep stream order, behind a producer that is very slow."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests import cpp
from tests.standins.emulator import mutated
from tests.standins.library import request_for
from tests.standins.results import beaten, generate
from tuner import Runtime
from tuner.core.target import Conditions
from tuner.kernels.linear import pipeline, small_batch
from tuner.kernels.linear.ring_shape import RingShape

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent
TOKENS, WIDTH, REPLAYS, STEPS = 16, 512, 2000, 4
SHAPES = {
    "small": (small_batch, small_batch.Shape(1, 1, 1, 4, 1, 2)),
    "small_cluster": (small_batch, small_batch.Shape(2, 2, 2, 2, 2, 1)),
    "pipe": (pipeline, RingShape(24, 16, 1, 64, 3)),
    "pipe_cluster": (pipeline, RingShape(64, 8, 4, 64, 2)),
}
WAIT = "griddepcontrol.wait; "


@pytest.fixture(params=SHAPES)
def folder_for(request, backend, tmp_path):
    """Returns a function that renders the layer, with its kernel's wait or without."""
    if backend.compiler.architecture != 90:
        pytest.skip("needs sm_90")
    layer = {"name": "layer", "in_features": WIDTH, "out_features": WIDTH, "tokens": TOKENS}
    layer |= {"dtype": "bf16", "epilogue": "bias", "residual": True, "alpha": 0.125}
    family, shape = SHAPES[request.param]

    def render(waits):
        def result_of(call):
            plan = family.plan(request_for(call.problem, overlap=True), shape)
            if not waits:
                plan = replace(plan, steps=(mutated(*plan.launches, WAIT, ""),))
            return replace(beaten(call.problem, plan), conditions=Conditions(overlap=True))

        (folder := tmp_path / ("patient" if waits else "hasty")).mkdir()
        (folder / "model.yaml").write_text(json.dumps({"overlap": True, "layers": [layer]}))
        generate(folder / "model.yaml", folder, result_of, [backend.target])
        return folder

    return render


def is_exact(module, replays):
    import cupy
    import torch

    produce = cupy.RawKernel((HERE / "producer.cu").read_text(), "produce")
    weight = torch.randn(WIDTH, WIDTH, dtype=torch.bfloat16, device="cuda")
    x, residual, bias, y, z = state = weight.new_zeros(5, TOKENS, WIDTH)
    seen = torch.zeros(TOKENS * WIDTH, dtype=torch.int32, device="cuda")
    addresses = *(each.data_ptr() for each in (*state, seen)), np.int32(WIDTH)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()

    def step(wait):
        produce((TOKENS * WIDTH // 256,), (256,), addresses)
        for source, out in ((x, y), (y, z)):
            if wait:
                stream.synchronize()
            rt.linear("layer", source, weight, out=out, bias=bias[0], residual=residual)

    with (
        Runtime(module, mode="insist") as rt,
        torch.cuda.stream(stream),
        cupy.cuda.Stream.from_external(stream),
    ):
        for _ in range(STEPS * replays):
            step(wait=True)
        assert z.isfinite().all()
        wanted = seen.clone()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(STEPS):
                step(wait=False)
        state.zero_(), seen.zero_()
        for _ in range(replays):
            graph.replay()
        return torch.equal(seen, wanted)


def test_from_python(folder_for, import_file):
    pytest.importorskip("torch")
    assert is_exact(import_file(folder_for(waits=True) / "model.py"), REPLAYS)

    # The chain would show a missing wait. A cluster does not start early in every graph.
    hasty = import_file(folder_for(waits=False) / "model.py")
    assert not all(is_exact(hasty, 10) for _ in range(12))


def test_from_cpp(folder_for, backend):
    folder = folder_for(waits=True)
    cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
    sources = HERE / "chain.cu", folder / "model_kernels.cu"
    flags = "-gencode=arch=compute_90a,code=sm_90a", "-I", folder, "-lcublas", "-lcublasLt"
    cpp.nvcc(*flags, *(f"-L{x}" for x in cuda.libraries), *sources, "-o", folder / "chain")
    printed = cpp.run(folder / "chain", str(REPLAYS), LD_LIBRARY_PATH=backend.blas.path.parent)
    assert printed == "layer same\n"
