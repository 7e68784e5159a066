"""A seeded config of awkward sizes, in which a plan of our own making wins every problem."""

import json
import random

from tests.standins.gpu import TARGET
from tests.standins.library import FAST, H100, request_for
from tests.standins.results import beaten, generate, results_for
from tuner.config import load_config
from tuner.core.epilogue import Epilogue
from tuner.kernels.linear import pieces, pipeline, small_batch
from tuner.kernels.linear.pieces import in_steps

SMALL, PIPELINES = 24, 18
KERNELS = SMALL + PIPELINES
ODD = {"in_features": 40, "out_features": 301, "tokens": "66..72"}
IN_PIECES = [
    ODD | {"name": "staged", "epilogue": "relu"},
    ODD | {"name": "padded", "ldy": 304, "epilogue": "bias", "residual": True},
]


def small_sizes(rng, index):
    # Half have the aligned rows that real layers have.
    k = rng.choice([8, 64, 200, 768, 1032] if index % 2 else [7, 33, 131, 777])
    return {
        "in_features": k,
        "out_features": rng.choice([1, 5, 16, 37, 64]),
        "tokens": rng.choice([1, 1, 2, 3, 8, 9, 16, 23, 64, "1..7", "3..20", "30..64"]),
        "weight_layout": rng.choice(["out_in", "in_out"]),
        "ldx": k + rng.choice([0, 0, 1, 8]),
    }


def pipeline_sizes(rng, index):
    out_in = index % 4 != 1
    k = rng.choice([8, 128, 200, 264] if out_in else [8, 136, 256])
    return {
        "in_features": k,
        "out_features": rng.choice([5, 24, 37, 70] if out_in else [8, 40, 72]),
        "tokens": rng.choice([1, 9, 24, 45, 77, "1..20", "3..40"]),
        "weight_layout": "out_in" if out_in else "in_out",
        "ldx": k + rng.choice([0, 8]),
    }


def awkward_layer(rng, index, family, sizes):
    layer = sizes(rng, index)
    epilogue, outputs = list(Epilogue)[index % 12], layer["out_features"]
    added = rng.choice([{}, {"beta": 1}, {"residual": True}])
    return layer | {
        "name": f"{family}{index}",
        "dtype": ("fp16", "bf16")[index // 2 % 2],
        "ldy": outputs + rng.choice([0, 0, 3]),
        "alpha": rng.choice([1, 2]),
        "epilogue": epilogue,
        **({"out_features": 2 * outputs} if epilogue.is_gated else added),
        **({"out_dtype": "fp32"} if index % 5 == 0 else {}),
    }


def awkward_plan(call, rng, architecture):
    """Any that its family could try, with a ring so short that it wraps."""
    p, ragged = call.problem, call.tokens.first < call.tokens.last
    request = request_for(p, architecture, ragged=ragged, overlap=rng.random() < 0.5)
    if call.layer.startswith("small"):
        shapes = small_batch.valid_shapes(p, architecture)
        return small_batch.plan(request, rng.choice([s for s in shapes if s.warps <= 8]))
    shapes = [s for s in pipeline.valid_shapes(p, request.overlap) if s.blocks(p) <= 12]
    cluster = rng.choice(sorted({s.blocks_k for s in shapes}))
    shape = rng.choice([s for s in shapes if s.blocks_k == cluster])
    return pipeline.plan(request, shape._replace(stages=min(shape.stages, rng.choice([2, 3]))))


def _write_config(folder):
    rng, config = random.Random(0), folder / "model.yaml"
    layers = [awkward_layer(rng, i, "small", small_sizes) for i in range(SMALL)]
    layers += [awkward_layer(rng, i, "pipeline", pipeline_sizes) for i in range(SMALL, KERNELS)]
    config.write_text(json.dumps([*layers, *IN_PIECES]))
    return config, rng


def _result(call, rng, target=TARGET, plan_part=lambda problem: FAST):
    p = call.problem
    if call.layer in ("staged", "padded"):
        cuts = pieces.designs(p, H100, 16 << 10)[0]
        return beaten(p, in_steps([x._replace(plan=plan_part(x.problem)) for x in cuts]))
    return beaten(p, awkward_plan(call, rng, int(target.architecture[3:])))


def awkward_results(folder):
    config, rng = _write_config(folder)
    return results_for(load_config(config), lambda call: _result(call, rng))


def generate_awkward(folder, target=TARGET, plan_part=lambda problem: FAST):
    """Renders the config, and returns each problem's plan."""
    (config, rng), plans = _write_config(folder), {}

    def result_of(call):
        result = _result(call, rng, target, plan_part)
        plans[call.problem] = result.winner.plan
        return result

    generate(config, folder, result_of, [target])
    return plans
