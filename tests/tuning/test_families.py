"""Generated kernels and pieces in the sweep, the results file, the commands and the runtime."""

import numpy as np
import pytest

from tests.standins.gpu import Array
from tests.standins.library import FAST, H100, Library
from tuner import Runtime
from tuner.core.dtypes import DType
from tuner.core.files import template_text
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.kernels import headers
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import pieces, small_batch
from tuner.tuning.families import FamilySearch
from tuner.tuning.sweep import sweep

SMALL = Problem.of(64, 4, 512, "T", dtype=DType.BF16)
CONDITIONS = Conditions(workspace_bytes=64 << 10)
CONFIG = """
    workspace: 64KiB
    layers:
      - {name: small, in_features: 256, out_features: 32, tokens: 2}
      - {name: head, in_features: 16, out_features: 301, tokens: 80}
      - {name: large, in_features: 16, out_features: 32, tokens: 80}
"""


def library(microseconds=4, **keywords):
    """Kernels get faster as they near 4 warps along k."""
    return Library(kernel_us=lambda x: microseconds * (1 + abs(x.warps_k - 4) / 50), **keywords)


def test_a_faster_kernel_wins_and_the_best_library_plan_is_kept(use_backend):
    result = sweep(SMALL, use_backend(library()), CONDITIONS)
    assert result.winner.plan.family == "small_batch" and result.winner.microseconds == 4
    assert (result.library.plan, result.library.microseconds) == (FAST, 8)


@pytest.mark.parametrize(
    ("stand_in", "keywords"),
    [
        (library(7.95), {}),
        (library(), {"library_only": True}),
        (library(faults={"kernels": "drops the tail of K"}), {}),
        (library(faults={"kernels": "does not compile"}), {}),
    ],
)
def test_otherwise_the_library_wins(use_backend, stand_in, keywords):
    result = sweep(SMALL, use_backend(stand_in), CONDITIONS, **keywords)
    assert (result.winner.plan, result.library) == (FAST, None)
    assert bool(result.rejects) == bool(stand_in.faults)


def test_a_stored_kernel_stays_unless_it_is_beaten(use_backend):
    first = sweep(SMALL, use_backend(library(), noise=0.004), CONDITIONS)
    again = sweep(SMALL, use_backend(library(), noise=0.003), CONDITIONS, stored=first)
    assert again.winner.plan == first.winner.plan
    assert sweep(SMALL, use_backend(library(9)), CONDITIONS, stored=first).winner.plan == FAST


@pytest.mark.parametrize(("ldc", "copies"), [(301, True), (304, False)])
def test_an_odd_output_is_computed_in_pieces(use_backend, ldc, copies):
    problem = Problem.of(301, 80, 16, "T", ldc=ldc)
    result = sweep(problem, use_backend(library()), CONDITIONS)
    assert result.winner.plan.family == "pieces" and result.speedup == 50 / 16
    plan = result.winner.plan
    assert (len(plan.library_calls), len(plan.launches)) == (2, 2 if copies else 0)


@pytest.mark.parametrize("m", [257, 1001, 50257])
@pytest.mark.parametrize("workspace", [0, 100_000, 4 << 20, 1 << 30])
def test_staged_pieces_cover_the_output_and_fit_the_workspace(m, workspace):
    designs = pieces.designs(Problem.of(m, 512, 768, "T"), H100, workspace)
    assert bool(designs) == (workspace > 1024 * m / 60)
    for design in designs:
        rows = {row for x in design for row in range(x.first_row, x.first_row + x.problem.m)}
        assert rows == set(range(m))
        assert all(x.problem.m % 8 == 0 and x.problem.m * 1024 <= workspace for x in design)


@pytest.mark.parametrize("n", [1, 7, 64])
@pytest.mark.parametrize(("m", "k"), [(1, 1), (50257, 768), (8, 11528)])
def test_every_size_has_a_kernel_and_sm_80_gets_no_cluster(m, n, k):
    shapes = small_batch.ranked_shapes(Problem.of(m, n, k, "T"), H100, 80)
    assert shapes and {shape.blocks_k for shape in shapes} == {1}


@pytest.fixture
def tuned(command, write_config, use_backend):
    use_backend(library())
    config = write_config(CONFIG)
    assert command("tune", config).code == 0
    return config


@pytest.fixture
def edit_template(monkeypatch):
    def clear():
        headers.included.cache_clear(), headers.code_digest.cache_clear()

    def edit(name, old, new):
        def text(path):
            return template_text(path).replace(old, new if path.endswith(name) else old)

        assert old in template_text(f"kernels/{name}")
        monkeypatch.setattr(headers, "template_text", text), clear()

    yield edit
    clear()


