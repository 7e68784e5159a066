"""4-bit checkpoints as transformers loads them: on the emulator, and on any card."""

import copy
import gc
import io
import warnings
import weakref
from functools import cache

import pytest

from tests.cpp import need_extra
from tests.pytorch.conftest import AS_IT_IS as TUNED
from tests.pytorch.conftest import UNTUNED
from tests.pytorch.saved_models import error, load, save_llama, saved_again, twin_of
from tuner import InputError, Runtime, pack, restore_linears, switch_linears
from tuner.backends.runner import Runner
from tuner.core.plans.plan import kernels_of

torch = need_extra("torch")

BY_CHANNEL = {"num_bits": 4, "strategy": "channel", "symmetric": False}
# Each has one kind of matrix or two, so few kernels are compiled.
SQUARE = {"num_key_value_heads": 2}
MODELS = {
    "symmetric": ("W4A16", SQUARE),
    "asymmetric": ("W4A16_ASYM", SQUARE),
    "other weights": ("W4A16_ASYM", SQUARE | {"seed": 1}),
    "one group": ("W4A16", SQUARE | {"hidden_size": 128, "intermediate_size": 128}),
    "channel": (
        {"targets": ["Linear"], "weights": BY_CHANNEL},
        SQUARE | {"dtype": "float16", "mlp_bias": True},
    ),
    "mxfp4": ("MXFP4A16", SQUARE),
    "W4A8": ("W4A8", SQUARE),
    "W8A16": ("W8A16", SQUARE),
}
CLOSE = 7**0.5 * 2**-7  # for seven layers
emulator_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(name):
        scheme, changes = MODELS[name]
        return save_llama(scheme, tmp_path_factory.mktemp("saved"), **changes)

    return save


@pytest.fixture
def table(saved, table_for):
    return table_for(saved("asymmetric"), [TUNED])


@pytest.fixture
def model(saved, device, table):
    model = load(saved("asymmetric"), device)
    assert len(switch_linears(model, table).layers) == 7
    return model


def logits(model, tokens=TUNED):
    return model(torch.arange(tokens, device=model.device)[None]).logits


def is_same(state, right):
    return [*state] == [*right] and all(
        x.dtype == right[key].dtype and torch.equal(x, right[key]) for key, x in state.items()
    )


def bytes_in(model):
    """Wherever a layer keeps a tensor."""
    owns = ({**vars(x), **x._parameters, **x._buffers} for x in model.modules())
    return sum(x.nbytes for own in owns for x in own.values() if torch.is_tensor(x))


@pytest.mark.parametrize("name", ["symmetric", "asymmetric", "one group", "channel", "mxfp4"])
def test_a_saved_model_switches_and_matches_its_twin(saved, device, table_for, name):
    model, twin = load(saved(name), device), twin_of(saved(name), device)
    state, size = copy.deepcopy(model.state_dict()), bytes_in(model)
    stored = weakref.ref(model.model.layers[0].mlp.up_proj.weight_packed)
    assert len(switch_linears(model, table_for(saved(name), [TUNED])).layers) == 7
    for tokens in (TUNED, UNTUNED):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert error(logits(model, tokens), logits(twin, tokens)) < CLOSE
        causes = [str(x.message) for x in caught if "a switched layer" in str(x.message)]
        assert {"the default ran" in x for x in causes} == ({True} if tokens == UNTUNED else set())
    assert is_same(model.state_dict(), state)
    gc.collect()
    assert stored() is None and bytes_in(model) < 1.02 * size

    up, right = (x.model.layers[0].mlp.up_proj for x in (model, twin))
    with pytest.warns(UserWarning, match="its weight was read"):
        assert up.weight.dtype == right.weight.dtype and torch.equal(up.weight, right.weight)


