"""Times a decoding step of two mixtures of experts in a graph, before and after switching.

Each has two layers of a published model's shape, and random weights. From the top folder, in
PyTorch's environment:

    gemm-tuner tune benchmarks/configs/hf_gpt_oss.yaml --out benchmarks/generated --cublas torch
    python -m benchmarks.experts_step qwen3_moe gpt_oss
"""

import argparse
import copy
from math import nan
from pathlib import Path
from statistics import median

import torch
from torch.nn import functional

from benchmarks import mixtures
from benchmarks.pytorch_step import capture, graph_us, kernels_of
from benchmarks.tables import OUT, table
from tuner import switch_linears
from tuner.backends import open_backend
from tuner.config import load_config
from tuner.results.store import Store
from tuner.review.summary import summarise

MODELS = {"qwen3_moe": mixtures.qwen3_30b_a3b, "gpt_oss": mixtures.gpt_oss_20b}
CONFIGS = {
    "qwen3_moe": "benchmarks/configs/hf_qwen3_moe.yaml",
    "gpt_oss": "benchmarks/configs/hf_gpt_oss.yaml",
}
# `generate` decodes with the second.
IMPLEMENTATIONS = "grouped_mm", "batched_mm"
BATCHES, CONTEXT, PROFILES = (1, 32), 127, 9


def decoding_step(model, batch):
    """A function that gives each sequence's next logits and routing, after the same prompts."""
    tokens = torch.randint(model.config.vocab_size, (batch, CONTEXT + 1), device="cuda")
    prompt = model(tokens[:, :-1], logits_to_keep=1).past_key_values
    token = tokens[:, -1:].contiguous()
    # A lone token sees the whole cache. Building gpt-oss's masks copies from the host, which a
    # graph cannot do.
    kinds = getattr(model.config, "layer_types", None) if model.config.sliding_window else None
    masks = kinds and dict.fromkeys(kinds)

    def step():
        cache = copy.copy(prompt)
        cache.layers = [copy.copy(layer) for layer in prompt.layers]
        routing, experts = [], (x for x in model.modules() if type(x).__name__.endswith("Experts"))
        hooks = [x.register_forward_pre_hook(lambda _, y: routing.append(y[1])) for x in experts]
        logits = model(token, attention_mask=masks, past_key_values=cache).logits
        for hook in hooks:
            hook.remove()
        return logits, routing

    return step


def gemms_of(model, step):
    """A function that makes just the step's calls that the config lists, on their own inputs."""
    calls, hooks = [], []

    def record(module, inputs):
        if type(module).__name__.endswith("Router"):
            arguments = inputs[0], module.weight, getattr(module, "bias", None)
            calls.append(lambda: functional.linear(*arguments))
        else:
            calls.append(lambda: module(*inputs))

    for module in model.modules():
        if type(module).__name__.endswith(("Linear", "Router", "Experts")):
            hooks.append(module.register_forward_pre_hook(record))
    step()
    for hook in hooks:
        hook.remove()
    return lambda: [call() for call in calls]


def reported_us(name):
    """By token count."""
    model, target = load_config(Path(CONFIGS[name])), open_backend(0).target
    summary = summarise(model, target, Store(OUT).load(target))
    return {step.tokens: step.winner_us for step in summary.steps if not step.missing}


def profiled_us(step, gemms):
    """The time in a step of those kernels that the GEMMs launch. Both are graphs."""
    names = {name for name, _ in kernels_of(gemms) if "at::native" not in name}  # not the casts
    steps = [kernels_of(step) for _ in range(PROFILES)]
    return median(sum(us for name, us in kernels if name in names) for kernels in steps)


def distance(got, right):
    """Rounding may tip a router to another expert, so those sequences are told apart."""
    logits, wanted = (x.float().flatten(1) for x, _ in (got, right))
    ids, chosen = (torch.cat([x.sort().values for x in routing], 1) for _, routing in (got, right))
    each, alike = (logits - wanted).norm(dim=1) / wanted.norm(dim=1), (ids == chosen).all(1)
    groups = {"routed alike": each[alike], "otherwise": each[~alike]}
    return "; ".join(
        f"{len(x)} {how}: {x.median():.1e}, at most {x.max():.1e}"
        for how, x in groups.items()
        if len(x)
    )


@torch.no_grad()
def main(name):
    with torch.device("cuda"):
        model = mixtures.build(MODELS[name]())
    steps = {batch: decoding_step(model, batch) for batch in BATCHES}
    graphs = {batch: {} for batch in BATCHES}
    for implementation in IMPLEMENTATIONS:
        model.set_experts_implementation(implementation)
        for batch, step in steps.items():
            graphs[batch][implementation] = capture(step)
    # Those graphs read these, of which switching may let go.
    weights = [*model.parameters()]
    print(f"{name}: {switch_linears(model, table(f'hf_{name}'))}")

    reported = reported_us(name)
    for batch, step in steps.items():
        own = graphs[batch] | {"switched": capture(step)}
        times = graph_us([graph for graph, _ in own.values()])
        print(f"{f'batch {batch}':12} {'a step':>19}  logits' distance from the first's")
        for (who, (_, outputs)), us in zip(own.items(), times, strict=True):
            apart = distance(outputs, own[IMPLEMENTATIONS[0]][1])
            print(f"  {who:10} {us:8.1f} us {min(times[:-1]) / us:6.3f}x  {apart}")
        gemms = gemms_of(model, step)
        seen, told = profiled_us(own["switched"][0], capture(gemms)[0]), reported.get(batch, nan)
        print(f"  its GEMMs take {seen:.1f} us, and report says {told:.1f} ({told / seen:.2f}x)")
    del weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="+", choices=MODELS)
    for model_name in parser.parse_args().models:
        main(model_name)
