"""FP8 checkpoints as transformers loads them: on the emulator, and on the card if there is one."""

import copy
import warnings

import pytest

from tests.cpp import need_extra
from tests.pytorch.conftest import AS_IT_IS, ROUNDED, UNTUNED
from tests.pytorch.saved_models import error, load, save_llama, saved_again, twin_of
from tests.standins.library import request_for
from tests.standins.results import beaten, generate
from tuner import InputError, Runtime, backends, pack, restore_linears, switch_linears
from tuner.backends.runner import Runner
from tuner.core.plans.plan import kernels_of
from tuner.core.plans.sharing import Sharing
from tuner.kernels.linear import scale_modes

torch = need_extra("torch")

WEIGHTS_ALONE = {
    "targets": ["Linear"],
    "weights": {"num_bits": 8, "type": "float", "strategy": "channel"},
}
SCHEMES = {x: x for x in ("FP8_DYNAMIC", "FP8_BLOCK", "FP8")} | {"weights": WEIGHTS_ALONE}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {name: save_llama(x, tmp_path_factory.mktemp(name)) for name, x in SCHEMES.items()}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_pack_gives_the_librarys_own_decompression(saved, scheme):
    model, twin = load(saved[scheme], "cpu"), twin_of(saved[scheme], "cpu")
    layers = {name: x for name, x in model.named_modules() if hasattr(x, "weight_scale")}
    assert len(layers) == 7
    for name, layer in layers.items():
        packed = pack("compressed-tensors", **layer.state_dict())
        assert packed.quantization == ("fp8_block" if "BLOCK" in scheme else "fp8_channel")
        scales = packed.scales
        if "BLOCK" in scheme:
            scales = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
        ours = packed.weight.float() * scales[: layer.out_features, : layer.in_features]
        assert torch.equal(ours.bfloat16(), twin.get_submodule(name).weight)


@pytest.mark.parametrize("scheme", ["FP8_DYNAMIC", "FP8_BLOCK", "weights"])
def test_a_saved_model_switches_and_matches_its_twin(saved, device, table_for, scheme):
    model, twin = load(saved[scheme], device), twin_of(saved[scheme], device)
    state = copy.deepcopy(model.state_dict())
    assert len(switch_linears(model, table_for(saved[scheme])).layers) == 7
    for tokens in (AS_IT_IS, ROUNDED, UNTUNED):
        ids = torch.arange(tokens, device=device)[None]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            off = error(model(ids).logits, twin(ids).logits)
        assert any("the default ran" in str(x.message) for x in caught) == (tokens == UNTUNED)
        rounds = tokens == ROUNDED and scheme != "weights"
        assert 2**-6 * rounds <= off < 7**0.5 * (2**-5 if rounds else 2**-7)
    assert all(torch.equal(x.float(), state[key].float()) for key, x in model.state_dict().items())


def test_a_restored_or_copied_model_is_the_librarys_again(saved, device, table_for, tmp_path):
    model, untouched = (load(saved["FP8_DYNAMIC"], device) for _ in range(2))
    table, ids = table_for(saved["FP8_DYNAMIC"]), torch.arange(AS_IT_IS, device=device)[None]
    switch_linears(model, table)
    assert len(switch_linears(model, table).layers) == 7
    model(ids)
    copied = copy.deepcopy(model)
    hook = model.model.layers[0].mlp.up_proj.register_forward_pre_hook(lambda *_: 1 / 0)
    restore_linears(model)
    hook.remove()
    for each in (model, copied):
        assert torch.equal(each(ids).logits, untouched(ids).logits)
        assert error(saved_again(each, tmp_path, device)(ids).logits, untouched(ids).logits) < 2**-4
    assert len(switch_linears(copied, table).layers) == 7
    with pytest.warns(UserWarning, match="switch a model before its first call"):
        switch_linears(model, table)


def test_layers_that_the_table_lacks_stay_compressed(saved, device, table_for, tmp_path):
    model, table = load(saved["FP8_DYNAMIC"], device), table_for(saved["FP8_DYNAMIC"])
    rows = tuple(row for row in table.tables[0].rows if row.problem.m == 256)
    table.tables[0].rows = rows
    with pytest.warns(UserWarning, match="2 compressed layers were not switched"):
        outcome = switch_linears(model, table)
    assert "no layer of fp8_channel*bf16" in outcome.left["model.layers.0.self_attn.k_proj"]
    ids = torch.arange(AS_IT_IS, device=device)[None]
    right = twin_of(saved["FP8_DYNAMIC"], device)(ids).logits
    assert error(model(ids).logits, right) < 2**-4
    assert error(saved_again(model, tmp_path, device)(ids).logits, right) < 2**-4


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [("", torch.nn.Module.bfloat16, "were cast or moved"), ("model", id, "switch the whole model")],
)
def test_a_model_that_is_cast_or_widened_is_right_and_says_so(
    saved, device, table_for, part, change, words
):
    model, ids = load(saved["FP8_DYNAMIC"], device), torch.arange(AS_IT_IS, device=device)[None]
    switch_linears(model.get_submodule(part), table_for(saved["FP8_DYNAMIC"]))
    change(model)
    with pytest.warns(UserWarning, match=words):
        assert error(model(ids).logits, twin_of(saved["FP8_DYNAMIC"], device)(ids).logits) < 2**-6


def test_x_is_not_rounded_for_a_checkpoint_that_does_not_expect_it(saved, device, table_for):
    with pytest.warns(UserWarning, match="with `quantize_inputs: false`"):
        switch_linears(load(saved["weights"], device), table_for(saved["FP8_DYNAMIC"]))


