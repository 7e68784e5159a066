"""The plug-in in a whole vLLM engine, on small checkpoints."""

import random
import re
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec

import pytest

if not find_spec("vllm"):
    pytest.skip("needs vLLM and a GPU", allow_module_level=True)

import torch

from benchmarks.vllm_engine import Engine
from benchmarks.vllm_loads import kernels_during
from tests.engines.checkpoints import VOCABULARY, Checkpoint
from tests.kernels import invariant
from tests.standins import results
from tests.standins.library import request_for
from tests.standins.results import beaten, make_result
from tuner.backends import open_backend
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT
from tuner.kernels import families

pytestmark = pytest.mark.gpu

STEP, ANSWER = 80, 6
DENSE = "bf16", "fp8_tensor", "fp8_channel", "fp8_block", "w4a16", "awq", "gptq"
DENSE += "nvfp4", "w8a8"
MIXTURES = ("qwen", "bf16"), ("qwen", "fp8_block"), ("qwen2", "w4a16"), ("gpt_oss", "mxfp4")
MIXTURES += ("qwen3_5", "w4a16"), ("qwen", "nvfp4"), ("qwen", "w8a8")
OPTIONS = {
    # Under FlashAttention, vLLM decodes this small gpt-oss wrongly even with no plug-in.
    "gpt_oss": {"attention_backend": "TRITON_ATTN"},
    "qwen3_5": {"gdn_prefill_backend": "triton"},  # so that it needs no FlashInfer
}
OURS = re.compile(r"[a-z0-9_]+_[0-9a-f]{12}")
VLLMS = re.compile(r"machete|marlin|humming|deep_gemm|fused_moe_k|cutlass_3x|matmul", re.I)


def untimed_result(call):
    """Tuning would take most of a test's time, and might leave a small layer to cuBLAS."""
    request = request_for(p := call.problem, ragged=True)
    kin = (x for x in families() if x.for_experts == bool(p.experts) and x.applies(p, 90))
    plans = [x.build(request, variant) for x in kin for variant in x.variants(request)[:1]]
    plans = [x for x in plans if not x.library_calls]
    return beaten(p, plans[-1 if p.n == STEP else 0]) if plans else make_result(p, DEFAULT)


@pytest.fixture
def tuned(tmp_path, command):
    if (backend := open_backend(library="torch")).compiler.architecture != 90:
        pytest.skip("the plug-in takes quantised layers only on sm_90")

    def run(saved, is_invariant=False):
        flags = "--fuse", "--tokens", f"1..{STEP}", "-o", "model.yaml"
        assert command("import", saved.folder, *flags).code == 0
        config, result_of = tmp_path / "model.yaml", untimed_result
        if is_invariant:
            config.write_text(f"batch_invariant: true\n{config.read_text()}")
            result_of = partial(invariant.untimed_result, conditions=load_config(config).conditions)
        results.generate(config, tmp_path, result_of, [backend.target])
        return tmp_path / "model.py"

    return run


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def run(saved, table, **more):
            options = {"max_model_len": 2 * STEP, "max_num_batched_tokens": STEP, "max_num_seqs": 8}
            options |= {"kv_cache_memory_bytes": 1 << 26, "gpu_memory_utilization": 0.01}
            options |= {"max_logprobs": VOCABULARY, "enable_prefix_caching": False}
            log = tmp_path / f"{'tuned' if table else 'plain'}.log"
            return stack.enter_context(closing(Engine(saved.folder, table, log, **options | more)))

        yield run


def generate(llm, prompts):
    """Returns each prompt's answer, and the log-probabilities that chose its tokens."""
    from vllm import SamplingParams

    greedy = SamplingParams(
        temperature=0, max_tokens=ANSWER, logprobs=VOCABULARY, ignore_eos=True, detokenize=False
    )
    results = llm.generate([{"prompt_token_ids": x} for x in prompts], greedy, use_tqdm=False)
    return [
        (list(x.token_ids), [[step[i].logprob for i in range(VOCABULARY)] for step in x.logprobs])
        for x in (result.outputs[0] for result in results)
    ]


