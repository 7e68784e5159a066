"""A switched layer computes with the tensors that it has now, however they came to it."""

import copy
import warnings
from functools import cache

import pytest

from tests.cpp import need_extra
from tests.pytorch.conftest import AS_IT_IS as TUNED
from tests.pytorch.saved_models import error, load, save_llama, saved_again, twin_of
from tuner import InputError, restore_linears, switch_linears
from tuner.backends.runner import Runner
from tuner.runtime.tables import load_once

torch = need_extra("torch")
parametrize = need_extra("torch.nn.utils.parametrize")
table_on = need_extra("tuner.pytorch.table").table_on

# The scales are by channel, by tensor, by block and by group.
FP8 = ["FP8_DYNAMIC", "FP8", "FP8_BLOCK"]
SCHEMES, CLOSE = [*FP8, "W4A16_ASYM"], 2**-7
emulator_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(scheme):
        changes = {"num_key_value_heads": 2, "mlp_bias": True, "attention_bias": True}
        return save_llama(scheme, tmp_path_factory.mktemp("saved"), **changes)

    return save


class Case:
    def __init__(self, folder, device, table):
        self.model, self.table = load(folder, device), table
        self.layer = self.model.model.layers[0].mlp.up_proj
        self.state = copy.deepcopy(self.layer.state_dict())
        self.scales = self.layer.weight_scale  # as a program may hold it from before
        self.weight = twin_of(folder, device).model.layers[0].mlp.up_proj.weight.float()
        self.x = torch.randn(TUNED, 256, device=device, dtype=torch.bfloat16)
        assert len(switch_linears(self.model, table).layers) == 7

    def is_scaled_by(self, factor, y):
        """The bias is scaled along with the weight."""
        return error(y, factor * (self.x.float() @ self.weight.T + self.state["bias"])) < CLOSE

    def doubled(self):
        return {name: 2 * self.state[name] for name in ("weight_scale", "bias")}


@pytest.fixture
def case(saved, device, table_for, scheme):
    return Case(saved(scheme), device, table_for(saved(scheme), [TUNED]))


class Double(torch.nn.Module):
    def forward(self, x):
        return 2 * x


def scattered(x):
    """Returns the same values, neither contiguous nor aligned."""
    return torch.stack([x, x], -1)[..., 1]


def replace_data(layer, name, new):
    getattr(layer, name).data = new


CHANGES = {
    "in place": lambda layer, name, new: getattr(layer, name).mul_(2),
    "through data": lambda layer, name, new: getattr(layer, name).data.copy_(new),
    "loaded": lambda layer, name, new: layer.load_state_dict({name: new}, strict=False),
    "loaded by assignment": lambda layer, name, new: layer.load_state_dict(
        {name: new}, False, True
    ),
    "new data": replace_data,
    "scattered": lambda layer, name, new: replace_data(layer, name, scattered(new)),
    "assigned": lambda layer, name, new: setattr(layer, name, torch.nn.Parameter(new)),
}
IN_PLACE = [*CHANGES][:3]


@emulator_only
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.filterwarnings("error:a switched layer")
def test_new_scales_and_biases_run_the_plan_and_outlast_the_switch(case):
    layer, x, compiled = case.layer, case.x, torch.compile(case.layer, backend="aot_eager")
    assert case.is_scaled_by(2, torch.func.functional_call(layer, case.doubled(), (x,)))
    for how, change in CHANGES.items():
        assert case.is_scaled_by(1, layer(x)) and case.is_scaled_by(1, compiled(x)), how
        for name, new in case.doubled().items():
            change(layer, name, new)
        assert case.is_scaled_by(2, layer(x)) and case.is_scaled_by(2, compiled(x)), how
        states = [layer.state_dict(), dict(copy.deepcopy(layer).named_parameters())]
        restore_linears(case.model)
        for state in (*states, dict(layer.named_parameters())):
            for name, right in (case.state | case.doubled()).items():
                assert (state[name].dtype, state[name].shape) == (right.dtype, right.shape), how
                assert torch.equal(state[name].float(), right.float()), how
        layer.load_state_dict(case.state)
        switch_linears(case.model, case.table)

    for name in case.doubled():
        parametrize.register_parametrization(layer, name, Double())
    assert case.is_scaled_by(2, layer(x))


