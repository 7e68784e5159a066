"""Each test runs on the stand-in with tensors in host memory, and on the card if there is one.

Unless a test says otherwise, every call counts as long, so that plans run outside a graph.
"""

import copy
import io
import threading
import warnings
from types import SimpleNamespace

import pytest

from tests.cpp import need_extra
from tests.standins.gpu import TARGET
from tests.standins.library import FAST
from tests.standins.results import generate, make_result
from tuner import InputError, backends, restore_linears, switch_linears
from tuner.backends.runner import Runner
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem

torch = need_extra("torch")
transformers = need_extra("transformers")

CONFIG = """
    dtype: fp16
    tokens: [1, 4..11]
    layers:
      - {name: a, in_features: 32, out_features: 64, epilogue: bias}
      - {name: b, in_features: 64, out_features: 48, epilogue: bias, weight_layout: in_out}
      - {name: c, m: 16, n: [1, 4, 6, 11], k: 48, transa: T}
      - {name: unbeaten, in_features: 16, out_features: 16}
      - {name: single, in_features: 16, out_features: 8, dtype: fp32}
"""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, use_backend, monkeypatch):
    if request.param == "cpu":
        use_backend()
        request.getfixturevalue("torch_on_cpu")
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 0)
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param


@pytest.fixture
def table(device, write_config, tmp_path, import_file):
    backend = backends.open_backend()

    def result_of(call):
        plan = backend.blas.bind(call.problem, 0).unsplit(16) if device == "cuda" else FAST
        wrong = call.layer == "c" and call.problem.n == 6
        plan = DEFAULT if call.layer == "unbeaten" else plan
        return make_result(call.problem, plan, default_is_wrong=wrong)

    generate(write_config(CONFIG), tmp_path, result_of, [backend.target])
    return import_file(tmp_path / "model.py")


@pytest.fixture
def launched(monkeypatch):
    """The arguments of every plan of ours that ran."""
    calls, launch = [], Runner.launch
    monkeypatch.setattr(Runner, "launch", lambda *x: (launch(*x), calls.append(x[2])))
    return calls


@pytest.fixture
def it(device, table, launched):
    nn, conv1d = torch.nn, transformers.pytorch_utils.Conv1D(48, 64)
    nn.init.normal_(conv1d.bias)
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), conv1d, nn.Linear(48, 16, bias=False))
    model.to(device, torch.float16)
    plain = copy.deepcopy(model)

    def input_of(*rows):
        return torch.randn(*rows, 32, device=device, dtype=torch.float16)

    def launches(run, x, reference=plain):
        launched.clear()
        got = run(x)
        torch.testing.assert_close(got, reference(x), atol=5e-3, rtol=5e-3)
        return len(launched)

    outcome = switch_linears(model, table)
    with torch.no_grad():
        yield SimpleNamespace(**locals())


@pytest.mark.parametrize(
    ("rows", "ours"),
    [((), 3), ((1, 1), 3), ((2, 3), 3), ((11,), 3), ((5,), 2), ((3,), 0), ((12,), 0)],
)
def test_tuned_counts_are_ours_and_the_rest_pytorchs(it, rows, ours):
    assert it.launches(it.model, it.input_of(*rows)) == ours


def test_short_calls_are_ours_only_in_a_graph(it, monkeypatch, tmp_path, import_file):
    between = [Problem.of(64, n, 48, "N").nominal_us for n in (6, 7)]
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", sum(between) / 2)
    switch_linears(it.model, import_file(tmp_path / "model.py"))
    x = it.input_of(4)
    assert torch.equal(it.model(x), it.plain(x)) and not it.launched
    # At 6 tokens the last layer's default is wrong, and at 11 the second layer is long.
    assert [it.launches(it.model, it.input_of(n)) for n in (6, 11)] == [1, 1]

    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 1)  # the legacy stream
    switch_linears(it.model, import_file(tmp_path / "model.py"))
    assert it.launches(it.model, x) == 0
    monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: True)
    switch_linears(it.model, import_file(tmp_path / "model.py"))
    assert [it.launches(it.model, it.input_of(n)) for n in (4, 3)] == [3, 0]


def test_restoring(it):
    assert it.outcome.layers == ("0", "2", "3") and not it.outcome.left
    assert it.model.state_dict().keys() == it.plain.state_dict().keys()
    assert switch_linears(it.model, it.table) == it.outcome
    restore_linears(it.model)
    assert it.launches(it.model, it.input_of(4)) == 0
    assert [*map(type, it.model)] == [*map(type, it.plain)]


@pytest.mark.parametrize("learns", ["0.weight", "0.bias", "x"])
def test_gradients_are_pytorchs(it, learns):
    gradients = []
    for model in (it.model, it.plain):
        model.requires_grad_(False)
        x = torch.ones_like(it.input_of(4))
        leaf = (x if learns == "x" else model.get_parameter(learns)).requires_grad_()
        with torch.enable_grad():
            gradients += torch.autograd.grad(model(x).sum(), leaf)
    assert not it.launched and torch.equal(*gradients)