@emulator_only
def test_an_assigned_weight_needs_another_switch(saved, device, table, model):
    other = load(saved("other weights"), device)
    up, new = (x.model.layers[0].mlp.up_proj for x in (model, other))
    up.weight_packed = weight = new.weight_packed
    for use in (lambda: logits(model), lambda: model.load_state_dict(other.state_dict())):
        with pytest.raises(InputError, match="weight_packed was assigned after the switch"):
            use()
    assert len(switch_linears(model, table).layers) == 7
    assert torch.equal(up.state_dict()["weight_packed"], weight)


@emulator_only
def test_scales_of_another_size_never_reach_a_kernel(model, device):
    up = model.model.layers[0].mlp.up_proj
    up.weight_scale = torch.nn.Parameter(up.weight_scale[:1].clone())
    with pytest.warns(UserWarning, match="not as tuned"), pytest.raises(RuntimeError):
        logits(model)


@emulator_only
@pytest.mark.parametrize("strict", [True, False])
def test_an_exported_program_has_no_operator_of_ours(model, device, strict):
    up, x = model.model.layers[0].mlp.up_proj, torch.randn(TUNED, 256).bfloat16()
    with pytest.warns(UserWarning, match="being exported"):
        program = torch.export.export(up, (x,), strict=strict)
    assert "gemm_tuner" not in program.graph_module.code
    assert error(program.module()(x), up(x)) < CLOSE


def pickled(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_what_leaves_a_switched_model_is_the_checkpoint(saved, device, table, model, tmp_path):
    untouched, ours = load(saved("asymmetric"), device), logits(model)
    state, right = copy.deepcopy(untouched.state_dict()), logits(untouched)
    others = [copy.deepcopy(model), pickled(model), saved_again(model, tmp_path, device)]
    assert torch.equal(logits(model), ours)
    wrapped = model.model.layers[0].mlp.up_proj.forward
    with torch.inference_mode():
        restore_linears(model)
    x = torch.ones(TUNED, 256, device=device, dtype=torch.bfloat16)
    assert torch.equal(wrapped(x), untouched.model.layers[0].mlp.up_proj(x))
    model.load_state_dict(state)
    for each in (model, *others):
        assert is_same(dict(each.named_parameters()), state) and len([*each.buffers()]) == 2
        assert torch.equal(logits(each), right)
    for each in others[:2]:
        switch_linears(each, table)
        assert torch.equal(logits(each), ours)


@pytest.mark.parametrize("assign", [False, True])
def test_loaded_weights_are_seen_in_place(saved, device, model, assign):
    state, size = load(saved("other weights"), device).state_dict(), bytes_in(model)
    addresses = [x.data_ptr() for x in model.buffers()]
    model.load_state_dict(state, assign=assign)
    assert error(logits(model), logits(twin_of(saved("other weights"), device))) < CLOSE
    assert ([x.data_ptr() for x in model.buffers()], bytes_in(model)) == (addresses, size)

    key = "model.layers.0.mlp.up_proj.weight_packed"
    assert key in model.load_state_dict({}, strict=False).missing_keys
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(state | {key: state[key][:8]})
    assert is_same(model.state_dict(), state) and bytes_in(model) == size


@emulator_only
def test_a_part_of_a_model_is_left_to_the_librarys_hook(saved, device, table):
    model = load(saved("asymmetric"), device)
    with pytest.warns(UserWarning, match="0 of 7.*\n.*switch the whole model"):
        switch_linears(model.model, table)
    assert torch.equal(logits(model), logits(twin_of(saved("asymmetric"), device)))


@emulator_only
def test_layers_that_the_table_lacks_stay_compressed(saved, device, table_for, tmp_path):
    model, table = load(saved("channel"), device), table_for(saved("channel"), [TUNED])
    rows = tuple(row for row in table.tables[0].rows if row.problem.epilogue == "none")
    table.tables[0].rows = rows
    with pytest.warns(UserWarning, match="3 compressed layers were not switched"):
        outcome = switch_linears(model, table)
    assert "no layer of int4_channel_zp" in outcome.left["model.layers.0.mlp.up_proj"]
    right = logits(twin_of(saved("channel"), device))
    assert error(logits(model), right) < CLOSE
    assert torch.equal(logits(saved_again(model, tmp_path, device)), right)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("symmetric", "no layer of int4_g128*"), ("W4A8", "x to 8 bits"), ("W8A16", "8-bit numbers")],
)
@emulator_only
def test_other_formats_are_left_as_they_are(saved, device, table, name, reason):
    model = load(saved(name), device)
    state = copy.deepcopy(model.state_dict())
    with pytest.warns(UserWarning, match="0 of 8"):
        assert reason in switch_linears(model, table).left["model.layers.0.mlp.up_proj"]
    assert is_same(dict(model.named_parameters()), state)


