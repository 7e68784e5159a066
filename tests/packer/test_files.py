"""What `pack` refuses, what it says, and what it leaves on the disk."""

import errno
import fcntl
import json
import os
import signal

import pytest

from tests.cpp import need_extra

torch, transformers = need_extra("torch"), need_extra("transformers")

from safetensors import SafetensorError, safe_open  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402

from tests.engines.checkpoints import EXPERTS, HIDDEN, Checkpoint  # noqa: E402
from tests.packer.ranks import values_in  # noqa: E402
from tuner.packer.files import RankFile  # noqa: E402

BLOCK = "model.layers.0"
FILE = "packed/rank-0-of-1.safetensors"


@pytest.fixture
def pack(command, tmp_path):
    """Packs a small checkpoint, once its tensors and its config have been changed."""

    def run(family="qwen", form="awq", *flags, tensors=None, **settings):
        saved = Checkpoint(tmp_path / "model", family, form)
        changed = saved.tensors | (tensors(saved.tensors) if callable(tensors) else tensors or {})
        kept = {name: x.contiguous() for name, x in changed.items() if x is not None}
        save_file(kept, saved.folder / "model.safetensors")
        config = saved.folder / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | settings))
        done = command("pack", "model", "-o", "packed", *flags)
        done.saved = saved
        return done

    return run


def test_the_stored_format(pack, tmp_path):
    """Programs read these names, types and shapes, so version 1 must keep them."""
    saved = pack("gpt_oss", "mxfp4", "--fuse", "--tensor-parallel", 2).saved
    content = (tmp_path / "packed/rank-1-of-2.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    facts = {"format": "gemm-tuner", "version": "1", "rank": "1", "gpus": "2"}
    assert header.pop("__metadata__") == facts | {"tensor_parallel": "2", "expert_parallel": "1"}
    assert {name: (x["dtype"], x["shape"]) for name, x in header.items() if "norm" not in name} == {
        "self_attn_qkv_proj.0.weight": ("BF16", [256, 256]),
        "self_attn_qkv_proj.0.bias": ("BF16", [256]),
        "self_attn_o_proj.0.weight": ("BF16", [256, 128]),
        "self_attn_o_proj.0.bias": ("BF16", [256]),
        "mlp_router.0.weight": ("BF16", [4, 256]),
        "mlp_router.0.bias": ("BF16", [4]),
        "mlp_experts.0.gate_up": ("U8", [4, 128, 128]),
        "mlp_experts.0.gate_up_scales": ("U8", [4, 128, 8]),
        "mlp_experts.0.gate_up_bias": ("BF16", [4, 128]),
        "mlp_experts.0.down": ("U8", [4, 256, 32]),
        "mlp_experts.0.down_scales": ("U8", [4, 256, 2]),
        "mlp_experts.0.down_bias": ("BF16", [4, 256]),
        "lm_head.0.weight": ("BF16", [128, 256]),
        "model.embed_tokens.weight": ("BF16", [200, 256]),
        f"{BLOCK}.self_attn.sinks": ("BF16", [4]),
    }
    for first, last in (x["data_offsets"] for x in header.values()):
        assert (start + first) % min(256, (last - first) & (first - last)) == 0
    tensors = load_file(tmp_path / "packed/rank-1-of-2.safetensors")
    for name in ("model.embed_tokens.weight", "model.norm.weight", f"{BLOCK}.self_attn.sinks"):
        assert torch.equal(tensors[name], saved.tensors[name])


@pytest.mark.parametrize(
    ("form", "gpus", "entry"),
    [
        ("awq", 4, "intermediate_size: 32, group_size: 32"),
        ("w4a16", 8, "intermediate_size: 32, group_size: 32"),
        ("modelopt", 8, "intermediate_size: 32,"),
        ("fp8_block", 2, "intermediate_size: 128,"),
    ],
)
def test_experts_whose_share_would_cut_a_group(command, tmp_path, form, gpus, entry):
    saved = Checkpoint(tmp_path / "model", "qwen", form)
    # Attention in 16 bits, with 8 heads, can be cut for any of these counts.
    names = [f"{BLOCK}.self_attn.{x}_proj" for x in "qkvo"]
    tensors = {name: x for name, x in saved.tensors.items() if not name.startswith((*names,))}
    tensors |= {f"{x}.weight": saved.values[x] for x in names}
    tensors |= {f"{BLOCK}.self_attn.{x}_norm.weight": torch.ones(32) for x in "qk"}
    save_file(tensors, saved.folder / "model.safetensors")
    config = json.loads((path := saved.folder / "config.json").read_text())
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 32}
    path.write_text(json.dumps(config | heads))
    done = command("pack", "model", "-o", "packed", "--tensor-parallel", gpus)
    assert "these tensors are not quantised: model.layers.*.self_attn.q_proj" in done.err
    assert entry in (tmp_path / "packed/model.yaml").read_text().replace(" quantization: int4,", "")
    assert ("--expert-parallel" in done.err) == (form != "awq")

    word = {"modelopt": "nvfp4", "fp8_block": form}.get(form, "int4")
    files = [load_file(x) for x in sorted((tmp_path / "packed").glob("*.safetensors"))]

    def last_expert(file, which):
        own = {x.rpartition(which)[2]: y[-1] for x, y in file.items() if f".0.{which}" in x}
        return values_in(word, {role[1:] or "weight": x for role, x in own.items()})

    gate, up = torch.cat([last_expert(x, "gate_up").unflatten(0, (2, -1)) for x in files], 1)
    down = torch.cat([last_expert(x, "down") for x in files], 1)
    for name, got in {"gate": gate.T, "up": up.T, "down": down}.items():
        right = saved.values[f"{BLOCK}.mlp.experts.{EXPERTS - 1}.{name}_proj"]
        right = right if name == "down" else right.T
        padded = torch.nn.functional.pad(right, (0, got.shape[1] - right.shape[1]))
        assert torch.allclose(got, padded, rtol=1e-6, atol=0)


