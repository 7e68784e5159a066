"""Seeded pipelines with wide tiles, several warpgroups, and long rings inside clusters."""

import json
import random
from operator import attrgetter

from tests.kernels import awkward_layer
from tests.standins.library import request_for
from tuner.config import load_config
from tuner.kernels.linear import pipeline

COUNT = 64


def large_sizes(rng, index):
    out_in, k, tokens = rng.random() < 0.6, 8 * rng.randint(8, 320), rng.randint(2, 256)
    return {
        "in_features": k,
        "out_features": rng.randint(1, 500) if out_in else 8 * rng.randint(1, 62),
        "tokens": rng.choice([tokens, f"{tokens // 2}..{tokens}"]),
        "weight_layout": "out_in" if out_in else "in_out",
        "ldx": k + rng.choice([0, 8]),
    }


def large_shapes(folder):
    """Each choice is drawn in turn, so that its rare values are as likely as its common ones."""
    rng, config = random.Random(1), folder / "model.yaml"
    layers = [awkward_layer(rng, i, "pipeline", large_sizes) for i in range(COUNT)]
    config.write_text(json.dumps(layers))
    for call in load_config(config).calls:
        shapes = [*pipeline.valid_shapes(call.problem, overlap=True)]
        for choice in map(attrgetter, rng.sample(["groups", "width", "blocks_k"], 3)):
            value = rng.choice(sorted(set(map(choice, shapes))))
            shapes = [x for x in shapes if choice(x) == value]
        shape = rng.choice(shapes)
        yield call, shape._replace(stages=min(shape.stages, rng.randint(2, 5)))


def large_plans(folder):
    plans = {}
    for index, (call, shape) in enumerate(large_shapes(folder)):
        ragged = call.tokens.first < call.tokens.last
        request = request_for(call.problem, ragged=ragged, overlap=index % 3 == 0)
        plans[call.problem] = pipeline.plan(request, shape)
    return plans