@torch.no_grad()
def distance(engine, twin):
    """Returns how far the logits are from the twin's, as a share of their spread.

    Rounding may tip a router to another expert, so the worst tenth of the tokens is left out.
    """
    draw, each, seen = random.Random(0), [], set()
    for lengths in ([3], [2, 5, 4], [1, 7, 20, 33, 70, 100, 9, 50, 13, 77]):
        prompts = [draw.choices(range(VOCABULARY), k=x) for x in lengths]
        for prompt, (answer, got) in zip(prompts, engine.run(generate, prompts), strict=True):
            logits = twin(torch.tensor([prompt + answer[:-1]])).logits[0, -ANSWER:]
            each.append((torch.tensor(got) - logits).std(-1) / logits.std(-1))
            seen.update(answer)
    assert len(seen) > 12
    return float(torch.cat(each).quantile(0.9))


def kernels_in_decoding(llm):
    return {*kernels_during(generate, llm, [[1], [2], [3], [4]])}


@pytest.mark.parametrize(("family", "form"), [*(("llama", x) for x in DENSE), *MIXTURES])
def test_it_runs_what_it_says_and_is_as_exact_as_vllm(tmp_path, tuned, start, family, form):
    saved = Checkpoint(tmp_path / "model", family, form)
    more = OPTIONS.get(family, {})
    plain, engine = start(saved, None, **more), start(saved, tuned(saved), **more)
    twin, kernels = saved.twin(), engine.run(kernels_in_decoding)
    print(f"tuned: {(ours := distance(engine, twin)):.4f}", *sorted(x[:60] for x in kernels))
    assert re.search(r"gemm-tuner runs (99\.\d|100\.0)% of", engine.log.read_text())
    assert any(map(OURS.fullmatch, kernels)) and not any(map(VLLMS.search, kernels))

    kernels = plain.run(kernels_in_decoding)
    print(f"plain: {(theirs := distance(plain, twin)):.4f}", *sorted(x[:60] for x in kernels))
    assert "gemm-tuner" not in plain.log.read_text() and not any(map(OURS.fullmatch, kernels))
    assert ours < 1.25 * theirs < 0.25


def sleep_and_wake(llm):
    llm.sleep(level=1)
    llm.wake_up()


def sleep_and_load(llm, folder):
    llm.sleep(level=2)
    llm.wake_up(tags=["weights"])
    llm.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
    llm.wake_up()


@pytest.mark.parametrize(("family", "form"), [("llama", "fp8_channel"), ("qwen", "w4a16")])
def test_a_worker_apart_sleeps_and_reloads(tmp_path, tuned, start, family, form):
    first, second = (Checkpoint(tmp_path / f"model{x}", family, form, x) for x in (0, 1))
    apart = {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    engine = start(first, tuned(first), variables=apart, enable_sleep_mode=True)
    awake = distance(engine, twin := first.twin())
    assert "at every token count" in (log := engine.log.read_text()) or "at 1..16 tokens" in log
    engine.run(sleep_and_wake)
    assert distance(engine, twin) < 1.25 * awake < 0.1
    engine.run(sleep_and_load, second.folder)
    assert distance(engine, second.twin()) < 0.1


def test_speculation_keeps_the_logits(tmp_path, tuned, start):
    saved = Checkpoint(tmp_path / "model", "llama", "w4a16")
    ngram = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 1}
    engine = start(saved, tuned(saved), speculative_config=ngram)
    assert distance(engine, saved.twin()) < 0.05
    assert "at every token count" in engine.log.read_text()


@pytest.mark.parametrize(
    ("family", "form"), [("llama", "bf16"), ("llama", "fp8_block"), ("qwen", "w4a16")]
)
def test_in_invariant_mode_a_prompt_is_the_same_alone_and_in_a_batch(
    tmp_path, tuned, start, family, form
):
    saved, mode = Checkpoint(tmp_path / "model", family, form), {"VLLM_BATCH_INVARIANT": "1"}
    engine = start(saved, tuned(saved, is_invariant=True), variables=mode, max_num_seqs=64)
    draw = random.Random(0)
    prompts = [draw.choices(range(VOCABULARY), k=draw.randint(1, 100)) for _ in range(64)]
    together = engine.run(generate, prompts)
    assert all(engine.run(generate, [prompts[i]]) == [together[i]] for i in range(0, 64, 7))
    assert re.search(r"gemm-tuner runs (99\.\d|100\.0)% of", engine.log.read_text())
    assert any(map(OURS.fullmatch, engine.run(kernels_in_decoding)))
    assert distance(engine, saved.twin()) < 0.1
