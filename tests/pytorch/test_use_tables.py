"""Each test runs on the stand-in with tensors in host memory, and on the card if there is one.

The stand-in has no graphs, so there a capture is only a flag. On the card it is real, and replayed.
"""

import dataclasses
import json
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.cpp import need_extra
from tests.standins.library import FAST
from tests.standins.results import generate, make_result
from tuner import InputError, backends, switch_linears, use_tables
from tuner.backends.runner import Runner
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT

torch = need_extra("torch")
linear = torch.nn.functional.linear
NO_GRAPH = "no CUDA graph was being captured, and the call is short"
pytestmark = pytest.mark.filterwarnings("ignore:no tuned plan ran")

CONFIG = """
    dtype: fp16
    tokens: [1, 4..11]
    layers:
      - {name: plain, in_features: 32, out_features: 64}
      - {name: biased, in_features: 32, out_features: 48, epilogue: bias}
      - {name: in_out, in_features: 32, out_features: 40, weight_layout: in_out}
      - {name: residual, in_features: 32, out_features: 32, residual: true}
      - {name: adds, in_features: 32, out_features: 24, beta: 1}
      - {name: unbeaten, in_features: 32, out_features: 16}
      - {name: wrong, in_features: 32, out_features: 8}
      - {name: batch, batch: 3, m: 16, n: 8, k: 32}
      - {name: single, in_features: 32, out_features: 64, dtype: fp32}
"""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def it(request, use_backend, monkeypatch, write_config, tmp_path, import_file):
    device, launched, launch, stream = request.param, [], Runner.launch, [0]
    if device == "cpu":
        use_backend()
        request.getfixturevalue("torch_on_cpu")
        monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 300)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: stream[0])
        monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: True)
    monkeypatch.setattr(Runner, "launch", lambda *x: (launch(*x), launched.append(x[2])))
    backend = backends.open_backend()

    def result_of(call):
        plan = backend.blas.bind(call.problem, 0).unsplit(16) if device == "cuda" else FAST
        plan = DEFAULT if call.layer == "unbeaten" else plan
        return make_result(call.problem, plan, default_is_wrong=call.layer == "wrong")

    def tuned(config):
        generate(config, tmp_path, result_of, [backend.target])
        return import_file(config.with_suffix(".py"))

    def numbers(*shape, dtype=torch.float16):
        """Small and whole, so that every sum is exact."""
        return torch.randint(-3, 4, shape, device=device).to(dtype)

    def captured(work):
        if device == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = work()
            graph.replay()
            torch.cuda.synchronize()
            return y
        stream[0] = 1
        try:
            return work()
        finally:
            stream[0] = 0

    def usage_of(work, *modules):
        """Checks the result, and that the report counts just the plans that ran."""
        expected = work().clone()
        launched.clear()
        with use_tables(*modules or [table]) as usage:
            got = captured(work)
        assert torch.equal(got, expected) and usage.ran == len(launched)
        return usage

    table = tuned(write_config(CONFIG))
    torch.manual_seed(0)
    torch.compiler.reset()
    linear(numbers(2, 32), numbers(64, 32), numbers(64))  # PyTorch's cuBLAS starts
    with torch.no_grad():
        yield SimpleNamespace(**locals())