@pytest.fixture(params=["FP8Linear", "CompressedTensorsFP8Linear"])
def own_class(request, saved, device, table_for):
    """A layer of a class whose own forward needs the Hub or a GPU, and what it stands for."""
    from transformers.integrations import compressed_tensors, finegrained_fp8

    scheme = "FP8_BLOCK" if request.param == "FP8Linear" else "FP8_DYNAMIC"
    source = load(saved[scheme], device).model.layers[0].mlp.up_proj
    if request.param == "FP8Linear":
        layer = finegrained_fp8.FP8Linear(256, 256, block_size=(128, 128))
        state = {"weight_scale_inv": source.weight_scale}
    else:
        layer = compressed_tensors.CompressedTensorsFP8Linear(256, 256)
        state = {"weight_scale": source.weight_scale.t()}
    layer.to(device).eval().load_state_dict(state | {"weight": source.weight})
    assert switch_linears(layer, table_for(saved[scheme])).layers == ("",)
    x = torch.randn(AS_IT_IS, 256, device=device, dtype=torch.bfloat16)
    return layer, x, twin_of(saved[scheme], device).model.layers[0].mlp.up_proj(x)


def test_transformers_own_classes_run_our_plans_however_they_are_called(own_class, monkeypatch):
    (layer, x, right), plans, launch = own_class, [], Runner.launch
    monkeypatch.setattr(Runner, "launch", lambda *x: (launch(*x), plans.extend(kernels_of(x[1]))))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for y in (layer(x), layer(x.t().contiguous().t()), layer(x[None])[0], compiled(x)):
        assert error(y, right) < 2**-7
    assert [x.stem for x in plans] == ["small_batch"] * 4 and layer(x[:0]).shape == (0, 256)


@pytest.mark.parametrize(("tokens", "has_tail"), [(1, True), (3, False), (5, True)])
def test_an_output_that_we_allocate_has_room_for_padded_tokens(
    saved, device, tmp_path, import_file, monkeypatch, tokens, has_tail
):
    """One token does not tell y's stride, and 5 pad to 8, which is beyond their row."""
    layer = "{name: up, in_features: 256, out_features: 256, quantization: fp8_block}"
    (config := tmp_path / "model.yaml").write_text(f"dtype: bf16\ntokens: 1..7\nlayers: [{layer}]")

    def result_of(call):
        plan = scale_modes.plan(request_for(call.problem, ragged=True), direct=True)
        return beaten(call.problem, plan)

    generate(config, tmp_path, result_of, [backends.open_backend().target])
    table, tails, shares = import_file(tmp_path / "model.py"), [], Sharing.shares
    up, twin = (f(saved["FP8_BLOCK"], device).model.layers[0].mlp.up_proj for f in (load, twin_of))
    x = torch.randn(1, tokens, 256, device=device, dtype=torch.bfloat16)
    switch_linears(up, table)
    launch = Runner.launch
    with Runtime(table, mode="insist") as rt:
        packed = pack("compressed-tensors", **up.state_dict())
        calls = [lambda: up(x), *[lambda: rt.linear("up", x, packed)] * (device == "cuda")]
        for call in calls:
            call()  # the first also prepares every step
            with monkeypatch.context() as patch:
                # A runner works out a plan's shares only once, unless it is made to forget them.
                patch.setattr(Runner, "launch", lambda *x: (x[0]._ready.clear(), launch(*x)))
                patch.setattr(Sharing, "shares", lambda *x: tails.extend(shares(*x)) or shares(*x))
                y = call()
            assert y.shape == x.shape and error(y, twin(x)) < 2**-4
    assert [x.is_tail for x in tails] == [has_tail] * len(calls)


def test_a_cast_of_transformers_own_classes_is_refused(own_class):
    """Their own forward would multiply by the weight without its scales."""
    layer, x, _ = own_class
    with pytest.raises(InputError, match=r"has become torch\.bfloat16; do not cast"):
        layer.bfloat16()(x)


def test_x_is_not_rounded_for_fbgemm_which_would_clip_it(saved, device, table_for):
    from transformers.integrations.fbgemm_fp8 import FbgemmFp8Linear

    source = load(saved["FP8_DYNAMIC"], device).model.layers[0].mlp.up_proj
    layer = FbgemmFp8Linear(256, 256, bias=False).to(device).eval()
    layer.load_state_dict(source.state_dict())
    layer.input_scale_ub.fill_(1200)
    with pytest.warns(UserWarning, match="with `quantize_inputs: false`"):
        assert not switch_linears(layer, table_for(saved["FP8_DYNAMIC"])).layers
    assert switch_linears(layer, table_for(saved["weights"])).layers == ("",)
    x = torch.randn(ROUNDED, 256, device=device, dtype=torch.bfloat16)
    x[:, 0] = 3000
    right = x.float() @ (source.weight.float() * source.weight_scale.float()).T
    assert error(layer(x), right) < 2**-8


def test_new_scales_are_seen(own_class):
    layer, x, right = own_class
    layer.load_state_dict({k: 2 * v if "scale" in k else v for k, v in layer.state_dict().items()})
    assert error(layer(x), 2 * right) < 2**-7


def test_a_call_that_no_plan_can_make_is_right_and_says_why(own_class):
    layer, x, right = own_class
    with pytest.warns(UserWarning, match="not as tuned"):
        assert error(layer(x.float()), right) < 2**-7
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs a gradient"):
        layer(x.requires_grad_()).sum().backward()
    assert x.grad.any()
