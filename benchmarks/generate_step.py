"""Times a step of transformers' `generate`, compiled with a static cache, inside `use_tables`.

`generate` waits for the host at every token, so the profiler gives each replay's span on the GPU.
From the top folder, in PyTorch's environment: python -m benchmarks.generate_step
"""

from collections import defaultdict
from statistics import median

import torch
from transformers import StaticCache

from benchmarks.pytorch_step import CONTEXT, build, table_of
from tuner import use_tables

STEPS, ROUNDS = 24, 5
LEAST_KERNELS = 50  # under one launch, to be the model's graph
OURS = "small_batch", "pipeline"


def generator(model, prompt):
    """With a cache of its own, and so a graph of its own. It always chooses the same token."""
    cache = StaticCache(model.config, CONTEXT + STEPS + 8)
    settings = {"max_new_tokens": STEPS, "do_sample": False, "sequence_bias": [[[7], 1e4]]}
    settings |= {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}

    def generate():
        cache.reset()
        return torch.cat(model.generate(prompt, past_key_values=cache, **settings).logits)

    return generate


def replays_in(work):
    """For each, its span in microseconds, and how many of its kernels are ours."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    by_launch = defaultdict(list)
    for event in profile.profiler.kineto_results.events():
        if event.device_type() == torch.autograd.DeviceType.CUDA:
            by_launch[event.correlation_id()].append(event)
    return [
        (
            (max(x.end_ns() for x in kernels) - min(x.start_ns() for x in kernels)) / 1e3,
            sum(x.name().startswith(OURS) for x in kernels),
        )
        for kernels in by_launch.values()
        if len(kernels) >= LEAST_KERNELS
    ]


def main():
    model, table = build("llama"), table_of("llama")
    prompt = torch.randint(model.config.vocab_size, (1, CONTEXT), device="cuda")
    plain, tuned = generator(model, prompt), generator(model, prompt)
    plain()
    with use_tables(table) as usage:
        tuned()
    print(usage)

    replays = {plain: [], tuned: []}
    for generate in [*replays] * ROUNDS:
        replays[generate] += replays_in(generate)
    before, after = (median(us for us, _ in own) for own in replays.values())
    print(f"a step: {before:.1f} us, and {after:.1f} us tuned ({before / after:.3f}x)")
    counts = [sorted({count for _, count in own}) for own in replays.values()]
    print(f"generated kernels in a replay, by the profiler: {counts[0]}, and {counts[1]} tuned")
    theirs, ours = plain().float(), tuned().float()
    distance = ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max()
    print(f"the logits differ by at most {distance:.1e} of their norm")


if __name__ == "__main__":
    main()