# The operands' shapes, and the call.
CALLS = {
    "F.linear": ("2x3x32 64x32", linear),
    "F.linear on a vector": ("32 64x32", linear),
    "with a bias": ("2x3x32 48x32 48", linear),
    "with a bias, at one token": ("1x32 48x32 48", linear),
    "without its row's bias": ("4x32 48x32", linear),
    "a slice of fused weights": ("4x32 128x32", lambda x, w: linear(x, w[64:])),
    "matmul": ("2x2x32 32x40", torch.matmul),
    "matmul by a vector": ("64x32 32", torch.matmul),
    "matmul of batches": ("3x8x32 3x32x16", torch.matmul),
    "the weights first": ("64x32 4x32 4x64", lambda w, x, y: torch.mm(w, x.T, out=y.T)),
    "into out": ("4x32 32x40 4x40", lambda x, w, y: torch.mm(x, w, out=y)),
    "a scaled product": ("48 4x32 48x32", lambda b, x, w: b.addmm(x, w.T, alpha=2)),
    "a spread bias": ("48 4x32 48x32", lambda b, x, w: b.expand(4, 48).addmm(x, w.T)),
    "NaN, ignored": ("4x64 4x32 64x32", lambda r, x, w: (r * torch.nan).addmm(x, w.T, beta=0)),
    "a residual's row": ("4x32 4x32 32x32", lambda r, x, w: r.addmm(x, w.T, beta=2)),
    "the same in place": ("4x32 4x32 32x32", lambda r, x, w: r.clone().addmm_(x, w.T)),
    "a beta's row": ("4x24 4x32 24x32", lambda r, x, w: r.addmm(x, w.T, beta=-1)),
    "that too in place": ("4x24 4x32 24x32", lambda r, x, w: r.clone().addmm_(x, w.T, beta=2)),
    "a column, added": ("4x1 4x32 24x32", lambda r, x, w: r.addmm(x, w.T)),
    "a sum on a plain row": ("4x64 4x32 64x32", lambda r, x, w: r.addmm(x, w.T, beta=2, alpha=3)),
    "the same at one token": ("1x64 1x32 64x32", lambda r, x, w: r.addmm(x, w.T)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_captured_product_runs_its_plan(it, name):
    shapes, product = CALLS[name]
    tensors = [it.numbers(*map(int, shape.split("x"))) for shape in shapes.split()]
    usage = it.usage_of(lambda: product(*tensors))
    assert (usage.ran, usage.left) == (1, {})


def test_the_rest_are_pytorchs_and_say_why(it):
    x, w, r = it.numbers(4, 32), it.numbers(64, 32), it.numbers(4, 64)
    odd, wide = it.numbers(4 * 32 + 8)[1:-7].view(4, 32), it.numbers(4, 64)
    imaginary = x.to(torch.complex64), w.to(torch.complex64)
    for work, reason in [
        (lambda: linear(x[:3], w), "no row has this problem"),
        (lambda: linear(x, w[:16]), "nothing beat the default"),
        (lambda: linear(x, w, w[:2].flatten()), "this shape is tuned with other"),
        (lambda: linear(wide[:, :32], w), "this shape is tuned with other"),
        (lambda: linear(x.bfloat16(), w.bfloat16()), "this shape is tuned with other"),
        (lambda: linear(wide[:, ::2], w), "a is neither row- nor column-major"),
        (lambda: linear(x[:0], w), "its output is empty"),
        (lambda: linear(*imaginary), "its type is not"),
        (lambda: r.clone().addmm_(x, w.T), "its output shares memory with an input"),
        (lambda: linear(odd, w), "a pointer is misaligned"),
    ]:
        usage = it.usage_of(work)
        assert not usage.ran and [told[: len(reason)] for told in usage.left] == [reason]


def test_fp32_plans_do_not_stand_in_for_tf32(it, request):
    x, w = (it.numbers(rows, 32, dtype=torch.float32) for rows in (4, 64))
    assert it.usage_of(lambda: linear(x, w)).ran == 1
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    assert it.usage_of(lambda: linear(x, w)).ran == 0


def test_outside_a_graph_only_where_the_default_is_wrong_or_the_call_long(it, monkeypatch):
    x, w = it.numbers(4, 32), it.numbers(64, 32)
    with use_tables(it.table) as usage:
        linear(x, w), linear(x, w[:8])
        assert (usage.ran, usage.left) == (1, {NO_GRAPH: 1})
        monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 1)
        linear(x, w), linear(x[:3], w)
    assert usage.ran == len(it.launched) == 2 and usage.left["no row has this problem"] == 1


def test_a_wrong_call_gets_pytorchs_own_error(it, monkeypatch):
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 0)
    x, w = it.numbers(4, 32), it.numbers(64, 32)
    for wrong in (
        lambda: torch.mm(x, w),
        lambda: torch.mm(x, w.T.float()),
        lambda: torch.mm(x[None], w.T),
        lambda: torch.mm(x, w.T, out=x.new_empty(4, 64, dtype=torch.float32)),
        lambda: torch.addmm(x, x, w.T),
        lambda: torch.addmm(x, x, w.T, beta=0, out=x.new_empty(4, 64).float()),
        lambda: torch.addmm(w[:8].view(4, 64), x, w.T, alpha=1j),
        lambda: torch.bmm(x, w.T),
        lambda: torch.mv(w, x),
    ):
        with pytest.raises(RuntimeError) as theirs:
            wrong()
        with use_tables(it.table), pytest.raises(RuntimeError) as ours:
            wrong()
        assert str(ours.value) == str(theirs.value) and not it.launched


