"""What was tuned on this card, run through the C++ launcher and the Python runtime."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import matrix
from tests.gpu.arrays import Cupy
from tests.standins.arithmetic import TYPES
from tuner import Runtime, TunerError

pytestmark = pytest.mark.gpu
NEED_ALIGNMENT = "fp8", "fp8_out", "whole"  # the library has no kernel without it


@pytest.fixture(scope="module")
def drive(tuned, build):
    return build(tuned.out)


def all_right(rows, explanation, refused=()):
    assert len({row[0] for row in rows}) == 20
    for layer, status, outcome, why, _ in rows:
        assert (status == "ok") == (layer not in refused), (layer, status)
        assert outcome == "right" and explanation in why, (layer, why)


@pytest.mark.parametrize("flags", [[], ["graph"], ["offset=16", "in_place"], ["threads=4"]])
def test_cpp_runs_the_tuned_plans(drive, flags):
    all_right(drive("require", *flags), " runs")


@pytest.mark.parametrize("flags", [[], ["graph"]])
def test_cpp_with_pointers_offset_by_one_element(drive, flags):
    rows = drive("offset=1", *flags)
    all_right(rows, "", refused=NEED_ALIGNMENT)
    assert {row[0] for row in rows if "misaligned" not in row[3]} == {"wide"}  # 16 bytes each


def test_cpp_with_a_table_from_another_version(tuned, build, backend, tmp_path):
    shutil.copy(tuned.out / "gemm_tuned.hpp", tmp_path)
    header = (tuned.out / "model.hpp").read_text()
    (tmp_path / "model.hpp").write_text(header.replace(f'"{backend.target.version}"', '"12.0.1"'))
    all_right(build(tmp_path)("graph"), "cuBLAS 12.0.1")


@pytest.mark.parametrize("offset", [0, 1])
def test_runtime_on_every_row(tuned, import_file, offset):
    module = import_file(tuned.out / "model.py")
    with Runtime(module) as rt:
        for row, p in matrix.rows_and_problems(module):
            if offset and row.layer in NEED_ALIGNMENT:
                with pytest.raises(TunerError, match="the default cannot run"):
                    matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host, offset)
                continue
            assert matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host, offset), p
            aligned = offset * p.dtype.size % 16 == 0
            assert bool(rt.last_call()) == aligned, (p, rt.last_call())
            assert "library plan" not in rt.last_call().reason


def test_runtime_makes_outputs_of_another_type(tuned, import_file):
    x, w = (np.ones(shape, TYPES["fp8_e4m3"]) for shape in ((5, 160), (48, 160)))
    bias, residual = (np.ones(shape, TYPES["bf16"]) for shape in (48, (5, 48)))
    x, w, bias, residual = (Cupy.to_device(a.reshape(-1), 0, a) for a in (x, w, bias, residual))
    with Runtime(import_file(tuned.out / "model.py"), mode="require") as rt:
        y = Cupy.to_host(rt.linear("fp8", x, w, bias=bias, residual=residual))
    assert y.dtype == TYPES["bf16"] and (y == 162).all()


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
