"""Times a decoding step of two mixtures of experts in a graph, before and after switching.

Each has two layers of a published model's shape, and random weights. From the top folder, in
PyTorch's environment:

    python -m benchmarks.experts_step qwen3_moe gpt_oss
"""

import argparse
import copy
from importlib import import_module
from pathlib import Path

import torch
from torch.nn import functional

from benchmarks import mixtures
from benchmarks.pytorch_step import capture, graph_us
from tuner import switch_linears
from tuner.backends import open_backend
from tuner.config import load_config
from tuner.results.store import Store
from tuner.review.summary import summarise

MODELS = {"qwen3_moe": mixtures.qwen3_30b_a3b, "gpt_oss": mixtures.gpt_oss_20b}
# `generate` decodes with the second.
IMPLEMENTATIONS = "grouped_mm", "batched_mm"
BATCHES, CONTEXT, REPEATS = (1, 32), 127, 4


def decoding_step(model, batch):
    """A function that gives each sequence's next logits, always after the same prompts."""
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
        return model(token, attention_mask=masks, past_key_values=cache).logits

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
    return lambda: [call() for call in calls * REPEATS]


def reported_us(name):
    """By token count."""
    model, target = load_config(Path(f"configs/hf_{name}.yaml")), open_backend(0).target
    summary = summarise(model, target, Store(Path("generated")).load(target))
    return {step.tokens: step.winner_us for step in summary.steps if not step.missing}


def distance(got, right):
    """The median over the batch, since rounding may tip a router to another expert."""
    got, right = got.float().flatten(1), right.float().flatten(1)
    each = (got - right).norm(dim=1) / right.norm(dim=1)
    return f"{each.median():.1e} (at most {each.max():.1e})"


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
    print(f"{name}: {switch_linears(model, import_module(f'generated.hf_{name}'))}")

    reported = reported_us(name)
    for batch, step in steps.items():
        own = graphs[batch] | {"switched": capture(step)}
        gemms = gemms_of(model, step)
        *times, gemms_us = graph_us([graph for graph, _ in (*own.values(), capture(gemms))])
        print(f"{f'batch {batch}':12} {'a step':>19}  logits' distance from the first's")
        for (who, (_, logits)), us in zip(own.items(), times, strict=True):
            apart = distance(logits, own[IMPLEMENTATIONS[0]][1])
            print(f"  {who:10} {us:8.1f} us {min(times[:-1]) / us:6.3f}x  {apart}")
        alone, told = gemms_us / REPEATS, reported.get(batch, float("nan"))
        print(f"  its GEMMs take {alone:.1f} us, and report says {told:.1f} ({told / alone:.2f}x)")
    del weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="+", choices=MODELS)
    for model_name in parser.parse_args().models:
        main(model_name)
