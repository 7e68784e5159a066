"""Experts layers of awkward sizes on the card, through NVRTC and through nvcc."""

import json
import shutil
from dataclasses import replace

import pytest

from tests import cpp
from tests.gpu.arrays import Cupy
from tests.kernels.experts import LARGE, build_caller, case_for, generate_experts, run_in_cpp
from tests.standins.library import request_for
from tuner import Runtime
from tuner.backends.runner import default_kernels
from tuner.config import load_config, read_layer
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.core.target import Conditions
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes
from tuner.kernels.linear.ring_shape import RingShape
from tuner.kernels.workspace import Fitted
from tuner.results.entries import FAULTS
from tuner.tuning.measure.bench import open_bench

pytestmark = pytest.mark.gpu


def generate(backend, folder, **config):
    if backend.compiler.architecture != 90:
        pytest.skip("some of these kernels are for sm_90 alone")
    return generate_experts(folder, backend.target, **config)


def caller(backend, folder, target, **config):
    """It replays a graph of each call with each routing, and returns their explanations."""
    plans = generate(backend, folder, **config)
    cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
    files = "-c", folder / "model_kernels.cu", "-o", folder / "k.o"
    cpp.nvcc(target, *cpp.IN_PARALLEL, "-lineinfo", *files)
    flags = ["-DREAL_GPU", *cuda.compile_flags], cuda.link_flags
    program = build_caller(folder, plans, folder / "k.o", *flags)
    cases = [case_for(layer, p) for p, (layer, _) in plans.items()]
    return lambda mode, *wrapper: run_in_cpp(
        folder, cases, *wrapper, program, mode, LD_LIBRARY_PATH=backend.blas.path.parent
    )


@pytest.fixture(scope="module")
def call(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experts")
    return caller(backend, folder, "-gencode=arch=compute_90a,code=sm_90a")


@pytest.mark.parametrize("counts", [{"pairs": 7}, {"registers": 7}, {"rings": 14}, {"rounded": 8}])
def test_each_plan_and_default_passes_the_full_check(backend, tmp_path, counts):
    plans = generate(backend, tmp_path, sizes=LARGE, counts=counts, workspace=24 << 20)
    conditions = load_config(tmp_path / "model.yaml").conditions
    for p, (_, plan) in plans.items():
        backend.compiler.start([*kernels_of(plan), *default_kernels(p, conditions.workspace_bytes)])
    for p, (_, plan) in plans.items():
        with open_bench(backend, p, conditions) as bench:
            assert (bench.check.full(plan), bench.check.full(DEFAULT)) == (None, None), p


def test_a_second_product_whose_rounding_the_compiler_would_hasten(backend):
    if backend.compiler.architecture != 90:
        pytest.skip("needs sm_90")
    layer = {"experts": 128, "top_k": 8, "hidden_size": 2048, "intermediate_size": 768}
    p = read_layer(layer | {"dtype": "bf16", "quantization": "int4"}).problem(256)
    ring, conditions = RingShape(192, 32, 1, 256, 3), Conditions(workspace_bytes=64 << 20)
    plan = tiles.plan(replace(request_for(p), conditions=conditions), Shapes(32, ring, ring))
    with open_bench(backend, p, conditions) as bench:
        assert bench.check.full(plan) is None


@pytest.mark.parametrize("tokens", [736, 4096])
def test_the_default_of_a_long_prefill_is_right_in_one_share(backend, tokens):
    layer = {"experts": 16, "top_k": 8, "hidden_size": 2048, "intermediate_size": 768}
    p = read_layer(layer | {"dtype": "bf16"}).problem(tokens)
    with open_bench(backend, p, Fitted().at(p)) as bench:
        assert bench.check.full(DEFAULT) is None


def test_a_gpus_share_of_the_experts_is_tuned_and_right(backend, gemm_tuner, tmp_path, import_file):
    """A token chooses more experts than this GPU has."""
    layer = {"experts": 4, "total_experts": 32, "top_k": 8, "quantization": "fp8_block"}
    layer |= {"name": "moe", "dtype": "bf16", "hidden_size": 1024, "intermediate_size": 512}
    (config := tmp_path / "model.yaml").write_text(json.dumps([layer | {"tokens": [1, 96]}]))
    places = config, "--out", tmp_path, "--cublas", backend.blas.path
    done = gemm_tuner("tune", *places, "--effort", "quick")
    assert done.returncode == 0, done.stderr
    assert not [*tmp_path.glob(f"results/*/{FAULTS}/*")]
    done = gemm_tuner("verify", *places, "--json")
    assert {x["status"] for x in json.loads(done.stdout)["problems"]} <= {"ok", "slower"}
    with Runtime(import_file(tmp_path / "model.py"), mode="require") as rt:
        for call in load_config(config).calls:
            case = case_for("moe", call.problem)
            judge = case._replace(layer="rounded")  # A winner may round its inputs.
            for ids in case.routings:
                y = case.run(rt, ids, lambda x: Cupy.to_device(x.ravel(), 0, x))
                assert judge.is_right(ids, Cupy.to_host(y)), call


def test_the_runtime_runs_them(backend, tmp_path, import_file):
    plans = generate(backend, tmp_path)
    with Runtime(import_file(tmp_path / "model.py"), mode="insist") as rt:
        for p, (layer, _) in plans.items():
            case = case_for(layer, p)
            y = case.run(rt, case.routings[1], lambda x: Cupy.to_device(x.ravel(), 0, x))
            assert case.is_right(case.routings[1], Cupy.to_host(y)), p


@pytest.mark.parametrize("mode", ["insist", "off"])
def test_a_graph_serves_any_routing(call, mode):
    assert {"generated steps" in why for why in call(mode)} == {mode == "insist"}


@pytest.mark.parametrize(
    ("tool", "mode"), [("memcheck", "insist"), ("memcheck", "off"), ("racecheck", "insist")]
)
def test_the_sanitizer_finds_nothing(call, tool, mode):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    call(mode, sanitizer, "--tool", tool, "--error-exitcode", "1")


def test_the_default_and_the_register_kernels_run_as_sm_80_ptx(backend, tmp_path):
    config = {"counts": {"pairs": 3, "registers": 4}, "architecture": 80}
    call = caller(backend, tmp_path, "-gencode=arch=compute_80,code=compute_80", **config)
    assert all("generated steps" in why for why in call("insist"))
    assert all("the default" in why for why in call("off"))