def test_gradients_and_autocast_work_above_it(it, monkeypatch):
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 0)
    x, w = it.numbers(4, 32).float(), it.numbers(64, 32).float().requires_grad_()
    with use_tables(it.table) as usage, torch.enable_grad():
        with torch.autocast(it.device, torch.float16):
            y = linear(x, w)
        y.sum().backward()
    assert usage.ran == 1 and y.dtype is torch.float16
    assert torch.equal(w.grad, x.sum(0).expand(64, 32))


def test_another_thread_is_reached(it, monkeypatch):
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 0)
    x, w, outputs = it.numbers(4, 32), it.numbers(64, 32), []
    with use_tables(it.table) as usage:
        thread = threading.Thread(target=lambda: outputs.append(linear(x, w)))
        thread.start(), thread.join()
    assert usage.ran == 1 and torch.equal(outputs[0], linear(x, w))


def test_threads_may_multiply_while_it_begins_and_ends(it):
    x, w, done = it.numbers(4, 32), it.numbers(64, 32), threading.Event()

    def multiply():
        while not done.is_set():
            linear(x, w)

    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(multiply) for _ in range(2)]
        for _ in range(50):
            with use_tables(it.table):
                done.wait(0.002)
        done.set()
    assert [each.exception() for each in running] == [None, None]


def test_dynamo_keeps_out_where_it_has_given_up_on_a_frame(it):
    x, w = it.numbers(4, 32), it.numbers(64, 32)

    @torch.compile(backend="eager")
    def step(y):
        for _ in range(2):
            y = y + linear(x, w)
            torch._dynamo.graph_break()
        return y

    step(start := it.numbers(4, 64))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert it.usage_of(lambda: step(start)).ran == 2


def kernels():
    names = "mm", "mm.out", "addmm", "addmm.out", "addmm_", "bmm", "bmm.out", "mv"
    return [torch._C._dispatch_dump_table(f"aten::{x}") for x in names], {*torch.library._impls}


def test_nothing_is_left_behind_even_by_an_error(it):
    x, w, before = it.numbers(4, 32), it.numbers(64, 32), kernels()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(KeyError), use_tables(it.table) as usage:
            assert kernels() != before
            raise KeyError
    it.captured(lambda: linear(x, w))
    assert kernels() == before and not it.launched and not usage.left


def test_compiled_code_is_reached_and_does_not_compile_again(it):
    w, biased, bias = it.numbers(64, 32), it.numbers(48, 32), it.numbers(48)

    @torch.compile(fullgraph=True, dynamic=True)
    def step(x, r):
        # On a GPU, Inductor moves the first's sum into addmm, and the second's bias out of it.
        return torch.cat([(r + linear(x, w)).softmax(1), linear(x, biased, bias).relu()], 1)

    inputs = [(it.numbers(n, 32), it.numbers(n, 64)) for n in (4, 7, 3)]
    step(*inputs[0])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert [it.usage_of(lambda x=x: step(*x)).ran for x in inputs] == [2, 2, 0]


