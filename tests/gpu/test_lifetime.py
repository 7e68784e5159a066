"""What a captured graph uses, and PyTorch's other ways of calling the runtime."""

import gc
import threading

import pytest

from tests.cpp import need_extra
from tests.standins.results import generate, make_result
from tuner import Runtime, switch_linears
from tuner.core.plans.plan import REDUCE_IN_ACCUMULATOR, Lt
from tuner.tuning.search.lanes import with_split

torch = need_extra("torch")
pytestmark = pytest.mark.gpu


@pytest.fixture
def module(backend, write_config, tmp_path, import_file):
    """Its plan splits K, and so writes to the workspace."""

    def result_of(call):
        gemm = backend.blas.bind(call.problem, 32 << 20)
        plans = (with_split(x, 4) for x in gemm.heuristics(8) if isinstance(x, Lt))
        plan = next(filter(gemm.accepts, plans))
        assert plan.reduction == REDUCE_IN_ACCUMULATOR
        return make_result(call.problem, plan)

    config = write_config("- {name: up, in_features: 4096, out_features: 1024, tokens: 64}")
    generate(config, tmp_path, result_of, [backend.target])
    return import_file(tmp_path / "model.py")


@pytest.fixture
def operands():
    x, w = (torch.randint(-1, 2, (rows, 4096), device="cuda").half() for rows in (64, 1024))
    return x, w, (x.float() @ w.float().T).half()


def test_a_graph_outlives_a_runtime_that_was_dropped(module, operands):
    (x, w, expected), rt, graph = operands, Runtime(module, mode="insist"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = rt.linear("up", x, w)
    del rt
    gc.collect(), torch.cuda.empty_cache()
    others = [torch.zeros(8 << 20, device="cuda") for _ in range(16)]
    graph.replay()
    assert torch.equal(y, expected) and not any(map(torch.any, others))


def test_threads_on_their_default_streams(module, operands):
    (x, w, expected), rt = operands, Runtime(module, mode="insist")
    inputs, outputs = [x, -x], torch.zeros(2, 200, 64, 1024, device="cuda", dtype=torch.half)
    torch.cuda.synchronize()

    def work(i):
        for out in outputs[i]:
            rt.linear("up", inputs[i], w, out=out, stream=2)

    threads = [threading.Thread(target=work, args=(i,)) for i in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    torch.cuda.synchronize()
    assert (outputs[0] == expected).all() and (outputs[1] == -expected).all()


def test_torch_compile_around_a_call(module, operands):
    (x, w, expected), rt = operands, Runtime(module, mode="insist")
    compiled = torch.compile(lambda x: rt.linear("up", -x, w) * 2, backend="eager")
    assert torch.equal(compiled(x), -2 * expected) and rt.last_call()


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered")
def test_a_real_capture_warns_of_gradients_and_honours_a_replaced_product(module, operands):
    x, layer = operands[0], torch.nn.Linear(4096, 1024, False, "cuda", torch.half).eval()
    switch_linears(layer, module)
    layer(x)
    with (
        pytest.warns(UserWarning, match="needs a gradient"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        layer(x)

    with torch.no_grad(), torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("aten::mm", lambda a, b: a.new_full((len(a), b.size(1)), 7), "CUDA")
        with (
            pytest.warns(UserWarning, match="replaced"),
            torch.cuda.graph(graph := torch.cuda.CUDAGraph()),
        ):
            y = layer(x)
    graph.replay()
    assert (y == 7).all()
