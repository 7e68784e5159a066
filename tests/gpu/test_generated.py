"""What was tuned on this card, run through the C++ launcher and the Python runtime."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import cpp
from tests.standins.gpu import TYPES, apply, strided
from tuner import Runtime
from tuner.config import load_config

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def build(backend):
    def compile_in(folder):
        cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
        source, program = cpp.HERE / "drive.cpp", folder / "drive"
        flags = "-O1", "-DREAL_GPU", "-I", folder, *cuda.compile_flags
        cpp.gxx(*flags, source, "-o", program, *cuda.link_flags)
        folders = backend.blas.path.parent
        return lambda *arguments: cpp.outcomes(
            cpp.run(program, *arguments, LD_LIBRARY_PATH=folders)
        )

    return compile_in


@pytest.fixture(scope="module")
def drive(tuned, build):
    return build(tuned.out)


def all_right(rows, explanation):
    assert len(rows) == 15
    for layer, status, outcome, why, _ in rows:
        assert (status, outcome) == ("ok", "right") and explanation in why, (layer, why)


@pytest.mark.parametrize("flags", [[], ["graph"], ["offset=8"]])
def test_cpp_runs_the_tuned_plans(drive, flags):
    all_right(drive("require", *flags), " runs")


@pytest.mark.parametrize("flags", [[], ["graph"]])
def test_cpp_with_pointers_offset_by_one_element(drive, flags):
    all_right(drive("offset=1", *flags), "misaligned")


def test_cpp_with_a_table_from_another_version(tuned, build, backend, tmp_path):
    shutil.copy(tuned.out / "gemm_tuned.hpp", tmp_path)
    header = (tuned.out / "model.hpp").read_text()
    (tmp_path / "model.hpp").write_text(header.replace(f'"{backend.target.version}"', '"12.0.1"'))
    all_right(build(tmp_path)("graph"), "cuBLAS 12.0.1")


def upload(matrix, dtype, offset, rng):
    """The same [batch, row, column] matrices on the host and on the GPU."""
    import cupy

    host = rng.integers(-4, 5, matrix.extent + offset).astype(TYPES[dtype])
    memory, view = cupy.asarray(host.view(np.uint8)), strided(host[offset:], matrix)
    return view, cupy.ndarray(
        view.shape, host.dtype, memory.data + offset * dtype.size, view.strides
    )


@pytest.mark.parametrize("offset", [0, 1])
def test_runtime_gemm_on_every_row(tuned, import_file, offset):
    rng = np.random.default_rng(0)
    with Runtime(import_file(tuned.out / "model.py")) as rt:
        for call in load_config(tuned.config).calls:
            p = call.problem
            (a, gpu_a), (b, gpu_b) = (upload(x, p.dtype, offset, rng) for x in (p.a, p.b))
            c, gpu_c = upload(p.c, p.out_dtype, offset, rng)
            beta = -1 * p.accumulate
            rt.gemm(p.transa, p.transb, 2, gpu_a, gpu_b, beta, gpu_c, tf32=p.dtype == "tf32")
            expected = 2 * apply(p.transa, a) @ apply(p.transb, b) + beta * c.astype(np.float64)
            assert np.array_equal(gpu_c.get(), expected.astype(c.dtype)), call
            assert bool(rt.last_call()) == (offset == 0), (call, rt.last_call())
            assert "library plan" not in rt.last_call().reason


def test_runtime_linear_on_cupy(tuned, import_file):
    import cupy

    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, shape).astype(np.float16) for shape in ((2, 12, 96), (96, 40)))
    with Runtime(import_file(tuned.out / "model.py"), mode="require") as rt:
        y = rt.linear("in_out", cupy.asarray(x), cupy.asarray(w))
        assert np.array_equal(y.get(), x.astype(np.float32) @ w.astype(np.float32))


@pytest.mark.parametrize("tokens", [24, 7])
def test_runtime_first_call_inside_a_torch_graph(tuned, import_file, tokens):
    torch = pytest.importorskip("torch")
    x, w = (torch.randint(-4, 5, (rows, 512), device="cuda").bfloat16() for rows in (tokens, 136))
    with Runtime(import_file(tuned.out / "model.py")) as rt:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = rt.linear("plain", x, w)
        graph.replay()
        assert torch.equal(y.cpu(), (x.cpu().float() @ w.cpu().float().T).bfloat16())
        assert bool(rt.last_call()) == (tokens == 24)


def test_runtime_on_a_new_thread(tuned, import_file):
    import cupy

    x, w, y = (cupy.ones(shape, "float16") for shape in ((1, 64), (48, 64), (1, 48)))
    with Runtime(import_file(tuned.out / "model.py"), mode="require") as rt:
        rt.linear("sliced", x, w)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(rt.linear, "sliced", x, w, out=y).result()
        assert (y.get() == 64).all()
