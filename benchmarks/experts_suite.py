"""Times a table's experts layers beside transformers', Humming's and vLLM's, from a bf16 x.

From the top folder, in PyTorch's environment, with whichever peers are installed:

    python -m benchmarks.experts_suite
    python -m benchmarks.experts_suite --peers grouped_mm --layers qwen mixtral
    python -m benchmarks.experts_suite hf_qwen3_moe --tokens 1 32
"""

import math
from functools import partial

import torch

from benchmarks import suites
from benchmarks.expert_peers import PEERS
from benchmarks.expert_reading import reading
from benchmarks.expert_samples import copy_of, inputs_for, reference, stacks_for
from benchmarks.race import REPLAY_US, Race
from benchmarks.scoreboard import OURS, READING, Scoreboard

LEAST_LAUNCHES, BYTES_PER_US = 8, 3e6
# Of the output's norm. A method that rounds to FP8 does so before both products.
MOST_ERROR, MOST_FP8_ERROR = 2**-6, 2**-3


def ours(rt, name, layer, stacks, counts):
    biases = {"gate_up_bias": stacks[0].bias, "down_bias": stacks[1].bias}

    def call(weights, inputs):
        return lambda: rt.experts(name, *inputs, *weights, **biases)

    return [x.ours() for x in stacks], copy_of, call


def most_error(layer, who):
    if who == READING:
        return None
    rounds = layer.quantize_inputs if who == OURS else layer.quantization.startswith("fp8")
    return MOST_FP8_ERROR if rounds else MOST_ERROR


def with_copies(method, layer, stacks, counts, copies):
    if not (found := method(layer, stacks, counts)):
        return None
    weights, copy, call = found
    return call, [weights, *([*map(copy, weights)] for _ in range(copies - 1))]


def calls_of(call, copies, inputs):
    return [call(copies[i % len(copies)], each) for i, each in enumerate(inputs)]


def times_of(race, name, layer, methods, counts):
    """Yields each token count, with the time of each method that ran."""
    stacks = stacks_for(layer)
    one_expert = sum(x.nbytes for x in stacks) / layer.experts
    # Twice the L2 cache is read before a copy's turn comes again.
    cache = torch.cuda.get_device_properties().L2_cache_size
    copies = 1 if race.compile_only else 1 + math.ceil(2 * cache / (layer.top_k * one_expert))
    ready = {
        who: found
        for who, method in methods.items()
        if (found := race.attempt(name, who, with_copies, method, layer, stacks, counts, copies))
    }
    for tokens in counts:
        floor_us = min(layer.experts, tokens * layer.top_k) * one_expert / BYTES_PER_US
        launches = max(LEAST_LAUNCHES, round(REPLAY_US / (5 + floor_us)))
        inputs, where = inputs_for(layer, tokens, launches), f"{name} @{tokens}"
        entrants = {who: race.attempt(where, who, calls_of, *ready[who], inputs) for who in ready}
        right = reference(layer, stacks, inputs[-1])
        yield tokens, race.times(where, entrants, launches, right, partial(most_error, layer))


def main(arguments):
    layers = suites.layers_of(arguments.table, "experts", arguments.layers)
    peers = PEERS if arguments.peers is None else suites.chosen("peer", PEERS, arguments.peers)
    others = peers | {READING: reading}
    rt, race = suites.runtime_for(arguments, layers), Race(arguments.compile_only)
    board = None if race.compile_only else Scoreboard([OURS, *others] if rt else others)
    rows = match.table.rows if rt and (match := rt.match()) else []
    torch.manual_seed(0)
    for name, layer in layers.items():
        tuned = [x.last_tokens for x in rows if x.layer == name]
        counts = sorted({*(arguments.tokens or tuned + layer.tokens)})
        methods = {OURS: partial(ours, rt, name)} | others if rt else others
        groups = ["all"] if layer.quantization == "none" else ["all", "quantised"]
        for tokens, times in times_of(race, name, layer, methods, counts):
            if board:
                board.add(name, tokens, times, groups)
    if board:
        board.sum_up()


if __name__ == "__main__":
    parser = suites.parser_for(__doc__)
    parser.add_argument(
        "table", nargs="?", default="experts_suite", help="a config in benchmarks/configs/"
    )
    parser.add_argument(
        "--tokens", nargs="+", type=int, help="default: the config's, and the last of each row"
    )
    main(parser.parse_args())
