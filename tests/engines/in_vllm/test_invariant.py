"""vLLM's batch-invariant mode, in which a layer is ours at every count or at none."""

import pytest
import torch

from tests.engines.checkpoints import HIDDEN
from tests.engines.in_vllm.conftest import STEP
from tests.standins.results import generate, make_result
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT

pytestmark = pytest.mark.usefixtures("with_bands")


def test_the_misses_have_the_key_and_their_table_takes_every_call(
    checkpoint, missed, load, said, launches, monkeypatch, tmp_path
):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    config = missed(saved := checkpoint("llama", "bf16"))
    conditions = load_config(config).conditions
    assert conditions.batch_invariant and f"1..{STEP}" in config.read_text()

    generate(config, tmp_path, lambda call: make_result(call.problem, DEFAULT, conditions))
    monkeypatch.setenv("GEMM_TUNER_TABLES", str(tmp_path / "missed.py"))
    layer = load(saved).block.self_attn.qkv_proj
    assert "gemm-tuner runs 100.0%" in said() and "at every token count" in said()
    x = torch.randn(STEP + 3, 2 * HIDDEN).bfloat16()[:, :HIDDEN]
    whole = layer(x)
    assert all(torch.equal(layer(x[-n:]), whole[-n:]) for n in (1, STEP))
    assert [x.n for x in launches] == [STEP + 3, 1, STEP]
    assert torch.allclose(
        whole.float(), x.float() @ layer.weight.float().T + layer.bias, 0.02, 0.02
    )
