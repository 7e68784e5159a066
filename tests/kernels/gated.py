"""Gated layers on which the library won, with a workspace too small for their whole products."""

import json

from tests.standins.gpu import TARGET
from tests.standins.results import generate, make_result
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import DEFAULT
from tuner.core.target import Conditions

WORKSPACE = 8 << 10
GATES = [x for x in Epilogue if x.is_gated]
VARIETIES = [
    {"out_features": 96, "tokens": "1..100"},
    {"out_features": 74, "tokens": 101, "ldy": 40, "ldx": 41, "dtype": "fp16"},
    {"out_features": 32, "tokens": 70, "ldy": 19, "weight_layout": "in_out", "alpha": 2},
    {"out_features": 48, "tokens": 50, "out_dtype": "fp32"},
    {"out_features": 96, "tokens": 64, "dtype": "fp8_e4m3"},
    {"out_features": 96, "tokens": 3},
]


def generate_gated(folder, target=TARGET, plan_for=lambda problem: DEFAULT):
    layers = [
        {"name": gate.value, "epilogue": gate, **variety}
        for gate, variety in zip(GATES, VARIETIES, strict=True)
    ]
    top = {"dtype": "bf16", "in_features": 32, "workspace": WORKSPACE, "layers": layers}
    (folder / "model.yaml").write_text(json.dumps(top))
    conditions = Conditions(workspace_bytes=WORKSPACE)

    def result_of(call):
        return make_result(call.problem, plan_for(call.problem), conditions)

    return generate(folder / "model.yaml", folder, result_of, [target])
