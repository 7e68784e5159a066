"""transformers' experts modules, on the emulator."""

import copy
import functools
import warnings

import pytest

from tests.cpp import need_extra
from tests.pytorch.mixtures import error, write_table
from tuner import InputError, pack, restore_linears, switch_linears
from tuner.backends.runner import Runner
from tuner.packing.stacks import gate_rows_first

torch = need_extra("torch")
transformers = need_extra("transformers")
mixtures = need_extra("benchmarks.mixtures")
prune = need_extra("torch.nn.utils.prune")
held = need_extra("tuner.pytorch.switch.arrangement").held

pytestmark = pytest.mark.parametrize("device", ["cpu"], indirect=True)

TUNED, UNTUNED, CLOSE = 3, 2, 2**-6
SMALL = {"num_hidden_layers": 1, "hidden_size": 64, "vocab_size": 64, "num_experts_per_tok": 2}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8}
QWEN = SMALL | {"num_experts": 4, "moe_intermediate_size": 32}
GPT_OSS = SMALL | {"num_local_experts": 4, "intermediate_size": 32}
CONFIGS = {
    "qwen": lambda: mixtures.qwen3_30b_a3b(**QWEN),
    "gpt-oss": lambda: mixtures.gpt_oss_20b(**GPT_OSS, quantization_config={}),
    "mxfp4": lambda: mixtures.gpt_oss_20b(**GPT_OSS),
}
PATH = "model.layers.0.mlp.experts"


@pytest.fixture
def table_of(device, tmp_path, import_file):
    def make(config, counts=(TUNED,), unbeaten=()):
        return import_file(write_table(config, counts, tmp_path, unbeaten))

    return make


@pytest.fixture
def switched(table_of):
    """A switched model, and one like it that is not."""

    def make(name):
        model, plain = (mixtures.build(CONFIGS[name]()) for _ in range(2))
        assert switch_linears(model, table_of(model.config)).layers == (PATH,)
        return model, plain

    return make


@pytest.fixture
def launches(monkeypatch):
    seen, launch = [], Runner.launch
    monkeypatch.setattr(Runner, "launch", lambda *x: (seen.append(x[1]), launch(*x))[1])
    return seen


def routed(tokens, hidden=64):
    """Large enough for the gate's rows to act unlike the up rows."""
    torch.manual_seed(1)
    weights, ids = torch.rand(tokens, 4).topk(2)
    return 8 * torch.randn(tokens, hidden).bfloat16(), ids, weights.bfloat16()


def experts_of(model):
    return model.get_submodule(PATH)


def same_state(model, plain):
    got, right = model.state_dict(), plain.state_dict()
    return [*got] == [*right] and all(torch.equal(got[x], right[x]) for x in right)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_switched_model_computes_and_saves_the_same(switched, launches, name):
    model, plain = switched(name)
    tokens = torch.arange(TUNED)[None]
    with warnings.catch_warnings(action="error"):
        assert error(*(experts_of(x)(*routed(TUNED)) for x in (model, plain))) < CLOSE
        model.set_experts_implementation("batched_mm")  # as `generate` does
        assert error(model(tokens).logits, plain(tokens).logits) < CLOSE
    assert len(launches) == 2 and same_state(model, plain)

    copied = copy.deepcopy(model)
    restore_linears(model)
    for each in (model, copied):
        assert type(experts_of(each)) is type(experts_of(plain)) and same_state(each, plain)
        assert experts_of(each).config is each.config and not [*experts_of(each).buffers()]
        assert all(x.requires_grad for x in each.parameters())


def test_mxfp4_is_held_in_4_bits_and_loaded_in_place(switched):
    model, plain = switched("mxfp4")
    layer, other = experts_of(model), mixtures.build(plain.config, seed=1)
    held = [*layer.buffers()]
    assert sum(x.nbytes for x in held) < 0.4 * sum(x.nbytes for x in experts_of(plain).parameters())
    model.load_state_dict(other.state_dict())
    assert layer.gate_up_proj is None and [*map(id, layer.buffers())] == [*map(id, held)]
    assert error(layer(*routed(TUNED)), experts_of(other)(*routed(TUNED))) < CLOSE

    experts_of(plain).down_proj[1, 2, 3] = 0.1
    with pytest.raises(InputError, match="MXFP4 cannot hold its down_proj exactly"):
        model.load_state_dict(plain.state_dict())
    assert torch.equal(model.state_dict()[f"{PATH}.down_proj"], experts_of(other).down_proj)


