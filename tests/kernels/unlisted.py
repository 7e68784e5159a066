"""A config that lists few counts, and results for it, in which some winners reach further down."""

import json
from dataclasses import replace

from tests.standins.gpu import TARGET
from tests.standins.library import FAST, request_for
from tests.standins.results import beaten, generate
from tuner.kernels.linear import pipeline, scale_modes

LISTED, REACH = 40, 25
SMALL, LARGE = (128, 72), (2048, 1096)


def generate_unlisted(
    folder, target=TARGET, sizes=SMALL, plan_part=lambda problem: FAST, ring=None
):
    """The int4 layer's winner is a kernel, and the FP8 layer's has a product by the library."""
    keys = {"in_features": sizes[0], "out_features": sizes[1], "dtype": "bf16", "tokens": LISTED}
    layers = [
        keys | {"name": "nibbles", "quantization": "int4", "epilogue": "bias"},
        keys | {"name": "bytes", "quantization": "fp8_block"},
    ]
    (path := folder / "model.yaml").write_text(json.dumps(layers))

    def result_of(call):
        request = request_for(call.problem, ragged=True)
        if call.layer == "nibbles":
            plan = pipeline.plan(request, ring or pipeline.variants(request)[0])
        else:
            draft = scale_modes.plan(request, True)
            steps = (
                replace(x, plan=plan_part(x.problem)) if x in draft.library_calls else x
                for x in draft.steps
            )
            plan = replace(draft, steps=tuple(steps))
        return replace(beaten(call.problem, plan), reach=REACH)

    generate(path, folder, result_of, [target])
