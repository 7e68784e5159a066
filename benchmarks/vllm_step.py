"""Races vLLM with the plug-in against vLLM without, in decoding, prefill and a mixed load.

    python -m benchmarks.vllm_step --case MODEL generated/model.py

All the engines share the GPU, and take turns. Their logs are kept in build/vllm_step.
"""

import argparse
import re
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks import vllm_loads as loads
from benchmarks.vllm_engine import RANDOM_WEIGHTS, Engine

LOGS = Path("build/vllm_step")
PROFILED_STEPS = 4


def start(asked, model, table, **more):
    options = {
        "max_model_len": loads.PROMPT + max(loads.ANSWERS),
        "max_num_batched_tokens": loads.PROMPT,
        "max_num_seqs": max(asked.batches),
        "load_format": RANDOM_WEIGHTS if asked.random_weights else "auto",
    }
    log = LOGS / f"{Path(model).name}_{'tuned' if table else 'plain'}.log"
    return closing(Engine(model, table, log, **options | more))


def compare_outputs(asked, plain, tuned):
    """Rounding swaps a few of the likeliest tokens, and a wrong product leaves none in common."""
    shares = []
    for shape in (*((x, 1) for x in asked.batches), (1, loads.PROMPT)):
        before, after = (engine.run(loads.likeliest, *shape) for engine in (plain, tuned))
        shares.append(len(before & after) / len(before))
    print(
        "likeliest tokens in common, at each batch and in prefill:", *map("{:.0%}".format, shares)
    )


def race(asked, plain, tuned):
    rows = {f"decode at batch {x}": (loads.decode, x) for x in asked.batches}
    rows[f"prompts of {loads.SHORT}"] = (loads.short_prompts,)
    rows |= {f"prefill of {loads.PROMPT}": (loads.prefill,), "mixed load": (loads.mixed,)}
    print(f"{'':20} {'vLLM, ms':>9} {'tuned, ms':>9}  gain   (least to most in a round)")
    for name, (load, *arguments) in rows.items():
        times = {plain: [], tuned: []}
        for round_ in range(1 + asked.rounds):  # The first only warms up.
            for engine in (plain, tuned) if round_ % 2 else (tuned, plain):
                times[engine].append(engine.run(load, round_, *arguments))
        before, after = times[plain][1:], times[tuned][1:]
        gains = [a / b for a, b in zip(before, after, strict=True)]
        figures = f"{median(before):9.3f} {median(after):9.3f} {median(gains):6.3f}×"
        print(f"{name:20} {figures} ({min(gains):.3f} to {max(gains):.3f})", flush=True)


def show_kernels(title, times, steps):
    print(f"{title}: {sum(map(sum, times.values())) / steps:.0f} us of kernels in a step")
    for name, each in sorted(times.items(), key=lambda x: -sum(x[1]))[:14]:
        print(f"  {sum(each) / steps:8.1f} us {len(each) / steps:4.0f} launches  {name[:90]}")


def profile(asked, engine):
    for batch in asked.batches:
        times = engine.run(loads.profile_decode, batch, PROFILED_STEPS)
        show_kernels(f"{engine.log.stem}, batch {batch}", times, PROFILED_STEPS)
    show_kernels(f"{engine.log.stem}, prefill", engine.run(loads.profile_prefill), 1)


def said(engine, pattern):
    engine.wait()
    return "\n".join(re.findall(pattern, engine.log.read_text(errors="replace")))


def compare_speeds(asked):
    # Engines that share a GPU cannot profile its memory, so each is told its cache's size.
    sharing = {"kv_cache_memory_bytes": int(asked.cache_gib * 2**30)}
    sharing["gpu_memory_utilization"] = 0.01
    with ExitStack() as stack:
        pairs = [
            [stack.enter_context(start(asked, model, x, **sharing)) for x in (None, table)]
            for model, table in asked.case
        ]
        for pair in pairs:
            for engine in pair:
                engine.wait()
        for (model, _), (plain, tuned) in zip(asked.case, pairs, strict=True):
            print(f"\n{model}\n{said(tuned, r'gemm-tuner.*|  (?:runs|may run|leaves) .*')}")
            compare_outputs(asked, plain, tuned)
            race(asked, plain, tuned)
        # A process that has been profiled launches more slowly, so this comes last.
        for engine in (x for pair in pairs for x in pair if asked.profile):
            profile(asked, engine)


def compare_caches(asked):
    """vLLM first logs an estimate, and sets the size only after it has captured its graphs."""
    for model, table in asked.case:
        for given in (None, table):
            with start(asked, model, given) as engine:
                size = said(engine, r"GPU KV cache size: \S+ tokens|Extended KV cache.*")
                print(engine.log.stem, size, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--case", nargs=2, metavar=("MODEL", "TABLE"), action="append", required=True)
    add("--random-weights", action="store_true", help="read only each model's config.json")
    add("--batches", type=int, nargs="+", default=[1, 16, 64])
    add("--rounds", type=int, default=5)
    add("--cache-gib", type=float, default=4, help="the KV cache of each engine")
    add("--profile", action="store_true", help="also list each engine's longest kernels")
    add("--memory", action="store_true", help="time nothing, and compare the KV caches' sizes")
    asked = parser.parse_args()
    LOGS.mkdir(parents=True, exist_ok=True)
    (compare_caches if asked.memory else compare_speeds)(asked)