def test_a_gpu_that_is_first_seen_inside(it, monkeypatch):
    monkeypatch.setattr("tuner.pytorch.launch.gpus_in_use", list)
    x, w = it.numbers(4, 32), it.numbers(64, 32)
    with use_tables(it.table) as usage:
        it.captured(lambda: linear(x, w))
        assert "run one step before capturing" in str(usage) and not usage.ran
        linear(x, w)
        it.captured(lambda: linear(x, w))
    assert usage.ran == 1


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered")
def test_a_replaced_product_is_honoured(it):
    x, w = it.numbers(4, 32), it.numbers(64, 32)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("aten::mm", lambda a, b: a.new_zeros(len(a), b.size(1)), it.device.upper())
        with pytest.warns(UserWarning, match="has been replaced"), use_tables(it.table) as usage:
            assert not it.captured(lambda: linear(x, w)).any()
    assert "has been replaced" in str(usage)


def test_a_switched_layer_inside_runs_its_own_plan(it):
    layer, x = torch.nn.Linear(32, 64, False, it.device, torch.float16), it.numbers(4, 32)
    switched = switch_linears(layer, it.table)
    with use_tables(it.table) as usage:
        it.captured(lambda: layer(x))
    assert (switched.usage.ran, usage.ran, len(it.launched)) == (1, 0, 1)


def test_overlap_keeps_off_weights_that_a_graph_makes(it, monkeypatch):
    monkeypatch.setattr("tuner.pytorch.intercept.products._overlaps", lambda _: True)
    x, w = it.numbers(4, 32), it.numbers(64, 32)
    if it.device == "cpu":  # all the memory but these weights is a graph's
        spans = (0, w.data_ptr()), (w.data_ptr() + w.nbytes, 2**63)
        pools = [{"address": a, "total_size": n, "segment_pool_id": (1, 0)} for a, n in spans]
        monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: pools)
    usage = it.usage_of(lambda: linear(x, w) + linear(x, w * 2))
    assert usage.ran == 1 and "which `overlap` rules out" in str(usage)


def test_it_warns_if_nothing_ran(it):
    words = "(?s)must surround the capture.*0 of 1 calls"
    with pytest.warns(UserWarning, match=words) as caught, use_tables(it.table):
        linear(it.numbers(4, 32), it.numbers(64, 32))
    assert caught[0].filename == __file__

    x, w = it.numbers(4, 32), it.numbers(64, 32)
    it.usage_of(lambda: linear(x, w))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with use_tables(it.table):  # which may have replayed that graph
            pass


def test_wrong_uses(it):
    with pytest.raises(InputError, match="not a module that"), use_tables("model"):
        pass
    with pytest.raises(InputError, match="not inside it"):
        it.captured(lambda: (it.numbers(1), use_tables(it.table).__enter__()))
    with use_tables(it.table):
        with pytest.raises(InputError, match="already in force"), use_tables(it.table):
            pass
        x, w = it.numbers(4, 32), it.numbers(64, 32)
        it.captured(lambda: linear(x, w))
    assert len(it.launched) == 1
    it.table.workspace_bytes, other = 1024, it.import_file(it.tmp_path / "model.py")
    with use_tables(it.table, other):  # They take the larger workspace.
        it.captured(lambda: linear(x, w))
    assert len(it.launched) == 2


def test_the_report(it):
    x, w, r = it.numbers(4, 32), it.numbers(64, 32), it.numbers(3, 64)
    with use_tables(it.table) as usage:
        linear(x, w)
        it.captured(lambda: [linear(x, w), linear(x[:1], w), linear(x, w[:48], r[0, :48])])
        it.captured(lambda: [r.addmm(x[:3], w.T), linear(x[:2], w), linear(x[:3], w)])
    assert str(usage).splitlines() == [
        "3 of 7 calls ran a tuned plan",
        "         2  fp16 64x32, at 1, 4 tokens",
        "         1  fp16 48x32, with a bias, at 4 tokens",
        "3 did not: no row has this problem",
        "         2  fp16 64x32, at 2, 3 tokens",
        "         1  fp16 64x32, with a residual, at 3 tokens",
        f"1 did not: {NO_GRAPH}",
        "         1  fp16 64x32, at 4 tokens",
    ]


