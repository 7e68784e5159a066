"""A whole model through vLLM's own compilation, which chooses a kernel for each range of counts."""

import pytest
import torch
from vllm.config import set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl

from tests.engines.in_vllm import standin
from tests.engines.in_vllm.conftest import GRAPH, STEP
from tuner.engines.layer import EngineLayer


@pytest.fixture(autouse=True)
def attention_gives_its_query(monkeypatch):
    def forward(self, layer, query, *_, output, **__):
        return output.copy_(query)

    monkeypatch.setattr(CPUAttentionBackendImpl, "forward", forward)


def step(served, tokens):
    ids = torch.arange(1, 1 + tokens)
    with set_current_vllm_config(served.config), set_forward_context(None, served.config):
        return served.model(input_ids=ids, positions=ids.clone()).float()


@pytest.mark.parametrize(("form", "in_prefill"), [("fp8_channel", 0), ("w4a16", 4)])
def test_each_range_runs_one_kernel_and_so_does_a_model_from_the_cache(
    checkpoint, imported, tune, load, launches, monkeypatch, form, in_prefill
):
    tune(imported(saved := checkpoint("llama", form)))
    theirs, cutlass = [], standin.reference_product
    monkeypatch.setattr(standin, "reference_product", lambda *x: theirs.append(cutlass(*x)))
    plain = load(saved, compilation={"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"})
    wanted = {n: step(plain, n) for n in (STEP, GRAPH + 1, GRAPH, 2)}
    # Through PyTorch's dispatcher, a call would cost the host more than one of vLLM's kernels.
    monkeypatch.setattr(EngineLayer, "operate", None)
    for _ in ("compiled", "loaded"):
        torch.compiler.reset()
        served = load(saved)
        for tokens, right in wanted.items():
            launches.clear(), theirs.clear()
            assert (step(served, tokens) - right).norm() < 2**-4 * right.norm()
            ours = 4 if tokens <= GRAPH else in_prefill
            assert (len(launches), len(theirs)) == (ours, 4 - ours)


def test_a_model_that_was_compiled_ahead_of_time_loads_and_runs_our_layers(
    checkpoint, imported, tune, load, launches, monkeypatch, tmp_path
):
    """vLLM does this only for models with code of its own, which Llama lacks."""

    def route(weights, ids, _, logits, *_more, **_named):
        torch.topk(logits.float().softmax(-1), ids.shape[1], out=(weights, chosen := ids.long()))
        ids.copy_(chosen)

    monkeypatch.setattr("vllm._custom_ops.topk_softmax", route)
    tune(imported(saved := checkpoint("qwen", "w4a16")))
    plain = load(saved, compilation={"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"})
    right, calls = step(plain, STEP), len(launches)
    monkeypatch.setattr(EngineLayer, "operate", None)
    for _ in ("compiled", "loaded"):
        torch.compiler.reset(), launches.clear()
        assert (step(load(saved), STEP) - right).norm() < 2**-4 * right.norm()
        assert len(launches) == calls > 0
        assert [*tmp_path.glob("cache/**/torch_aot_compile/*/*/model")]
        monkeypatch.setenv("VLLM_FORCE_AOT_LOAD", "1")