def test_rendering_uses_the_stored_source_not_todays(command, tuned, tmp_path, edit_template):
    (stored,) = tmp_path.glob("generated/results/kernels/primitives_*.cuh")
    edit_template("ptx/primitives.cuh", "struct Fp32", "struct alignas(4) Fp32")
    done = command("tune", tuned)
    assert "measured 0" in done.err and "might do better on 2 problems" in done.err
    assert stored.name in (tmp_path / "generated/model_kernels.cu").read_text()

    stored.write_text(stored.read_text().replace("needed", "wanted"))
    assert "is not as it was timed" in command("render", tuned).err
    stored.unlink()
    assert f"{stored.name} is missing" in command("render", tuned).err


@pytest.mark.parametrize(
    ("name", "old", "new", "dated"),
    [
        ("gemm/copy_rows.cuh", "struct CopyRows", "struct alignas(4) CopyRows", True),
        ("gemm/copy_rows.cuh", "// Copies", "// It copies", False),
        ("formats/four_bits.cuh", "in_pack = 32", "in_pack = 0x20", False),
    ],
)
def test_only_code_that_a_problem_uses_dates_its_result(
    command, tuned, edit_template, name, old, new, dated
):
    edit_template(name, old, new)
    said = command("tune", tuned).err
    assert ("might do better on 1 problem;" in said) == ("might do better" in said) == dated


def test_a_family_cancels_its_own_compiles_and_no_others(use_backend):
    backend, problem = use_backend(library()), Problem.of(301, 16, 64, "T")
    request = KernelRequest(problem=problem, card=H100, architecture=90, conditions=CONDITIONS)
    first, second = (FamilySearch(x.FAMILY, request, backend) for x in (small_batch, pieces))
    for search, left in ((None, {"small_batch", "copy_rows"}), (second, {"small_batch"})):
        if search:
            search.close()
        assert {kernel.stem for kernel in backend.compiler.started} == left
    first.close()
    assert not backend.compiler.started


def test_library_only(command, write_config, use_backend, tmp_path):
    use_backend(library())
    config, header = write_config(CONFIG), tmp_path / "generated/model.hpp"
    command("tune", config, "--library-only")
    plain = header.read_text()
    assert "measured 2 problems" in command("tune", config).err
    assert "small_batch_" in header.read_text()
    assert "measured 0" in command("tune", config, "--library-only").err
    assert header.read_text() == plain
    assert command("render", config, "--library-only", "--check").code == 0


@pytest.mark.filterwarnings("ignore:no library plan is tuned", "ignore:.*cannot run their winner")
@pytest.mark.parametrize(
    ("setting", "small", "head"),
    [
        ({}, "generated kernel ran", "generated steps ran"),
        ({"version": "13.2.0"}, "generated kernel ran", "the default ran"),
        ({"device": "Other"}, "the default ran", "the default ran"),
        (
            {"library": library(faults={"kernels": "does not compile"})},
            "library plan",
            "library plan",
        ),
    ],
)
def test_the_runtime_runs_the_same_plans(tuned, use_backend, import_file, setting, small, head):
    use_backend(**{"library": library()} | setting)
    module = import_file(tuned.parent / "generated/model.py")
    rt, rng = Runtime(module), np.random.default_rng(0)
    for name, tokens, expected in (("small", 2, small), ("head", 80, head)):
        layer = module.linear_layers[name]
        x, w = (
            rng.integers(-2, 3, (n, layer.in_features)).astype("f2")
            for n in (tokens, layer.out_features)
        )
        y = np.empty((tokens, layer.out_features), "f2")
        rt.linear(name, Array(x), Array(w), out=Array(y), stream=0)
        assert np.array_equal(y, x @ w.T) and expected in rt.last_call().reason


def test_kernels_that_had_no_real_turn_get_one_later(command, write_config, use_backend):
    config = write_config(CONFIG)
    use_backend(library(faults={"kernels": "does not compile"}))
    assert "no plan of ours could run: the kernel does not compile" in command("tune", config).err
    use_backend(library())
    assert "measured 2 problems" in command("tune", config, "--budget", "1e-9").err
    assert command("tune", config).out.count("replaced") == 2


def test_retuning_the_library_alone_loses_no_kernel(command, tuned, tmp_path):
    kernels = tmp_path / "generated/model_kernels.cu"
    before = kernels.read_text()
    command("tune", tuned, "--retune", "--library-only")
    assert "measured 0" in command("tune", tuned).err and kernels.read_text() == before
