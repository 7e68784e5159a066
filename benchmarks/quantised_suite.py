"""Times a table's quantised layers beside PyTorch's, Humming's and vLLM's, from a bf16 x.

From the top folder, in PyTorch's environment, with whichever peers are installed:

    python -m benchmarks.quantised_suite fp8_suite
    python -m benchmarks.quantised_suite int4_suite --tokens 2048 --peers bf16
    python -m benchmarks.quantised_suite int4_suite --peers-only --layers qkv latent
"""

from functools import partial

import torch

from benchmarks import fp8_peers, other_peers, suites
from benchmarks.race import REPLAY_US, Race
from benchmarks.samples import samples_for
from benchmarks.scoreboard import OURS, Scoreboard

# An 8-bit method may round x, which costs under 2^-5 of the output's norm.
MOST_ERROR = 2**-4


def ours(rt, name, sample, x):
    return lambda: rt.linear(name, x, sample.packed)


def calls_of(method, copies, x):
    calls = [method(sample, x) for sample in copies]
    return calls if all(calls) else None


def times_of(race, where, methods, copies, tokens):
    m, k = copies[0].widened.shape
    x = torch.randn(tokens, k, device="cuda", dtype=torch.bfloat16)
    launches = max(len(copies), round(REPLAY_US / (3 + m * k * max(1 / 3e6, tokens / 6e8))))
    entrants = {
        who: race.attempt(where, who, calls_of, method, copies, x)
        for who, method in methods.items()
    }
    right = x.float() @ copies[0].widened.t()
    return race.times(where, entrants, launches, right, lambda who: MOST_ERROR)


def main(arguments):
    layers = suites.layers_of(arguments.table, "linear", arguments.layers)
    layers = {name: x for name, x in layers.items() if arguments.only in ("", x.quantization)}
    if not layers:
        raise SystemExit(f"no layer is in {arguments.only}")
    kind = next(iter(layers.values())).quantization.split("_")[0]
    peers = fp8_peers.PEERS if kind == "fp8" else other_peers.PEERS[kind]
    if arguments.peers is not None:
        peers = suites.chosen("peer", peers | other_peers.ON_REQUEST, arguments.peers)
    rt, race = suites.runtime_for(arguments, layers), Race(arguments.compile_only)
    board = None if race.compile_only else Scoreboard([OURS, *peers] if rt else peers)
    torch.manual_seed(0)
    for name, layer in layers.items():
        copies = samples_for(layer)[: 1 if race.compile_only else None]
        methods = {OURS: partial(ours, rt, name)} | peers if rt else peers
        for tokens in arguments.tokens:
            times = times_of(race, f"{name} @{tokens}", methods, copies, tokens)
            if board:
                board.add(name, tokens, times, [layer.quantization])
    if board:
        board.sum_up()


if __name__ == "__main__":
    parser = suites.parser_for(__doc__)
    parser.add_argument("table", help="a config in benchmarks/configs/")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 64, 256])
    parser.add_argument("--only", default="", help="one format of the table's, such as int4_g128")
    main(parser.parse_args())
