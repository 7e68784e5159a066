"""A seeded config of awkward quantised layers, and for each a plan from one of the families."""

import json
import random
from dataclasses import replace
from functools import partial
from operator import attrgetter

from tests.standins.gpu import TARGET
from tests.standins.library import FAST, H100
from tests.standins.results import beaten, generate
from tuner.config import load_config
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import LibraryCall
from tuner.core.plans.sharing import round_up
from tuner.core.target import Conditions
from tuner.formats import FORMATS, format_named
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import byte_tiles, pipeline, rounded, scale_modes, small_batch, widened
from tuner.kernels.prologues.byte_inputs import in_bytes

# So small that weights are widened in pieces, and tokens go in shares.
WORKSPACE = 288 << 10
COUNTS = {"small": 12, "pipeline": 8, "rounded": 6, "library": 10, "widened": 4, "tiles": 6}
ENDS_WITH_TILES = "library100"
FOUR_BITS = [x for x in FORMATS if x.scales_weights and x != "nvfp4"]
FOUR_BIT_COUNTS = {"small": 18, "pipeline": 9, "widened": 3}
NVFP4_COUNTS = {"small": 4, "pipeline": 4, "widened": 2}
INT8_COUNTS = {"small": 2, "pipeline": 2, "rounded": 4, "tiles": 4, "widened": 2}
# Inputs, outputs and tokens. Blocks of 128 are partial along both axes.
SMALL = {
    "small": ([7, 48, 131, 272, 400], [1, 5, 37, 130, 136], [1, 2, 3, 9, 16, 23, "1..7", "3..20"]),
    "pipeline": ([16, 144, 400], [5, 37, 136], [9, 24, 45, "1..20"]),
    "rounded": ([16, 144, 400], [5, 37, 136], [9, 24, 45, "9..30"]),
    "tiles": ([16, 144, 400], [8, 104, 264], [9, 70, "60..131"]),
    "library": ([144, 256], [24, 136], [5, 8, "1..7", "700..803"]),
    "widened": ([387, 400], [333], [70, "65..70", 300]),
}
# For a tool under which hundreds of tokens take minutes.
FEW_TOKENS = SMALL | {
    "library": (*SMALL["library"][:2], [5, 8, "1..7", "33..43"]),
    "widened": (*SMALL["widened"][:2], [70, 65]),
}
LARGE = {
    "small": ([777, 1040, 4096], [300, 1024, 2112], [1, 2, 4, 7, 16, 33, 64, "1..16", "9..40"]),
    "pipeline": ([1040, 2064, 4096], [300, 1024, 2112], [9, 24, 77, 128, 256, "1..64"]),
    "rounded": ([1040, 4096, 9232], [300, 1024, 2112], [9, 24, 77, 128, 250, "9..200"]),
    "tiles": ([1040, 4096, 9232], [296, 1024, 2112], [77, 128, 250, 900, "65..600"]),
    "library": ([1040, 1536, 4096], [304, 1024, 2112], [5, 64, 333, 1500, "1..7", "1500..2503"]),
    "widened": ([777, 4096], [301, 2112], [70, "65..700", 1500]),
}


