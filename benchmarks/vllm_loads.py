"""What a vLLM engine is timed on. Each takes the `LLM`, and leaves it with no request."""

import random
import time
from collections import defaultdict
from contextlib import contextmanager

CONTEXT, STEPS = 256, 32  # of each sequence, in decoding
PROMPT = 2048  # the longest, and the most tokens in a step
SHORT = 200  # too long for a graph at batches of up to 64, so its step waits on the host
LIKELIEST = 20
REQUESTS, ANSWERS = 32, range(8, 65)  # of the mixed load


def submit(llm, seed, length, answer, **more):
    """The same seed gives the same prompt, which vLLM then finds in its prefix cache."""
    from vllm import SamplingParams

    ids = random.Random(seed).choices(range(llm.model_config.get_vocab_size()), k=length)
    more |= {"temperature": 0, "max_tokens": answer, "ignore_eos": True, "detokenize": False}
    llm.llm_engine.add_request(seed, {"prompt_token_ids": ids}, SamplingParams(**more))


def finish(llm):
    while llm.llm_engine.has_unfinished_requests():
        llm.llm_engine.step()


def steps(llm, count):
    for _ in range(count):
        llm.llm_engine.step()


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


@contextmanager
def decoding(llm, batch):
    """Inside it, so many sequences are past their prompts, with `STEPS` steps or more to go."""
    lead_in = 4 + batch * CONTEXT // PROMPT
    for index in range(batch):
        submit(llm, f"decode {index}", CONTEXT, lead_in + STEPS + 2)
    steps(llm, lead_in)
    yield
    finish(llm)


def decode(llm, _round, batch):
    with decoding(llm, batch):
        return milliseconds(steps, llm, STEPS) / STEPS


def prefill(llm, round_):
    """Returns the time for each of four prompts, which follow one another."""
    for index in range(4):
        submit(llm, f"prefill {round_} {index}", PROMPT, 1)
    return milliseconds(finish, llm) / 4


def short_prompts(llm, round_):
    """Returns the time for each of eight prompts, of which one comes in each step."""

    def serve():
        for index in range(8):
            submit(llm, f"short {round_} {index}", SHORT, 1)
            steps(llm, 1)
        finish(llm)

    return milliseconds(serve) / 8


def mixed(llm, round_):
    """A request comes every other step. Prompts' lengths are log-uniform, from 16 up."""

    def serve():
        draw = random.Random(0)
        for index in range(REQUESTS):
            length = round(16 * (PROMPT / 16) ** draw.random())
            submit(llm, f"mixed {round_} {index}", length, draw.choice(ANSWERS))
            steps(llm, 2)
        finish(llm)

    return milliseconds(serve)


def likeliest(llm, batch, length):
    """Returns the `LIKELIEST` next tokens of each prompt, from one step."""
    for index in range(batch):
        submit(llm, f"check {batch} {length} {index}", length, 1, logprobs=LIKELIEST)
    found = set()
    while llm.llm_engine.has_unfinished_requests():
        for result in llm.llm_engine.step():
            found |= {(result.request_id, x) for x in result.outputs[0].logprobs[0]}
    return found


def kernels_during(function, *arguments):
    """Returns the microseconds of each launch, by its kernel's name."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function(*arguments)
        torch.cuda.synchronize()
    times = defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.profiler.DeviceType.CUDA:
            times[event.name].append(event.time_range.elapsed_us())
    return times


def profile_decode(llm, batch, count):
    import torch

    with decoding(llm, batch):
        torch.cuda.synchronize()  # vLLM has queued a step ahead
        return kernels_during(steps, llm, count)


def profile_prefill(llm):
    submit(llm, "profile", PROMPT, 1)
    return kernels_during(finish, llm)