O_PROJ, EXPERT = f"{BLOCK}.self_attn.o_proj", f"{BLOCK}.mlp.experts.2.up_proj"
WHOLE_EXPERT = dict.fromkeys(f"{EXPERT}.{x}" for x in ("qweight", "qzeros", "scales"))


def changed(name, change):
    return lambda tensors: {name: change(tensors[name])}


@pytest.mark.parametrize(
    ("form", "tensors", "words"),
    [
        ("awq", {f"{O_PROJ}.qzeros": None}, f"{O_PROJ}.qzeros is missing"),
        ("awq", WHOLE_EXPERT, f"{EXPERT} is missing"),
        ("awq", {"lm_head.weight": None}, "lm_head.weight is missing"),
        ("awq", {"model.norm.weight": None}, "model.norm.weight is missing"),
        (
            "fp8_block",
            {f"{EXPERT}.weight_scale_inv": None},
            f"{EXPERT}.weight_scale_inv is missing",
        ),
        (
            "w4a16_zp",
            {f"{O_PROJ}.weight_zero_point": None},
            f"{O_PROJ}: its zero points are missing",
        ),
        ("awq", {f"{O_PROJ}.pre_quant_scale": torch.ones(8)}, f"{O_PROJ}.pre_quant_scale is extra"),
        ("bf16", {f"{BLOCK}.mlp.experts.4.up_proj.weight": torch.ones(1)}, "4.up_proj is extra"),
        ("awq", {f"{O_PROJ}.bias": torch.ones(HIDDEN)}, f"{O_PROJ}: it has a bias"),
        ("awq", changed(f"{O_PROJ}.scales", lambda x: x[1:]), f"{O_PROJ}.scales of BF16 [3, 256]"),
        ("awq", changed(f"{EXPERT}.qweight", lambda x: x.T), f"{EXPERT}: "),
        ("bf16", changed(f"{EXPERT}.weight", lambda x: x.T), "is BF16 [256, 128], not [128, 256]"),
        ("bf16", changed(f"{O_PROJ}.weight", lambda x: x.char()), f"{O_PROJ}.weight is I8"),
        ("bf16", changed("model.norm.weight", lambda x: x[1:]), "model.norm.weight is BF16 [255]"),
        ("bf16", changed(f"{O_PROJ}.weight", lambda x: x / 0), f"{O_PROJ}: its weight holds a NaN"),
        ("gptq", changed(f"{O_PROJ}.g_idx", lambda x: x.flip(0)), "g_idx is not in order"),
    ],
    ids=range(16),
)
def test_a_wrong_tensor_is_named_and_nothing_is_written(pack, tmp_path, form, tensors, words):
    done = pack("qwen", form, tensors=tensors)
    assert done.code == 2 and words in done.err.splitlines()[-1]
    assert not [*tmp_path.glob("packed/*")]


