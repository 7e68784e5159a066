"""Shares a model between GPUs, or says which options would."""

from dataclasses import replace

from tuner.core.errors import InputError
from tuner.importers.serving.expert_parallel import dealt
from tuner.importers.serving.gpus import Gpus
from tuner.importers.serving.tensor_parallel import left_whole, shard
from tuner.importers.weight import Weight, indices, pattern

_MOST_GPUS = 64  # that an error suggests


def shared(weights: list[Weight], gpus: Gpus) -> list[Weight]:
    text, towers = ([x for x in weights if x.is_tower == wanted] for wanted in (False, True))
    try:
        text = dealt(shard(text, gpus), gpus)
    except InputError as error:
        raise InputError(f"{gpus.options}: {error}; {_offers(text, gpus)}") from error
    try:
        towers = shard(towers, replace(gpus, expert_parallel=1))
    except InputError:  # vLLM then runs a tower whole on each GPU.
        towers = [*map(left_whole, towers)]
    by_path = {x.path: x for x in (*text, *towers)}
    return [by_path[x.path] for x in weights]


def _offers(weights: list[Weight], asked: Gpus) -> str:
    weights, n = _first_of_each_kind(weights), asked.count
    # These keep the count of GPUs.
    others = (Gpus(n, n), Gpus(n, 1), Gpus(1, n))
    offers = [x.options for x in others if x != asked and _works(weights, x)]

    def resized(count: int) -> Gpus:
        return Gpus(
            *(count if x > 1 else 1 for x in (asked.tensor_parallel, asked.expert_parallel))
        )

    if counts := [x for x in range(2, _MOST_GPUS + 1) if _works(weights, resized(x))]:
        offers.append(f"{', '.join(map(str, counts))} GPUs")
    return f"try {', or '.join(offers)}" if offers else "no count above 1 fits"


def _first_of_each_kind(weights: list[Weight]) -> list[Weight]:
    """Keeps the blocks that differ, since a large model would take long to try in every way."""
    firsts = {replace(x, path=pattern(x.path)): x.path for x in weights[::-1]}
    numbers = {number for path in firsts.values() for number in indices(path)}
    return [x for x in weights if numbers.issuperset(indices(x.path))]


def _works(weights: list[Weight], gpus: Gpus) -> bool:
    try:
        return bool(dealt(shard(weights, gpus), gpus))
    except InputError:
        return False