def test_an_untuned_count_stays_with_transformers_if_that_can_run_it(switched, launches):
    model, plain = switched("qwen")
    assert torch.equal(*(experts_of(x)(*routed(UNTUNED)) for x in (model, plain)))
    assert not launches
    model, plain = switched("mxfp4")
    with pytest.warns(UserWarning, match="Tuning each token count"):
        assert error(*(experts_of(x)(*routed(UNTUNED)) for x in (model, plain))) < CLOSE


def test_the_default_replaces_transformers_only_for_quantised_weights(table_of, launches):
    model, plain = (mixtures.build(CONFIGS["qwen"]()) for _ in range(2))
    switch_linears(model, table_of(model.config, [UNTUNED, TUNED], unbeaten=[UNTUNED]))
    assert torch.equal(*(experts_of(x)(*routed(UNTUNED)) for x in (model, plain)))
    assert not launches
    with pytest.warns(UserWarning, match="0 of 1 experts"):
        left = switch_linears(model, table_of(model.config, unbeaten=[TUNED])).left
    assert left[PATH] == "nothing beat the default"
    model = mixtures.build(CONFIGS["mxfp4"]())
    assert switch_linears(model, table_of(model.config, unbeaten=[TUNED])).layers == (PATH,)


@pytest.mark.parametrize("name", ["gate_up_proj", "down_proj"])
def test_a_weight_of_another_size_never_reaches_a_kernel(switched, launches, name):
    layer = experts_of(switched("qwen")[0])
    setattr(layer, name, torch.nn.Parameter(getattr(layer, name)[:, :16].clone()))
    with pytest.warns(UserWarning, match="not as tuned"), pytest.raises(RuntimeError):
        layer(*routed(TUNED))
    assert not launches


def test_a_bias_that_changes_after_the_switch_is_followed(switched, launches):
    layers = [*map(experts_of, switched("gpt-oss"))]
    for layer in layers:
        layer.down_proj_bias.fill_(3)
        prune.custom_from_mask(layer, "down_proj_bias", torch.arange(256).view(4, 64) % 2)
    assert error(*(x(*routed(TUNED)) for x in layers)) < CLOSE and len(launches) == 1
    for layer in layers:
        prune.remove(layer, "down_proj_bias")
        layer.down_proj_bias = torch.nn.Parameter(layer.down_proj_bias[:, 1:2].clone())
    with pytest.warns(UserWarning, match="not as tuned"):
        assert error(*(x(*routed(TUNED)) for x in layers)) < CLOSE and len(launches) == 1


def test_assigning_a_replaced_parameter_needs_another_switch(switched, table_of):
    model, plain = switched("gpt-oss")
    layer, other = experts_of(model), experts_of(plain)
    layer.down_proj = other.down_proj = torch.nn.Parameter(-other.down_proj)
    for use in (lambda: layer(*routed(TUNED)), lambda: model.load_state_dict(plain.state_dict())):
        with pytest.raises(InputError, match="down_proj was assigned after the switch"):
            use()
    assert same_state(model, plain)
    switch_linears(model, table_of(model.config))
    assert error(layer(*routed(TUNED)), other(*routed(TUNED))) < CLOSE


@pytest.mark.parametrize("strict", [True, False])
def test_an_exported_program_has_no_operator_of_ours(switched, strict):
    layer, other = map(experts_of, switched("gpt-oss"))
    with pytest.warns(UserWarning, match="being exported"):
        program = torch.export.export(layer, routed(TUNED), strict=strict)
    assert "gemm_tuner" not in program.graph_module.code
    assert error(program.module()(*routed(TUNED)), other(*routed(TUNED))) < CLOSE


@pytest.mark.parametrize("name", ["qwen", "mxfp4"])
def test_a_gradient_and_another_top_k_are_left_to_pytorch(switched, launches, name):
    def gradient(model):
        x, ids, weights = routed(TUNED)
        experts_of(model)(x.requires_grad_(), ids, weights).sum().backward()
        return x.grad

    models = switched(name)
    with torch.enable_grad(), pytest.warns(UserWarning, match="needs a gradient"):
        assert error(*map(gradient, models)) < CLOSE
    x, ids, weights = routed(TUNED)
    with pytest.warns(UserWarning, match="not as tuned"):
        assert error(*(experts_of(y)(x, ids[:, :1], weights[:, :1]) for y in models)) < CLOSE
    assert not launches