@emulator_only
def test_an_awq_or_gptq_layer_is_listed(table):
    layer = torch.nn.Module()
    layer.register_buffer("qweight", torch.zeros(32, 8, dtype=torch.int32))
    with pytest.warns(UserWarning, match="0 of 1 linear layers.*\n.*tuner.pack"):
        switch_linears(layer, table)


@pytest.fixture
def up(saved, device, model):
    """A switched layer, an x for it, and what it should give."""
    x = torch.randn(TUNED, 256, device=device, dtype=torch.bfloat16)
    twin = twin_of(saved("asymmetric"), device)
    return model.model.layers[0].mlp.up_proj, x, twin.model.layers[0].mlp.up_proj(x)


def test_a_layer_runs_our_plans_however_it_is_called(up, monkeypatch):
    (layer, x, right), plans, launch = up, [], Runner.launch
    monkeypatch.setattr(Runner, "launch", lambda *x: (launch(*x), plans.extend(kernels_of(x[1]))))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for y in (layer(x), layer(x.t().contiguous().t()), layer(x[None])[0], compiled(x)):
        assert error(y, right) < 2**-7
    assert [x.stem for x in plans] == ["small_batch"] * 4 and layer(x[:0]).shape == (0, 256)


@emulator_only
def test_a_call_that_no_plan_can_make_is_right_and_says_why(up):
    layer, x, right = up
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    with pytest.warns(UserWarning, match="not as tuned"):
        assert error(compiled(x.float()), right) < 2**-7
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs a gradient"):
        layer(x.requires_grad_()).sum().backward()
    assert x.grad.any()
    with pytest.warns(UserWarning, match="were cast or moved"):
        assert error(layer.half()(x.detach()), right) < 2**-7


@emulator_only
def test_scales_that_are_not_aligned_are_copied(up):
    (layer, x, right), state = up, up[0].state_dict()
    scales = state["weight_scale"]
    state["weight_scale"] = torch.cat([scales[:1], scales])[1:]
    layer.load_state_dict(state, assign=True)
    assert layer.weight_scale.data_ptr() % 16 == 0 and error(layer(x), right) < 2**-7


@pytest.mark.parametrize("captured", [False, True])
def test_only_a_graph_keeps_our_order_alive_after_restoring(up, device, monkeypatch, captured):
    layer, x, right = up
    layer(x)
    if captured and device == "cuda":
        graph, y = need_extra("benchmarks.pytorch_step").capture(lambda: layer(x))
    elif captured:
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 1)
        monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: True)
        layer(x)
    ours = [weakref.ref(x) for x in layer.buffers()]
    restore_linears(layer)
    assert [x() is not None for x in ours] == [captured] * 2
    if captured and device == "cuda":
        graph.replay()
        assert error(y, right) < 2**-7


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_runtime_takes_what_pack_makes_on_the_gpu(up, table):
    layer, x, right = up
    with Runtime(table, mode="insist") as rt:
        y = rt.linear("mlp_up_proj", x, pack("compressed-tensors", **layer.state_dict()))
    assert error(y, right) < 2**-7