def test_gptqs_version_is_its_configs(pack):
    block = {"quant_method": "gptq", "bits": 4, "group_size": 64, "checkpoint_format": "gptq_v2"}
    assert "gptq and gptq_v2 were mixed up" in pack("llama", "gptq", quantization_config=block).err


def test_what_the_model_lacks_is_named(pack, tmp_path):
    names = "mtp.fc.weight", "model.layers.1.eh_proj.weight", "v_head.weight"
    names += (scales := f"{BLOCK}.mlp.act.scales",)
    tensors = {x: torch.ones(2, 2) for x in names}
    tensors |= {
        f"{O_PROJ}.bias": torch.zeros(HIDDEN),
        f"{BLOCK}.self_attn.k_proj.k_scale": torch.ones(()),
    }
    done = pack(tensors=tensors, num_nextn_predict_layers=1)
    assert "extra tensors that transformers' model lacks: v_head.weight." in done.err
    assert "output by them, as AWQ does: model.layers.*.mlp.act.scales." in done.err
    assert load_file(tmp_path / FILE).keys() & names == {scales, "v_head.weight"}
    assert "as prediction (MTP) layers: model.layers.*.eh_proj.weight, mtp.fc.weight." in done.err
    assert f"{BLOCK}.self_attn.k_proj.k_scale" in load_file(tmp_path / FILE)


def test_a_checkpoint_is_not_packed_without_some_of_its_matrices(pack, tmp_path):
    block = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": True}
    for flags in ((), ("--dtype", "bf16")):
        done = pack("llama", "gptq", *flags, quantization_config=block)
        assert done.code == 2 and "pack cannot read" in done.err and "activation order" in done.err
    assert not [*tmp_path.glob("packed/*")]


def test_a_missing_buffer_is_named(command, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 64}
    config = transformers.Glm4MoeConfig(
        **sizes, vocab_size=64, num_hidden_layers=2, num_attention_heads=8, n_routed_experts=8
    )
    transformers.Glm4MoeForCausalLM(config).bfloat16().save_pretrained(tmp_path / "model")
    assert command("pack", "model", "-o", "whole").code == 0
    tensors = load_file(path := tmp_path / "model/model.safetensors")
    del tensors[name := "model.layers.1.mlp.gate.e_score_correction_bias"]
    save_file(tensors, path)
    assert f"{name} is missing" in command("pack", "model", "-o", "packed").err


def test_experts_that_are_listed_as_linear_layers_are_cut(pack, tmp_path):
    saved = pack("qwen", "bf16", "--dtype", "fp32", "--tensor-parallel", 2).saved
    stack = load_file(tmp_path / "packed/rank-1-of-2.safetensors")[
        "mlp_experts_gate_up_proj.0.weight"
    ]
    kinds = (saved.tensors[f"{BLOCK}.mlp.experts.3.{x}_proj.weight"] for x in ("gate", "up"))
    assert torch.equal(stack[3], torch.cat([x.chunk(2)[1] for x in kinds]).float())


def test_scales_take_the_models_type(pack):
    done = pack(tensors=lambda x: {name: y.half() for name, y in x.items() if "scales" in name})
    assert done.code == 0 and "Rounded from F16 to bf16" in done.err
    large = changed(f"{O_PROJ}.weight", lambda x: x * 1e7)
    done = pack("llama", "bf16", "--dtype", "fp16", "--force", tensors=large)
    assert done.code == 2 and "too large for fp16" in done.err
    assert "pack does not quantise" in pack("llama", "bf16", "--dtype", "fp8_e4m3", "--force").err