@pytest.mark.parametrize("scheme", FP8)
def test_a_graph_sees_scales_that_change_in_place(case, device, monkeypatch):
    """The stand-in has no graphs, so there the launch is made again with the same addresses."""
    layer, launches, launch = case.layer, [], Runner.launch
    monkeypatch.setattr(Runner, "launch", lambda *x: (launches.append(x), launch(*x)))
    y, replay = layer(case.x), lambda: launch(*launches[0])
    if device == "cuda":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y, replay = layer(case.x), graph.replay
    assert layer.weight_scale is case.scales
    for how in IN_PLACE:
        layer.load_state_dict(case.state)
        for name, new in case.doubled().items():
            CHANGES[how](layer, name, new)
        replay()
        assert case.is_scaled_by(2, y), how
    restore_linears(case.model)
    assert layer.weight_scale is case.scales


@emulator_only
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_model_that_is_moved_or_cast_uses_its_new_scales(case, tmp_path):
    layer, x = case.layer, case.x
    case.model._apply(torch.clone)  # as a move there and back does
    layer.weight_scale.mul_(2), layer.bias.mul_(2)
    assert case.is_scaled_by(2, layer(x))
    again = saved_again(case.model, tmp_path, "cpu").model.layers[0].mlp.up_proj
    assert torch.equal(again.weight_scale, case.doubled()["weight_scale"])
    layer.float()
    layer.weight_scale.mul_(2), layer.bias.mul_(2)
    with pytest.warns(UserWarning, match="were cast or moved"):
        assert case.is_scaled_by(4, layer(x.float()))
    restore_linears(case.model)
    assert layer.weight_scale.dtype is torch.float32
    assert layer.weight_scale.shape == case.state["weight_scale"].shape


@emulator_only
@pytest.mark.parametrize("scheme", ["FP8_DYNAMIC"])
def test_given_scales_get_their_gradient(case):
    scales = case.state["weight_scale"].clone().requires_grad_()
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs a gradient"):
        given = {"weight_scale": scales, "bias": case.state["bias"]}
        torch.func.functional_call(case.layer, given, (case.x,)).sum().backward()
    assert error(scales.grad, case.state["weight"].float() @ case.x.float().sum(0)[:, None]) < 2**-6


@emulator_only
@pytest.mark.parametrize(
    ("scheme", "name"), [("FP8_BLOCK", "weight_scale"), ("W4A16_ASYM", "weight_zero_point")]
)
def test_what_cannot_be_read_is_refused(case, name):
    with pytest.raises(InputError, match=f"{name} .*; switch"):
        torch.func.functional_call(case.layer, {name: case.state[name].flatten()}, (case.x,))
    assert case.is_scaled_by(1, case.layer(case.x))


@emulator_only
@pytest.mark.parametrize("scheme", ["FP8"])
def test_a_model_is_switched_and_restored_in_inference_mode(case):
    with torch.inference_mode():
        switch_linears(case.model, case.table)
    case.layer.weight_scale.mul_(2), case.layer.bias.mul_(2)
    assert case.is_scaled_by(2, case.layer(case.x))
    with torch.inference_mode():
        restore_linears(case.model)
        case.model._apply(torch.clone)  # its tensors are now inference tensors
    switch_linears(case.model, case.table)
    with warnings.catch_warnings(action="error"):
        assert case.is_scaled_by(2, case.layer(case.x))


@emulator_only
@pytest.mark.parametrize("scheme", ["FP8_DYNAMIC"])
@pytest.mark.parametrize("overlap", [False, True])
def test_under_overlap_a_kernel_never_follows_the_copy_of_its_scales(case, monkeypatch, overlap):
    monkeypatch.setattr(table_on(load_once(case.table), -1), "overlap", overlap)

    def last_kernel(given):
        with torch.profiler.profile() as profile:
            torch.func.functional_call(case.layer, given, (case.x,))
        names = (event.name for event in profile.events())
        return [name for name in names if name in ("aten::copy_", "aten::fill_")][-1:]

    assert last_kernel({}) == []
    assert last_kernel(case.doubled()) == ["aten::fill_" if overlap else "aten::copy_"]