def test_a_frozen_model_needs_no_no_grad(it):
    with torch.enable_grad():
        assert it.launches(it.model.requires_grad_(False), it.input_of(4)) == 3


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_transforms_and_tracers_see_pytorchs_call(it):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, other = it.input_of(4), it.input_of(4)
    assert it.launches(torch.vmap(it.model), it.input_of(2, 4)) == 0
    tangents = [torch.func.jvp(model, (x,), (other,))[1] for model in (it.model, it.plain)]
    assert torch.equal(*tangents)
    with torch.autograd.forward_ad.dual_level():
        dual = it.model(torch.autograd.forward_ad.make_dual(x, other))
        assert torch.equal(torch.autograd.forward_ad.unpack_dual(dual).tangent, tangents[0])
    assert it.launches(make_fx(it.model)(x), other) == 0
    assert it.launches(torch.jit.trace(it.model, x, check_trace=False), other) == 0
    for strict in (False, True):
        assert it.launches(torch.export.export(it.model, (x,), strict=strict).module(), other) == 0


def test_inputs_that_no_plan_was_tuned_for(it):
    layer, plain = it.model[0], it.plain[0]
    strided = it.input_of(4, 2)[:, 0]
    misaligned = it.input_of(5).flatten()[1 : 1 + 4 * 32].view(4, 32)
    for x in (strided, misaligned, torch._neg_view(it.input_of(4)), it.input_of(0)):
        assert it.launches(layer, x, plain) == 0
    assert it.launches(lambda x: layer(input=x), it.input_of(4), plain) == 1
    for wrong in (it.input_of(4).view(8, 16), it.input_of(4).float()):
        with pytest.raises(RuntimeError):
            layer(wrong)


@pytest.mark.parametrize(
    ("change", "ours"),
    [
        (lambda x: x.weight.mul_(2), 1),
        (lambda x: setattr(x.weight, "data", x.weight.flip(0)), 1),
        (lambda x: setattr(x.weight, "data", x.weight.t().contiguous().t()), 0),
        (lambda x: setattr(x, "bias", None), 0),
        (lambda x: [setattr(p, "data", p[:16]) for p in x.parameters()], 0),
        (
            lambda x: torch.nn.utils.parametrize.register_parametrization(
                x, "bias", torch.nn.Tanh()
            ),
            0,
        ),
        (lambda x: x.bfloat16(), 0),
    ],
)
def test_a_layer_may_change_after_the_switch(it, change, ours):
    layer, plain = it.model[0], it.plain[0]
    layer(it.input_of(4))
    change(layer), change(plain)
    assert it.launches(layer, it.input_of(4).to(layer.weight.dtype), plain) == ours


