"""Deals whole experts to the GPUs."""

from dataclasses import replace

from tuner.core.errors import InputError
from tuner.importers.serving.gpus import Gpus
from tuner.importers.weight import Weight, pattern


def dealt(weights: list[Weight], gpus: Gpus) -> list[Weight]:
    if (count := gpus.expert_parallel) == 1:
        return weights
    if not (stacks := [x for x in weights if x.experts > 1]):
        raise InputError("the model has no stack of experts")
    for x in (x for x in stacks if x.experts % count):
        reason = f"has {x.experts} experts, which {count} GPUs cannot split evenly"
        raise InputError(f"{pattern(x.path)} {reason}")
    return [
        replace(x, experts=x.experts // count, total_experts=x.experts) if x.experts > 1 else x
        for x in weights
    ]
