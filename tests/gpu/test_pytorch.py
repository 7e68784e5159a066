"""Real models, tuned on this card. tests/pytorch has the rules, case by case."""

import shutil

import pytest

from tests.cpp import ROOT, need_extra
from tuner import restore_linears, switch_linears

pytestmark = pytest.mark.gpu
torch = need_extra("torch")
need_extra("transformers")
from benchmarks.pytorch_step import build, capture  # noqa: E402

CONFIGS = {
    "gpt2": "benchmarks/configs/hf_gpt2.yaml",
    "llama": "benchmarks/configs/hf_llama32_1b.yaml",
}


@pytest.fixture(scope="module", params=CONFIGS)
def built(request, tmp_path_factory, gemm_tuner, import_file):
    """Measures only what the shipped results lack."""
    config, out = ROOT / CONFIGS[request.param], tmp_path_factory.mktemp("generated")
    shutil.copytree(ROOT / "benchmarks/generated/results", out / "results")
    done = gemm_tuner("tune", config, "--out", out, "--cublas", "torch")
    assert done.returncode == 0, done.stderr
    return build(request.param), import_file(out / f"{config.stem}.py")


@pytest.fixture
def model(built):
    assert not switch_linears(*built).left
    with torch.no_grad():
        yield built[0]
    restore_linears(built[0])


def error(got, truth):
    return float((got.float() - truth).norm() / truth.norm())


def replayed(work):
    graph, output = capture(work)
    graph.replay()
    return output.clone()


def kernels_of(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return [event.name for event in profile.events()]


@pytest.mark.parametrize("tokens", [1, 4, 16, 64, 128, 256, 1024])
def test_logits_are_as_near_the_truth_as_pytorchs(built, model, tokens):
    ids = torch.randint(model.config.vocab_size, (1, tokens), device="cuda")
    ours, dtype = replayed(lambda: model(ids).logits), model.dtype
    restore_linears(model)
    plain = model(ids).logits
    # Every 16-bit number survives the trip through fp32. Buffers may be fp32 already.
    for wanted in (torch.float32, dtype):
        for parameter in model.parameters():
            parameter.data = parameter.to(wanted)
        if wanted is torch.float32:
            truth = model(ids).logits
    print(f"{tokens} tokens: ours {error(ours, truth):.2e}, PyTorch's {error(plain, truth):.2e}")
    assert error(ours, truth) < 1.25 * error(plain, truth) < 0.05


def test_a_graph_outlives_the_switch_and_reads_new_inputs(model):
    ids = torch.zeros((1, 1), dtype=torch.long, device="cuda")
    model(ids)  # PyTorch's own first calls cannot be captured
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = model(ids).logits
    ids.fill_(1234)
    expected = replayed(lambda: model(ids).logits)
    restore_linears(model)
    assert any("small_batch" in name for name in kernels_of(graph.replay))
    assert torch.equal(logits, expected)


def test_a_long_eager_call_runs_on_the_current_stream(model):
    head = model.get_output_embeddings()
    x = torch.randn(1024, head.in_features, device="cuda", dtype=model.dtype)
    expected, late = head(x), torch.zeros_like(x)
    plain = kernels_of(lambda: torch.nn.functional.linear(x, head.weight))
    assert {name for name in kernels_of(lambda: head(x)) if "nvjet" in name} - {*plain}
    with torch.cuda.stream(torch.cuda.Stream()):
        head(x)  # its workspace
        torch.cuda.synchronize()
        torch.cuda._sleep(50_000_000)
        got = head(late.copy_(x))
    torch.cuda.synchronize()
    assert torch.equal(got, expected)


def test_autocast_to_another_type_is_pytorchs(model):
    head = model.get_output_embeddings()
    other = torch.bfloat16 if model.dtype is torch.float16 else torch.float16
    with torch.autocast("cuda", other):
        x = torch.ones(1024, head.in_features, device="cuda", dtype=model.dtype)
        assert head(x).dtype is other


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_block(model, mode):
    torch.compiler.reset()
    mlp = next(module for name, module in model.named_modules() if name.endswith("mlp"))
    compiled = torch.compile(mlp, mode=mode, fullgraph=True)
    for _ in range(4):
        x = torch.randn(1, 1, model.config.hidden_size, device="cuda", dtype=model.dtype)
        assert error(compiled(x), mlp(x).float()) < 0.01
    replay = capture(lambda: compiled(x))[0].replay if mode == "default" else lambda: compiled(x)
    assert any("small_batch" in name for name in kernels_of(replay))
