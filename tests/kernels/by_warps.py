"""Awkward layers in every format, each with a pipeline on mma.sync."""

import random
from dataclasses import replace
from itertools import cycle
from operator import attrgetter

from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.core.epilogue import Epilogue
from tuner.core.target import Conditions
from tuner.formats import format_named
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes, products_at
from tuner.kernels.experts.ranking import rings_for
from tuner.kernels.linear import pipeline, rounded
from tuner.kernels.prologues.byte_inputs import in_bytes

CONDITIONS = Conditions(workspace_bytes=64 << 20, cache="warm")
# Inputs, outputs and tokens. No size is a whole number of blocks or stages.
SMALL, LARGE = (896, 120, 21), (3968, 2104, 333)
KINDS = [
    {"weight_layout": "out_in"},
    {"weight_layout": "in_out"},
    *(format_named(x).keys for x in ("fp8_block", "fp8_channel")),
    *(format_named(x).keys for x in ("int4_g128", "int4_g32_zp", "int4_channel", "mxfp4")),
    {"quantization": "nvfp4"},
    {"quantization": "int8_channel", "quantize_inputs": False},
    {"quantization": "int8_channel", "quantize_inputs": True},
]
IN_FP8 = [KINDS[2] | {"quantize_inputs": True}, KINDS[3] | {"dtype": "fp8_e4m3"}]


def _chosen(rng, shapes, p, **wanted):
    """Takes one with those choices if there is any, and so few stages that its ring wraps."""
    shapes = [s for s in shapes if s.blocks(p) <= max(12, p.m // 2)]
    for name, value in wanted.items():
        shapes = [s for s in shapes if attrgetter(name)(s) == value] or shapes
    shape = rng.choice(shapes)
    shorter = shape._replace(stages=min(shape.stages, 2 * shape.teams))
    return shorter if shorter.handed_bytes <= shorter.stages * shorter.stage_bytes(p) else shape


def linear_cases(architecture, sizes=SMALL, laps=1):
    """Yields each problem and its plan, which serves fewer tokens too."""
    rng, (k, outputs, tokens) = random.Random(architecture), sizes
    kinds = [*KINDS, *(IN_FP8 if architecture >= 89 else ())] * laps
    choices = zip(cycle((1, 2, 4)), cycle((1, 3, 1, 2)), cycle((2, 1, 1, 4, 3)), strict=False)
    for index, (kind, (strips, parts, teams)) in enumerate(zip(kinds, choices, strict=False)):
        epilogue = [*Epilogue][index * 5 % 12]
        gated = {"out_features": 2 * (outputs + 8)} if epilogue.is_gated else {}
        keys = {
            "in_features": k,
            "out_features": outputs,
            "dtype": ("bf16", "fp16")[index % 3 // 2],
        }
        keys |= gated or rng.choice([{}, {"beta": 1}, {"residual": True}])
        p = read_layer(keys | {"epilogue": epilogue.value} | kind).problem(tokens)
        request = replace(request_for(p, architecture, ragged=True), conditions=CONDITIONS)
        rounds = kind.get("quantize_inputs")
        own = in_bytes(p) if rounds else p
        shapes = pipeline.valid_shapes(own, False, architecture)
        shape = _chosen(
            rng, shapes, own, blocks_k=1 if rounds else parts, tiles=strips, teams=teams
        )
        yield p, (rounded if rounds else pipeline).plan(request, shape)


def experts_cases(architecture, kinds, sizes=(256, 128, 40)):
    rng, (hidden, inner, tokens) = random.Random(architecture), sizes
    for index, kind in enumerate(kinds):
        keys = {"experts": 3, "top_k": 2, "hidden_size": hidden, "intermediate_size": inner}
        keys |= {"dtype": "bf16", "epilogue": ("swiglu", "bias_geglu")[index % 2]}
        p, width = read_layer(keys | kind).problem(tokens), (64, 24)[index % 2]
        request = replace(request_for(p, architecture), conditions=CONDITIONS)
        # With so few SMs, a block that stays has several jobs.
        request = replace(request, card=replace(request.card, sm_count=hidden // 128))
        shapes = (
            _chosen(rng, rings_for(x, architecture), x, stays=which, tiles=2 - which)
            for which, x in enumerate(products_at(p, width))
        )
        yield p, tiles.plan(request, Shapes(width, *shapes))