def test_copies_are_plain(it):
    file = io.BytesIO()
    torch.save(it.model, file)
    copies = copy.deepcopy(it.model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    it.model[0].weight.zero_()
    for model in copies:
        assert it.launches(model, it.input_of(4)) == 0
        switch_linears(model, it.table)
        assert it.launches(model, it.input_of(4)) == 3


def test_a_data_parallel_replica_reads_its_own_weights(it):
    replica = it.model[0]._replicate_for_data_parallel()
    replica.weight, replica.bias = -it.plain[0].weight, -it.plain[0].bias
    assert it.launches(replica, it.input_of(4), lambda x: -it.plain[0](x)) == 0


def test_a_layer_that_was_wrapped_meanwhile_is_restored(it):
    layer, inner = it.model[0], it.model[0].forward
    layer.forward = lambda x: inner(x)
    assert it.launches(it.model, it.input_of(4)) == 3
    restore_linears(it.model)
    assert it.launches(it.model, it.input_of(4)) == 0


def test_a_function_mode_sees_its_calls(it):
    class Zeros(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            y = function(*arguments, **keywords or {})
            return 0 * y if function is torch.nn.functional.linear else y

    with Zeros():
        assert not it.model(it.input_of(4)).any()
    with torch.device(it.device):
        assert it.launches(it.model, it.input_of(4)) == 3


def test_another_thread(it):
    x, outputs = it.input_of(4), []
    thread = threading.Thread(target=torch.no_grad()(lambda: outputs.append(it.model(x))))
    thread.start(), thread.join()
    assert it.launches(lambda _: outputs[0], x) == 0


def test_fp32_plans_do_not_stand_in_for_tf32(it, request):
    layer = torch.nn.Linear(16, 8, bias=False, device=it.device)
    x, plain = torch.randn(4, 16, device=it.device), copy.deepcopy(layer)
    switch_linears(layer, it.table)
    assert it.launches(layer, x, plain) == 1
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    assert it.launches(layer, x, plain) == 0


def test_routes_are_bounded(it, monkeypatch):
    monkeypatch.setattr("tuner.runtime.dispatch.MAX_ROUTES", 2)
    assert [it.launches(it.model, it.input_of(n)) for n in (4, 6, 4, 11, 6)] == [3] * 5


def test_what_is_left_says_why(it):
    class Scaled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    linear = torch.nn.Linear
    layers = {
        "unbeaten": linear(16, 16, bias=False),
        "unbiased": linear(32, 64, bias=False),
        "own": Scaled(32, 64),
        "normed": torch.nn.utils.parametrizations.weight_norm(linear(32, 64)),
    }
    model = torch.nn.ModuleDict(layers).to(it.device, torch.float16)
    model["absent"] = linear(32, 64, device="meta")
    with pytest.warns(UserWarning, match="0 of 5 linear layers switched"):
        left = switch_linears(model, it.table).left
    assert left == {
        "unbeaten": "nothing beat the default",
        "unbiased": "the table has no layer of fp16 out_in, 64x32, "
        "with epilogue none and no residual",
        "own": "it has a forward of its own",
        "normed": "its weight or bias is quantised, sharded or computed",
        "absent": "its weight is not on a GPU",
    }


def test_another_cards_table_switches_nothing(it, write_config, tmp_path, import_file):
    other = type(TARGET)(**vars(TARGET) | {"device": "Another GPU"})
    generate(write_config(CONFIG), tmp_path, targets=[other])
    with pytest.warns(UserWarning) as caught:
        outcome = switch_linears(it.model, import_file(tmp_path / "model.py"))
    assert "--cublas torch" in str(caught[0].message) and "no table for" in outcome.left["0"]
    assert it.launches(it.model, it.input_of(4)) == 0


def test_wrong_arguments(it):
    with pytest.raises(InputError, match="not a module that gemm-tuner generated"):
        switch_linears(it.model, torch)
    with pytest.raises(InputError, match=r"must be a torch\.nn\.Module"):
        switch_linears("model", it.table)


def test_inductor(it):
    compiled = torch.compile(it.model, fullgraph=True)
    assert it.launches(compiled, it.input_of(4)) == 3
    restore_linears(it.model)
    assert it.launches(compiled, it.input_of(4)) == 0
    switch_linears(it.model, it.table)
    assert it.launches(compiled, it.input_of(4)) == 3


def compile_counting(model, graphs, **options):
    def backend(graph, _):
        graphs.append(graph.code.count("gemm_tuner.layer.default("))
        return graph

    return torch.compile(model, backend=backend, fullgraph=True, **options)


def test_a_compiled_graph_keeps_untuned_shapes_and_gradients(it):
    graphs = []
    compiled = compile_counting(it.model, graphs, dynamic=False)
    assert [it.launches(compiled, it.input_of(n)) for n in (4, 5, 3)] == [3, 2, 0]
    with torch.enable_grad():
        assert compiled(it.input_of(4)).requires_grad
    assert graphs == [3, 2, 0, 0]


def test_a_compilation_that_loses_the_gain_says_why(it):
    graphs = []
    compiled = compile_counting(it.model.eval(), graphs, dynamic=False)
    with torch.enable_grad(), pytest.warns(UserWarning, match="compiled untuned: it needs a grad"):
        compiled(it.input_of(4))
    assert graphs == [0]


def test_a_dynamic_count_compiles_once(it):
    graphs = []
    compiled = compile_counting(it.model, graphs, dynamic=True)
    assert [it.launches(compiled, it.input_of(n)) for n in (4, 5, 3, 40)] == [3, 2, 0, 0]
    assert graphs == [3]


def test_like_blocks_share_one_compilation(it):
    graphs, twin = [], copy.deepcopy(it.plain)
    switch_linears(twin, it.table)
    twin[0].weight.neg_()
    call = compile_counting(lambda model, x: model(x), graphs)
    assert it.launches(lambda x: call(it.model, x), it.input_of(4)) == 3
    assert it.launches(lambda x: call(twin, x), it.input_of(4), twin) == 6
    assert graphs == [3]


def test_a_capture_that_loses_the_gain_says_why(it, monkeypatch, tmp_path, import_file):
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 1)
    monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: True)
    switch_linears(it.model, import_file(tmp_path / "model.py"))
    with torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("error")
        it.model.train()(it.input_of(4)), it.model.eval()(it.input_of(3))
        with pytest.warns(UserWarning, match=r"captured untuned: it needs a gradient.*no_grad"):
            assert it.launches(it.model, it.input_of(4)) == 0


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered")
def test_a_replaced_product_is_honoured(it):
    layer, x = it.model[3], torch.ones(4, 48, device=it.device, dtype=torch.float16)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("aten::mm", lambda a, b: a.new_zeros(len(a), b.size(1)), it.device.upper())
        assert not layer(x).any() and not it.launched
    assert it.launches(layer, x, it.plain[3]) == 1


def test_a_layer_that_was_parametrised_meanwhile_is_restored(it):
    layer = torch.nn.utils.parametrizations.weight_norm(it.model[0])
    restore_linears(it.model)
    torch.nn.utils.parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is torch.nn.Linear


def test_every_exported_name_can_be_imported():
    exec("from tuner import *", names := {})
    assert {"GemmTest", "switch_linears", "use_tables"} <= names.keys()