@pytest.mark.parametrize("name", ["qwen", "mxfp4"])
def test_it_compiles_with_no_break(switched, launches, name):
    layer = experts_of(switched(name)[0])
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(*routed(TUNED)), layer(*routed(TUNED))) and len(launches) == 2


@pytest.mark.parametrize("block", [[128, 128], None])
def test_fp8_experts(table_of, block):
    from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

    sizes = QWEN | {"hidden_size": 256, "moe_intermediate_size": 128}
    quantization = transformers.FineGrainedFP8Config(weight_block_size=block)
    config = mixtures.qwen3_30b_a3b(**sizes, quantization_config=quantization.to_dict())
    model, plain = (mixtures.build(config) for _ in range(2))
    replace_with_fp8_linear(model, ["self_attn", "lm_head"], quantization, pre_quantized=True)
    layer = experts_of(model).to_empty(device="cpu")
    for name, widened in experts_of(plain).named_parameters():
        weight, scales = getattr(layer, name), getattr(layer, f"{name}_scale_inv")
        weight.copy_(torch.randn(weight.shape))
        each = scales.uniform_(0.01, 0.04)
        for axis in (1, 2):
            each = each.repeat_interleave(weight.shape[axis] // scales.shape[axis], axis)
        widened.copy_(weight.float() * each)
    shapes = {name: x.shape for name, x in layer.state_dict().items()}
    assert PATH in switch_linears(model, table_of(config)).layers
    x, ids, weights = routed(TUNED, 256)
    right = experts_of(plain)(x, ids, weights)
    assert error(layer(x, ids, weights), right) < CLOSE
    with pytest.warns(UserWarning, match="not as tuned"):
        assert error(layer(x.float(), ids, weights), right) < CLOSE

    state = copy.deepcopy(layer.state_dict())
    assert {name: x.shape for name, x in state.items()} == shapes
    doubled = {"down_proj_scale_inv": 2 * state["down_proj_scale_inv"].bfloat16()}
    assert error(torch.func.functional_call(layer, doubled, (x, ids, weights)), 2 * right) < CLOSE
    layer.down_proj_scale_inv.data.mul_(4)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert all(error(call(x, ids, weights), 4 * right) < CLOSE for call in (layer, compiled))
    layer.gate_up_proj_scale_inv.zero_()
    assert not layer(x, ids, weights).any()
    layer.load_state_dict(state)
    assert error(layer(x, ids, weights), right) < CLOSE
    restore_linears(model)
    assert all(torch.equal(x, state[name]) for name, x in layer.named_parameters())


def test_experts_that_transformers_has_widened_are_left_with_that_reason(table_of, tmp_path):
    from safetensors.torch import save_file

    fp8 = {"num_bits": 8, "type": "float", "strategy": "channel"}
    groups = {"group_0": {"targets": ["re:.*experts.*"], "weights": fp8}}
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    settings |= {"quantization_status": "compressed", "config_groups": groups}
    config = mixtures.qwen3_30b_a3b(**QWEN, quantization_config=settings)
    config.save_pretrained(folder := tmp_path / "checkpoint")
    tensors = mixtures.build(CONFIGS["qwen"]()).state_dict()
    gate, up = tensors.pop(f"{PATH}.gate_up_proj").chunk(2, 1)
    for name, stack in {"gate": gate, "up": up, "down": tensors.pop(f"{PATH}.down_proj")}.items():
        for expert, matrix in enumerate(stack):
            scales, key = matrix.abs().amax(1, True) / 400, f"{PATH}.{expert}.{name}_proj.weight"
            tensors |= {key: (matrix / scales).to(torch.float8_e4m3fn), f"{key}_scale": scales}
    save_file(tensors, folder / "model.safetensors")

    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert error(experts_of(model).gate_up_proj[:, :32], gate) < 2**-4
    with pytest.warns(UserWarning, match="0 of 1 experts"):
        reason = switch_linears(model, table_of(config)).left[PATH]
    assert "are bf16, but the table has it in fp8_channel; transformers widens" in reason


@pytest.mark.parametrize("name", ["gpt-oss", "mxfp4"])
def test_replaced_parameters_follow_the_model_as_it_is_frozen_and_cast(
    switched, table_of, name, tmp_path
):
    from safetensors.torch import load_file

    def facts(model):
        return {key: (x.dtype, x.requires_grad) for key, x in model.named_parameters()}

    def thaw_by_name(model):
        for key, parameter in model.named_parameters():
            parameter.requires_grad = key.endswith("gate_up_proj")

    model, plain = switched(name)
    table = table_of(model.config)
    for change in (lambda x: x.requires_grad_(False), thaw_by_name, torch.nn.Module.half):
        with torch.inference_mode():
            assert switch_linears(model, table).layers == (PATH,)
        model.load_state_dict(plain.state_dict())
        change(model), change(plain)
        assert facts(copy.deepcopy(model)) == facts(plain)
        model.save_pretrained(tmp_path / "saved")
        assert load_file(tmp_path / "saved/model.safetensors").keys() == facts(plain).keys()
        restore_linears(model)
        assert facts(model) == facts(plain) and same_state(model, plain)


def wrap_forward(layer):
    kind = type(layer)
    forward = functools.wraps(kind.forward)(lambda *given: 2 * kind.forward(*given))
    layer.__class__ = type(kind.__name__, (kind,), {"forward": forward})


def narrow_bias(layer):
    layer.down_proj_bias.data = layer.down_proj_bias[:, :1]


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("qwen", lambda x: setattr(x, "act_fn", torch.nn.ReLU()), "their gate is not swiglu"),
        ("qwen", lambda x: setattr(x, "has_gate", False), "they have no gate"),
        ("qwen", lambda x: setattr(x, "forward", print), "a forward of its own"),
        ("qwen", wrap_forward, "a forward of its own"),
        ("gpt-oss", narrow_bias, "its biases do not have a value for each"),
        ("gpt-oss", lambda x: prune.identity(x, "gate_up_proj_bias"), "or computed"),
        ("qwen", lambda x: x.float(), "its weights are torch.float32"),
        ("qwen", lambda x: x.half(), "no layer of fp16, top 2 of 4 experts, with hidden_size 64"),
        ("mxfp4", lambda x: x.gate_up_proj.normal_(), "cannot hold its gate_up_proj exactly"),
    ],
    ids=range(9),
)
def test_a_module_that_is_left_is_listed(table_of, name, change, reason):
    model = mixtures.build(CONFIGS[name]())
    change(experts_of(model))
    with pytest.warns(UserWarning, match="0 of 5 linear layers switched, and 0 of 1 experts"):
        assert reason in switch_linears(model, table_of(model.config)).left[PATH]
    assert experts_of(model).config is model.config