def _layer(rng, index, family, sizes):
    k, outputs, tokens = map(rng.choice, sizes)
    epilogue = list(Epilogue)[index * 5 % 12]
    dtypes = ["bf16", "fp16", "fp8_e4m3"][: 2 if family in ("rounded", "tiles") else 3]
    if family == "tiles" and epilogue.is_gated and index % 2 == 0:
        outputs = round_up(outputs, 128)
    return {
        "name": f"{family}{index}",
        "quantization": ("fp8_block", "fp8_channel")[index % 2],
        "dtype": dtypes[index // 2 % len(dtypes)],
        "out_dtype": "fp32" if index % 7 == 0 and family != "tiles" else None,
        "in_features": k,
        "out_features": outputs * (1 + epilogue.is_gated),
        "tokens": tokens,
        "ldx": k + rng.choice([0, 16, 16 if family != "small" else 1]),
        "ldy": outputs + rng.choice([0, 0, 8 if family in ("library", "tiles") else 3]),
        "alpha": rng.choice([1, 2]),
        "epilogue": epilogue,
        "gate_limit": 2.5 if epilogue is Epilogue.BIAS_SWIGLU else None,
        **({} if epilogue.is_gated else rng.choice([{}, {"beta": 1}, {"residual": True}])),
    }


def _four_bit_layer(rng, index, family, sizes, formats=FOUR_BITS):
    """K is whole groups, but seldom whole steps or stages."""
    layer, format_ = _layer(rng, index, family, sizes), formats[index % len(formats)]
    k, group = layer["in_features"], format_.k_multiple
    longer = 3 if layer["out_features"] < 100 else 1  # so that a pipeline fetches scales again
    whole = max(1, k * longer // group) * group
    own = {"in_features": whole, "ldx": layer["ldx"] - k + whole}
    return layer | own | format_.keys | {"dtype": ("bf16", "fp16")[index % 2]}


def _int8_layer(rng, index, family, sizes):
    own = {"quantization": "int8_channel", "dtype": ("bf16", "fp16")[index // 2 % 2]}
    return _layer(rng, index, family, sizes) | own


def write_config(folder, sizes=SMALL, workspace=WORKSPACE, counts=COUNTS):
    rng, families = random.Random(0), [x for x, count in counts.items() for _ in range(count)]
    layers = [_layer(rng, i, family, sizes[family]) for i, family in enumerate(families)]
    families = [x for x, count in FOUR_BIT_COUNTS.items() if x in counts for _ in range(count)]
    layers += [_four_bit_layer(rng, i, x, sizes[x]) for i, x in enumerate(families, 100)]
    in_nvfp4 = partial(_four_bit_layer, formats=[format_named("nvfp4")])
    for first, own, make in (200, NVFP4_COUNTS, in_nvfp4), (300, INT8_COUNTS, _int8_layer):
        families = [x for x, count in own.items() if x in counts for _ in range(count)]
        layers += [make(rng, i, x, sizes[x]) for i, x in enumerate(families, first)]
    if "library" in counts:  # the library writes y itself, but for a padded tail
        k, outputs, tokens = (
            sizes["library"][0][0],
            sizes["library"][1][-1],
            sizes["library"][2][-1],
        )
        tailed = {
            "quantization": "fp8_block",
            "in_features": k,
            "out_features": outputs,
            "tokens": tokens,
        }
        layers += [
            tailed | {"name": "library97", "dtype": "bf16"},
            tailed | {"name": "usual0", "dtype": "fp16"},
            tailed | {"name": "usual1", "dtype": "fp16", "quantization": "fp8_channel"},
            tailed | {"name": "library98", "dtype": "bf16", "epilogue": "bias", "residual": True},
            tailed | {"name": "library99", "dtype": "fp8_e4m3", "beta": 1},
            tailed | {"name": ENDS_WITH_TILES, "dtype": "bf16", "epilogue": "bias"},
        ]
    layers = [{key: x for key, x in layer.items() if x} for layer in layers]
    (folder / "model.yaml").write_text(json.dumps({"workspace": workspace, "layers": layers}))
    return folder / "model.yaml"


def _ring(rng, p, overlap, architecture):
    """With so few stages that it wraps."""
    valid = pipeline.valid_shapes(p, overlap, architecture)
    shapes = [s for s in valid if s.blocks(p) <= max(12, p.m // 2)]
    shapes = [s for s in shapes if s.blocks(p) <= 12] if p.m < 300 else shapes
    if rng.random() < 0.6:
        shapes = [s for s in shapes if s.steps(p) > 2 * s.teams] or shapes
    for choice in map(attrgetter, ("blocks_k", "teams")):
        value = rng.choice(sorted(set(map(choice, shapes))))
        shapes = [s for s in shapes if choice(s) == value]
    shape = rng.choice(shapes)
    return shape._replace(stages=min(shape.stages, shape.teams * rng.choice([2, 2, 3])))


def draft_for(call, rng, architecture, workspace):
    """Any that its family could try. Its library calls have no plans yet."""
    p, family = call.problem, call.layer.rstrip("0123456789")
    request = KernelRequest(
        problem=p,
        card=H100,
        architecture=architecture,
        conditions=Conditions(workspace_bytes=workspace, overlap=rng.random() < 0.5),
        ragged=call.tokens.first < call.tokens.last,
    )
    if family == "small":
        shapes = [s for s in small_batch.valid_shapes(p, architecture) if s.warps <= 8]
        return small_batch.plan(request, rng.choice(shapes))
    if family == "pipeline":
        return pipeline.plan(request, _ring(rng, p, request.overlap, architecture))
    if family == "rounded":
        return rounded.plan(request, _ring(rng, in_bytes(p), True, architecture))
    if family == "tiles":
        rows = [x for x in byte_tiles.ROWS if x % 64 == 0 or not p.epilogue.is_gated]
        index = int(call.layer.removeprefix(family))
        shape = byte_tiles.TileShape(rows[index % len(rows)], rng.choice([64, 128]), 2 + index % 2)
        # With so few SMs, a block that stays has several jobs.
        request = replace(request, card=replace(H100, sm_count=max(2, p.m // 128)))
        shape = shape._replace(stays=index // 2 % 2)
        return rounded.plan(request, shape)
    if call.layer == ENDS_WITH_TILES:
        few = replace(request, problem=replace(p, n=160))
        tail = rounded.plan(few, byte_tiles.TileShape(64, 64, 2))
        return scale_modes.plan(request, direct=True).with_tail(tail)
    if family in ("library", "usual"):
        return scale_modes.plan(request, scale_modes.variants(request)[0])
    return widened.FAMILY.build(request, None)


def generate_quantised(
    folder, target=TARGET, plan_part=lambda problem: FAST, architecture=90, **config
):
    """Renders the config, and returns each problem's plan."""
    path, rng, plans = write_config(folder, **config), random.Random(1), {}
    conditions = load_config(path).conditions

    def result_of(call):
        draft = draft_for(call, rng, architecture, conditions.workspace_bytes)
        pins = not call.layer.startswith("usual")  # those leave the choice to the library
        steps = [
            replace(x, plan=plan_part(x.problem)) if pins and isinstance(x, LibraryCall) else x
            for x in draft.steps
        ]
        plans[call.problem] = plan = replace(draft, steps=tuple(steps))
        return replace(beaten(call.problem, plan), conditions=conditions)

    generate(path, folder, result_of, [target])
    return plans
