"""What the plug-in leaves to vLLM, what it says of that, and how a user cures it."""

from dataclasses import replace

import pytest
import torch
import vllm
from vllm import envs
from vllm.model_executor.model_loader import base_loader
from vllm.platforms.interface import DeviceCapability

from tests.engines.checkpoints import HIDDEN
from tests.engines.in_vllm import standin
from tests.engines.in_vllm.conftest import GRAPH, STEP, restart
from tuner import InputError
from tuner.core.plans.plan import DEFAULT
from tuner.engines.vllm import register


def is_untouched(served):
    methods = (x.quant_method for x in served.model.modules() if hasattr(x, "quant_method"))
    owners = (x.apply.__module__ for x in methods if hasattr(x, "apply"))
    return not any(x.startswith("tuner") for x in owners)


def test_misses_are_tuned_until_none_is_left(checkpoint, missed, tune, load, said):
    config = missed(saved := checkpoint("qwen", "w4a16"))
    assert "runs 0.0%" in said() and "no table was given" in said()
    assert f"1..{STEP}" in config.read_text()
    tune(config.rename(config.with_name("first.yaml")))
    assert not missed(saved).exists() and "tuning would add no layer" in said()
    assert not is_untouched(load(saved))


def test_a_file_of_the_users_is_not_replaced(checkpoint, missed, said, tmp_path):
    (tmp_path / "missed.yaml").write_text("mine")
    assert missed(checkpoint("llama", "bf16")).read_text() == "mine"
    assert "exists and differs" in said()


def test_a_4_bit_layer_with_a_gap_stays_with_vllm(checkpoint, imported, missed, tune, said):
    tune(imported(saved := checkpoint("llama", "w4a16"), f"1..{GRAPH}"))
    text = missed(saved).read_text()
    assert f"must be tuned over 1..{STEP} tokens, and lacks {GRAPH + 1}..{STEP}" in said()
    assert f"lm_head: at 1..{GRAPH} tokens" in said()
    assert f"1..{STEP}" in text and text.count("out_features") == 4


def test_a_16_bit_layer_needs_only_some_counts(checkpoint, imported, tune, load, said, launches):
    tune(imported(saved := checkpoint("llama", "bf16"), "1,4"))
    layer = load(saved).block.self_attn.qkv_proj
    assert f"at 2 of the counts in 1..{GRAPH}" in said() and "set GEMM_TUNER_MISSES=" in said()
    for tokens in (1, 3, 4):
        layer(torch.ones(tokens, HIDDEN).bfloat16())
    assert [x.n for x in launches] == [1, 4]


def test_where_the_default_won_pytorch_multiplies(checkpoint, imported, tune, load, emulator):
    """So the plug-in needs no cuBLAS handle for it, which would take memory from the KV cache."""
    tune(imported(saved := checkpoint("llama", "bf16")), plan=DEFAULT)
    layer, x = load(saved).block.self_attn.qkv_proj, torch.randn(3, HIDDEN).bfloat16()
    emulator.blas.launched.clear()
    y = layer(x)
    assert torch.equal(y, torch.nn.functional.linear(x, layer.weight, layer.bias))
    assert layer.quant_method.apply.__module__.startswith("tuner") and not emulator.blas.launched


def test_the_log_names_the_model_and_the_type_that_it_runs_in(
    checkpoint, imported, tune, load, said
):
    tune(imported(saved := checkpoint("llama", "bf16")))
    assert is_untouched(load(saved, dtype="float16"))
    assert "LlamaForCausalLM's" in said() and "with a fp16 x" in said()


def test_a_head_with_a_wider_output_is_left(checkpoint, imported, tune, load, said):
    tune(imported(saved := checkpoint("llama", "bf16")))
    load(saved, hf_overrides={"head_dtype": "float32"})
    assert "lm_head: its output is torch.float32" in said()


@pytest.mark.parametrize(("key", "value"), [("sm_count", 108), ("version", "13.9.9")])
def test_a_table_for_another_target_leaves_the_layers(
    checkpoint, imported, tune, load, said, emulator, key, value
):
    tune(imported(saved := checkpoint("llama", "w4a16")), replace(emulator.target, **{key: value}))
    assert is_untouched(load(saved))
    assert "WARNING gemm-tuner runs 0.0%" in said() and str(value) in said()


def test_quantised_layers_stay_with_vllm_off_hopper(
    checkpoint, imported, tune, load, said, monkeypatch
):
    monkeypatch.setattr(standin.Hopper, "capability", DeviceCapability(8, 9))
    tune(imported(saved := checkpoint("llama", "fp8_channel")))
    load(saved)
    assert "_proj: our kernels for such a layer lead only on Hopper" in said()
    assert f"lm_head: at 1..{GRAPH} tokens" in said()


@pytest.mark.parametrize(
    ("options", "variables", "reason"),
    [
        ({"enable_lora": True}, {}, "LoRA"),
        ({"enforce_eager": True}, {}, "with no CUDA graphs"),
        ({"compilation": {"backend": "eager"}}, {}, "this mode of compilation"),
        ({}, {"VLLM_BATCH_INVARIANT": "1"}, "a table without `batch_invariant: true` steps aside"),
    ],
)
def test_it_stays_out_of_modes_that_it_cannot_serve(
    checkpoint, imported, tune, load, said, monkeypatch, options, variables, reason
):
    tune(imported(saved := checkpoint("llama", "bf16")))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert is_untouched(load(saved, **options))
    assert said().startswith("WARNING gemm-tuner stays out, since") and reason in said()


@pytest.mark.parametrize("difference", ["version", "hook"])
def test_it_stays_out_of_another_vllm(said, monkeypatch, tmp_path, difference):
    restart()
    monkeypatch.setenv("GEMM_TUNER_MISSES", str(tmp_path / "missed.yaml"))
    before = base_loader.BaseModelLoader.__init__
    if difference == "version":
        monkeypatch.setattr(vllm, "__version__", "0.360.0")
    else:
        monkeypatch.delattr(base_loader, "process_weights_after_loading")
    register()
    assert said().startswith("WARNING gemm-tuner stays out")
    assert base_loader.BaseModelLoader.__init__ is before


def test_a_wrong_path_stops_the_start(checkpoint, load, monkeypatch):
    monkeypatch.setenv("GEMM_TUNER_TABLES", "nowhere.py")
    with pytest.raises(InputError, match=r"GEMM_TUNER_TABLES: .*nowhere\.py does not exist"):
        load(checkpoint("llama", "bf16"))


def test_the_compile_cache_is_keyed_by_what_is_taken(checkpoint, imported, tune, load, monkeypatch):
    def key():
        load(saved)
        return repr(envs.compile_factors())

    config = imported(saved := checkpoint("llama", "fp8_channel"))
    unset = key()
    tune(config)
    on_hopper = key()
    assert unset != on_hopper == key()
    monkeypatch.setattr(standin.Hopper, "capability", DeviceCapability(8, 9))
    assert key() not in (unset, on_hopper)