def test_a_gpt_oss_checkpoint_goes_back_into_its_own_bits(table_of, tmp_path):
    from safetensors.torch import save_file

    config, folder = CONFIGS["mxfp4"](), tmp_path / "checkpoint"
    config.save_pretrained(folder)
    tensors = mixtures.build(config).state_dict()
    for stack in ("gate_up_proj", "down_proj"):
        experts, in_, out = tensors.pop(f"{PATH}.{stack}").shape
        blocks = torch.randint(256, (experts, out, in_ // 32, 16), dtype=torch.uint8)
        blocks[..., 0] = 0x77  # a smaller largest value would allow another scale
        tensors[f"{PATH}.{stack}_blocks"] = blocks
        tensors[f"{PATH}.{stack}_scales"] = torch.randint(110, 125, blocks.shape[:-1]).byte()
    save_file(tensors, folder / "model.safetensors")

    settings = transformers.Mxfp4Config(dequantize=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, quantization_config=settings)
    assert switch_linears(model, table_of(config)).layers == (PATH,)
    own = {x: gate_rows_first(tensors[f"{PATH}.gate_up_proj_{x}"]) for x in ("blocks", "scales")}
    right, got = pack("mxfp4", **own), held(experts_of(model), "gate_up_proj", torch.bfloat16)
    assert torch.equal(got.weight, right.weight) and torch.equal(got.scales, right.scales)
    assert torch.equal(got.bias, gate_rows_first(tensors[f"{PATH}.gate_up_proj_bias"]))
