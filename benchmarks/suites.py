"""The options that both suites take, and the layers and table that those name."""

import argparse
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

from benchmarks import older_cards, tables
from tuner import Runtime
from tuner.config import load_config


def parser_for(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--layers", nargs="+", default=[], help="default: all")
    add("--peers", nargs="*", help="default: every one that applies")
    add("--out", type=Path, default=tables.OUT, help="the folder that the table was tuned into")
    add("--peers-only", action="store_true", help="leave ours out, which needs no results")
    add("--untuned", action="store_true", help="run our defaults, as a card with no table would")
    add("--as-card", type=int, metavar="SM", help="first tune as on an older card, such as 80")
    add("--compile-only", action="store_true", help="check each method once, and time nothing")
    return parser


def layers_of(table, kind, names):
    """Returns a config's "linear" or "experts" layers by name, each with its token counts."""
    if not (config := tables.config_of(table)).exists():
        raise SystemExit(f"there is no {config}")
    layers = {}
    for layer in load_config(config).layers:
        if sizes := getattr(layer, kind):
            tokens = sorted({call.tokens.last for call in layer.calls})
            words = {"quantization": str(sizes.quantization), "tokens": tokens}
            keys = {x.name: getattr(sizes, x.name) for x in fields(sizes)}
            layers[layer.name] = SimpleNamespace(**keys | words)
    if not layers:
        raise SystemExit(f"{table} has no {kind} layers")
    return chosen("layer", layers, names or layers)


def chosen(what, known, names):
    if unknown := [x for x in names if x not in known]:
        raise SystemExit(f"no {what} is named {unknown[0]}; try {', '.join(known)}")
    return {x: known[x] for x in names}


def runtime_for(arguments, layers):
    """Returns None for the peers alone. A count that was not tuned fails when it is called."""
    if arguments.peers_only:
        return None
    if arguments.as_card:
        counts = {name: arguments.tokens or x.tokens for name, x in layers.items()}
        return older_cards.runtime_as(arguments.as_card, tables.config_of(arguments.table), counts)
    table = tables.table(arguments.table, arguments.out, allow_untuned=True)
    if arguments.untuned:
        return Runtime(table, mode="off")
    rt = Runtime(table, mode="insist")
    if not (match := rt.match()):
        raise SystemExit(f"{match.reason}\nTune it first, or pass --peers-only.")
    return rt