def test_a_router_in_fp32_is_not_rounded(pack, tmp_path):
    router = torch.rand(EXPERTS, HIDDEN)
    assert pack(tensors={f"{BLOCK}.mlp.gate.weight": router}).code == 0
    assert torch.equal(load_file(tmp_path / FILE)["mlp_gate.0.weight"], router)


@pytest.mark.parametrize("kept", ["lm_head.weight", "model.embed_tokens.weight"])
def test_tied_weights_may_have_either_name(pack, tmp_path, kept):
    gone = dict.fromkeys({"lm_head.weight", "model.embed_tokens.weight"} - {kept})
    saved = pack(tensors=gone, tie_word_embeddings=True).saved
    tensors = load_file(tmp_path / FILE)
    assert all(torch.equal(tensors[x], saved.tensors[kept]) for x in (kept, "lm_head.0.weight"))


def test_shards_that_cannot_be_read_are_named(command, tmp_path):
    folder = Checkpoint(tmp_path / "model", "llama", "bf16").folder

    def refusal():
        assert command("import", folder).code == 0
        done = command("pack", folder, "-o", "packed")
        assert done.code == 2
        return done.err

    assert "checkpoint's own folder" in command("pack", folder, "-o", folder).err
    places = {"weight_map": {"lm_head.weight": "model.safetensors", "x": "two.safetensors"}}
    (index := folder / "model.safetensors.index.json").write_text(json.dumps(places))
    assert "two.safetensors is missing" in refusal()
    save_file({"y": torch.ones(1)}, folder / "two.safetensors")
    assert "two.safetensors lacks x" in refusal()
    index.unlink()
    os.truncate(folder / "model.safetensors", 100_000)
    assert (
        "cannot read" in refusal() and "since the tensors cannot" in command("import", folder).err
    )
    for path in folder.glob("*.safetensors"):
        path.unlink()
    assert "has no safetensors files" in refusal()


def test_files_are_replaced_only_by_force(pack, tmp_path):
    assert pack().code == 0
    first = (tmp_path / FILE).read_bytes()
    assert "add --force" in pack().err
    assert "model.yaml exists and differs" in pack("qwen", "bf16", "--tensor-parallel", 2).err
    (tmp_path / f"{FILE}.partial").write_bytes(bytes(2 * len(first)))
    assert pack("qwen", "awq", "--force").code == 0 and (tmp_path / FILE).read_bytes() == first
    assert len([*tmp_path.glob("packed/*")]) == 2
    done = pack("qwen", "bf16", "--tensor-parallel", 2, "--force")
    assert "do not fit model.yaml: rank-0-of-1.safetensors." in done.err


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def hearing_signals():
    """Tests that run under nohup, or in a shell's background, start with these two ignored."""
    usual = {signal.SIGHUP: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}
    inherited = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in inherited.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("hearing_signals")
@pytest.mark.parametrize(
    "stop",
    [
        lambda: signal.raise_signal(signal.SIGINT),
        lambda: signal.raise_signal(signal.SIGTERM),
        lambda: signal.raise_signal(signal.SIGHUP),
        full_disk,
    ],
    ids=["interrupt", "terminate", "hang up", "full disk"],
)
def test_a_run_that_is_stopped_leaves_the_old_files(pack, tmp_path, monkeypatch, stop):
    pack()
    before, write = {x: x.read_bytes() for x in tmp_path.glob("packed/*")}, RankFile.write

    def stopping(file, name, *arguments):
        write(file, name, *arguments)
        if name == "model.norm.weight":
            # This is all that a killed run would leave.
            with pytest.raises(SafetensorError):
                safe_open(file.draft, "pt")
            stop()

    monkeypatch.setattr(RankFile, "write", stopping)
    assert pack("qwen", "bf16", "--force").code != 0
    assert {x: x.read_bytes() for x in tmp_path.glob("packed/*")} == before


def test_two_runs_do_not_write_one_file(pack, tmp_path):
    (tmp_path / "packed").mkdir()
    with (draft := tmp_path / f"{FILE}.partial").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another pack is writing" in pack().err and draft.exists()
