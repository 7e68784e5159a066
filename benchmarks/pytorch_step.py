"""Times a decoding step of a Hugging Face model at batch 1: as it is, with TunableOp, and switched
to its generated table. The weights are random. From the top folder, in PyTorch's environment:

    python -m benchmarks.pytorch_step llama
    gemm-tuner tune benchmarks/configs/hf_gpt2.yaml --out benchmarks/generated --cublas torch
    python -m benchmarks.pytorch_step gpt2 --compile
"""

import argparse
import copy
import random
import tempfile
import time
from statistics import fmean, median

import torch
import transformers
from torch.cuda import tunable

from benchmarks import tables
from tuner import switch_linears

LLAMA_3_2_1B = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)
MODELS = {
    "gpt2": (transformers.GPT2Config(), torch.float16, "hf_gpt2"),
    "llama": (LLAMA_3_2_1B, torch.bfloat16, "hf_llama32_1b"),
}
CONTEXT, GRAPH_ROUNDS, EAGER_ROUNDS, PROFILED_REPLAYS = 128, 101, 201, 8


def build(name):
    config, dtype, _ = MODELS[name]
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith("bias"):  # they start at zero, which would hide a lost one
            torch.nn.init.normal_(parameter, std=0.02)
    return model


def table_of(name):
    return tables.table(MODELS[name][-1])


def twin(model):
    """Other modules, on the same weights."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def decoding_step(model, wrap=lambda model: model):
    """A function that gives the next token's logits, always after the same prompt."""
    torch.manual_seed(0)
    tokens = torch.randint(model.config.vocab_size, (1, CONTEXT + 1), device="cuda")
    prompt, token = model(tokens[:, :-1]).past_key_values, tokens[:, -1:].contiguous()

    forward = wrap(model)

    def step():
        cache = copy.copy(prompt)
        cache.layers = [copy.copy(layer) for layer in prompt.layers]
        return forward(token, past_key_values=cache).logits

    return step


def linear_layers_alone(model):
    """A function that makes just the calls to linear layers of a step, in order."""
    step = decoding_step(model)
    calls = []
    linears = [x for x in model.modules() if type(x).__name__ in ("Linear", "Conv1D")]
    hooks = [x.register_forward_pre_hook(lambda *call: calls.append(call)) for x in linears]
    step()
    for hook in hooks:
        hook.remove()
    return lambda: [layer(*inputs) for layer, inputs in calls]


def with_tunableop(work):
    """It tunes each shape as it first meets it."""

    def run():
        tunable.enable(True)
        output = work()
        tunable.enable(False)
        return output

    return run


def capture(work):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream):
        output = work()
    return graph, output


def graph_us(graphs):
    """Medians of replays that take turns. The first rounds let the card's clock settle."""
    marks = []
    for graph in graphs * (2 * GRAPH_ROUNDS):
        marks.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
        marks[-1][0].record()
        graph.replay()
        marks[-1][1].record()
    torch.cuda.synchronize()
    times = [1e3 * start.elapsed_time(stop) for start, stop in marks[len(marks) // 2 :]]
    return [median(times[i :: len(graphs)]) for i in range(len(graphs))]


def kernels_of(graph):
    """Each one's name and time, by the profiler. Replays before it keep the card's clock up."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_REPLAYS):
            graph.replay()
        torch.cuda.synchronize()
    events = [x for x in profile.events() if x.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda x: x.time_range.start)
    return [(x.name, x.device_time) for x in events[-len(events) // PROFILED_REPLAYS :]]


def eager_us(steps):
    """Medians by the host's clock, of steps that take turns in a shuffled order."""
    times = {step: [] for step in steps}
    for _ in range(EAGER_ROUNDS):
        for step in random.sample(steps, len(steps)):
            start = time.perf_counter()
            step()
            torch.cuda.synchronize()
            times[step].append(1e6 * (time.perf_counter() - start))
    return [median(own) for own in times.values()]


def eager_us_in_pairs(steps):
    """Each takes turns with the first alone, and its time is scaled to the first's mean.

    The unswitched twins share their compiled code. Among three it would run twice as often as the
    other's, which gives it a lead of 4%.
    """
    pairs = [eager_us([steps[0], step]) for step in steps[1:]]
    usual = fmean(first for first, _ in pairs)
    return [usual, *(usual * other / first for first, other in pairs)]


@torch.inference_mode()
def main(name, also_compiled):
    table, model = table_of(name), build(name)
    plain, peer, tuned = (twin(model) for _ in range(3))
    print(switch_linears(tuned, table))

    def each(make):
        return [make(plain), with_tunableop(make(peer)), make(tuned)]

    def show(what, times):
        cells = (f"{us:8.1f} us {times[0] / us:6.3f}x" for us in times)
        print(f"{what:26}", *cells, sep="  ")

    print(f"{'':26}", *(f"{x:>19}" for x in ("PyTorch", "TunableOp", "gemm-tuner")), sep="  ")
    linears, steps = each(linear_layers_alone), each(decoding_step)
    show("linear layers, in a graph", graph_us([capture(work)[0] for work in linears]))
    graphs, logits = zip(*map(capture, steps), strict=True)
    show("whole step, in a graph", graph_us(graphs))
    show("whole step, eager", eager_us(steps))
    with torch.cuda.stream(torch.cuda.Stream()):
        show("the same, on a side stream", eager_us(steps))
    difference = (logits[-1].float() - logits[0]).norm() / logits[0].float().norm()
    print(f"in the graphs, the switched logits differ by {difference:.1e} of their norm")

    if also_compiled:
        steps = each(lambda model: decoding_step(model, torch.compile))
        show("compiled, in a graph", graph_us([capture(step)[0] for step in steps]))
        show("compiled, with no graph", eager_us_in_pairs(steps))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--compile", action="store_true", help="also under torch.compile")
    arguments = parser.parse_args()
    tunable.set_filename(f"{tempfile.mkdtemp()}/tunableop.csv")
    main(arguments.model, arguments.compile)