def test_run_tune_and_run_again(it):
    x, w, r, wide = (it.numbers(*shape) for shape in [(4, 32), (64, 32), (3, 64), (4, 64)])
    batch = it.numbers(2, 8, 32)

    def work():
        outputs = [
            *(linear(x[:n], w) for n in (2, 3, 4)),
            linear(x, w[:56], r[0, :56]),
            linear(x[:1].bfloat16(), w.bfloat16()),
            linear(wide[:, :32], w),
            r.addmm(x[:3], w.T),
            x @ w.view(32, 64)[:, :16],
            w.T @ r.T[:, :1].contiguous().expand(64, 8).contiguous(),
            x.T @ wide,
            batch @ batch.mT,
            wide[:, :32].contiguous().addmm(x.T[:24].contiguous().T, w[:24]),
        ]
        return torch.cat([y.flatten().float() for y in outputs])

    first, config = it.usage_of(work), it.tmp_path / "missed.yaml"
    assert "fp16 64x32, with ldx 64, at 4 tokens" in str(first)
    assert first.ran == 1 and first.write_config(config)
    assert "{in_features: 32, out_features: 64, tokens: [2, 3]}" in config.read_text()
    assert len(load_config(config).calls) == 11
    second = it.usage_of(work, it.table, it.tuned(config))
    assert (second.ran, second.left) == (12, {})
    assert not second.write_config(none := it.tmp_path / "none.yaml") and not none.exists()


def test_with_no_table_it_only_takes_notes(it):
    x, w, config = it.numbers(4, 32), it.numbers(64, 32), it.tmp_path / "first.yaml"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with use_tables() as usage:
            it.captured(lambda: linear(x, w))
    assert usage.write_config(str(config)) and usage.write_config(config)
    assert it.usage_of(lambda: linear(x, w), it.tuned(config)).ran == 1

    config.write_text("mine")
    with pytest.raises(InputError, match="exists and differs"):
        usage.write_config(config)
    assert config.read_text() == "mine" and usage.write_config(config, force=True)
    assert load_config(config).calls


def test_a_switch_reports_and_writes_what_missed(it):
    sizes = {"plain": 64, "unbeaten": 16, "absent": 72}
    layers = {x: torch.nn.Linear(32, out, False) for x, out in sizes.items()}
    model = torch.nn.ModuleDict(layers).to(it.device, torch.float16)
    inputs, config = [it.numbers(n, 32) for n in (3, 4)], it.tmp_path / "missed.yaml"

    def work():
        return [layer(x) for layer in model.values() for x in inputs]

    usage = (switched := switch_linears(model, it.table)).usage
    assert json.dumps(dataclasses.asdict(switched))
    with pytest.raises(InputError, match="no token count has been seen"):
        usage.write_config(config)
    work()
    assert usage.write_config(eager := it.tmp_path / "eager.yaml")
    assert "out_features: 72, tokens: [3, 4]" in eager.read_text()
    it.captured(work)
    assert (usage.ran, usage.left) == (1, {NO_GRAPH: 2, "no row has this problem": 1})
    assert str(usage).endswith("not counted: the calls of 2 modules that were not switched")

    assert usage.write_config(config)
    again = switch_linears(model, it.table, it.tuned(config)).usage
    it.captured(work)
    assert (again.ran, again.left) == (4, {}) and len(it.launched) == 5


def test_a_compiled_switch_reports_too(it):
    layer = torch.nn.Linear(32, 64, False, it.device, torch.float16)
    usage, compiled = switch_linears(layer, it.table).usage, torch.compile(layer, dynamic=False)
    for x in (it.numbers(4, 32), it.numbers(3, 32)):
        compiled(x)
        torch.testing.assert_close(it.captured(lambda x=x: compiled(x)), linear(x, layer.weight))
    assert (usage.ran, usage.left) == (1, {NO_GRAPH: 1, "no row has this problem": 1})
    assert "fp16 64x32, at 3 tokens" in str(usage)
