"""A seeded config of awkward experts layers, a plan for each, and calls to make on them."""

import json
import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests import cpp
from tests.standins.arithmetic import TYPES, blocks_of, has_4_bits, narrow, scales_in_a_row, wide
from tests.standins.experts import bounds
from tests.standins.gpu import TARGET
from tests.standins.library import request_for
from tests.standins.results import beaten, generate
from tuner import Packed
from tuner.config import load_config
from tuner.core.epilogue import Epilogue
from tuner.core.routing import Routing, rows_of
from tuner.formats import format_named
from tuner.kernels.experts import pairs, rounded, tiles
from tuner.kernels.experts.products import products_at
from tuner.kernels.experts.ranking import Filling, shapes_for
from tuner.kernels.linear.byte_tiles import TileShape
from tuner.kernels.linear.ring_shape import RingShape

FORMATS = "none", "fp8_block", "int4_g32_zp", "fp8_channel", "mxfp4", "int4_channel", "int4_g64"
GATES = [x for x in Epilogue if x.is_gated]
# By the kind of plan: hidden and intermediate sizes, experts with their top_k, and tokens.
SMALL = {
    "pairs": ([64, 136], [40, 192], [(5, 2), (3, 1), (9, 4)], [1, 2]),
    "registers": ([64, 136], [40, 64], [(5, 2), (37, 3)], [3, 9, "2..12"]),
    "rings": ([64, 144], [48, 128], [(3, 2)], [9, 90]),
    "rounded": ([64, 272], [48, 144], [(3, 2)], [20, 90]),
}
LARGE = {
    "pairs": ([1032, 2880], [776, 2880], [(8, 2), (32, 4), (60, 8)], [1, 3]),
    "registers": ([1032, 2048], [776, 1408], [(8, 2), (160, 6)], [7, 33, "2..50"]),
    "rings": ([1040, 2880], [784, 1408], [(8, 2), (40, 8)], [70, 333, 1100]),
    "rounded": ([1040, 2880], [784, 1408], [(8, 2), (40, 8)], [70, 333, 1100]),
}
COUNTS = {"pairs": 4, "registers": 4, "rings": 4, "rounded": 4}
# Each kind of plan has these too. Only the first two can round.
OTHERS = [
    {"quantization": "int8_channel", "epilogue": "swiglu", "gate_limit": 1.5},
    {"quantization": "int8_channel", "epilogue": "bias_relu2"},
    {"quantization": "nvfp4", "epilogue": "relu2"},
    {"quantization": "nvfp4", "epilogue": "bias_swiglu", "gate_limit": 1},
]
# And each has a layer of a GPU that has fewer experts than a token chooses.
PARALLEL = {"experts": 3, "total_experts": 12, "top_k": 4, "quantization": "fp8_channel"}
PARALLEL |= {"hidden_size": 64, "intermediate_size": 48}
# For the layers that round: the width, and the second product's slabs.
ROUNDED_TILES = (128, 2), (64, 1), (128, 1), (64, 2), (128, 2)
ROUNDED_ERROR = 2**-3  # as the docs bound it
WORKSPACE = 40 << 10  # so small that some tokens go in shares


def _layer(rng, index, kind, sizes, **keys):
    hidden, inner, (experts, top_k), tokens = map(rng.choice, sizes[kind])
    formats = ("fp8_block", "fp8_channel", "fp8_channel") if kind == "rounded" else FORMATS
    format_ = format_named(keys.get("quantization") or formats[index % len(formats)])
    step = max(format_.k_multiple, 8)
    if kind == "rounded" and format_.weight_grid.depth:
        inner = -(-inner // 128) * 128
    return format_.keys | {
        "name": f"{kind}{index}",
        "dtype": ("bf16", "fp16")[index % 2],
        "epilogue": GATES[index * 5 % len(GATES)],
        "hidden_size": max(step, hidden // step * step),
        "intermediate_size": max(step, inner // step * step),
        "experts": experts,
        "top_k": top_k,
        "tokens": tokens,
        **keys,
    }


def _plan(call, rng, architecture, conditions):
    request = request_for(call.problem, architecture)
    # With so few SMs, a block that stays has several jobs.
    request = replace(request, card=replace(request.card, sm_count=max(2, call.problem.k // 32)))
    request = replace(request, conditions=replace(conditions, overlap=rng.random() < 0.5))
    if call.layer.startswith("pairs"):
        return pairs.plan(request, rng.choice(pairs.variants(request)))
    if call.layer.startswith("rounded"):
        return _rounded_plan(request, rng, int(call.layer.removeprefix("rounded")))
    rings, load = call.layer.startswith("rings"), call.problem.n * call.problem.top_k
    widths = [8, 24] if load < 200 else [32, 80, 128, 256]
    widths = [x for x in widths if x < 256 or not call.problem.quantization.scales_sums]
    width = rng.choice(widths if rings else [2, 4, 8, 16])

    def shape(product):
        filling = Filling(4, width)
        shapes = [
            s for _, s in shapes_for(request, product, filling) if isinstance(s, RingShape) == rings
        ]
        few = [s for s in shapes if s.blocks(product) <= max(8, product.m // 16)]
        stays = rng.random() < 0.6 and [s for s in few if rings and s.stays == 1]
        chosen = rng.choice(stays or [s for s in few if rings or s.warps <= 8])
        if not rings:
            return chosen
        narrowing = width // 24 * 8 if chosen.blocks_k == 1 else 0
        return chosen._replace(stages=min(chosen.stages, 3), narrowing=narrowing)

    return tiles.plan(request, tiles.Shapes(width, *map(shape, products_at(call.problem, width))))


def _rounded_plan(request, rng, index):
    width, slabs = ROUNDED_TILES[index % len(ROUNDED_TILES)]
    stays = index // 2 % 2
    rows = rounded.up_rows(request.problem), 128 * slabs
    up, down = (TileShape(x, width, rng.choice([2, 3]), stays) for x in rows)
    return rounded.plan(request, tiles.Shapes(width, up, down))


def generate_experts(
    folder, target=TARGET, sizes=SMALL, counts=COUNTS, workspace=WORKSPACE, architecture=90
):
    """Renders the config, and returns each problem's layer and plan."""
    rng, path, plans = random.Random(0), folder / "model.yaml", {}
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    layers = [_layer(rng, i, kind, sizes) for i, kind in enumerate(kinds)]
    others = [(x, keys) for x in counts for keys in OTHERS[: 2 if x == "rounded" else None]]
    layers += [_layer(rng, i, x, sizes, **keys) for i, (x, keys) in enumerate(others, 100)]
    layers += [_layer(random.Random(i), i, x, sizes, **PARALLEL) for i, x in enumerate(counts, 200)]
    path.write_text(json.dumps({"workspace": workspace, "cache": "warm", "layers": layers}))
    conditions = load_config(path).conditions

    def result_of(call):
        plans[call.problem] = call.layer, _plan(call, rng, architecture, conditions)
        return replace(beaten(call.problem, plans[call.problem][1]), conditions=conditions)

    generate(path, folder, result_of, [target])
    return plans


class Case(NamedTuple):
    """A call's arrays on the host. It is made once with each routing."""

    layer: str
    problem: object
    x: np.ndarray
    weights: np.ndarray
    stacks: tuple
    routings: list

    def is_right(self, ids, y):
        low, high = bounds(self.problem, self.x, ids, self.weights, self.stacks)
        if self.layer.startswith("rounded"):  # The tuner's own check is the strict one for these.
            return np.linalg.norm(wide(y) - low) <= ROUNDED_ERROR * np.linalg.norm(low)
        return ((low <= wide(y)) & (wide(y) <= high)).all()

    def run(self, rt, ids, to_device, **keywords):
        def weight(numbers, scales, zero_points, _):
            arrays = (x if x is None else to_device(x) for x in (numbers, scales, zero_points))
            word = self.problem.quantization.word
            return to_device(numbers) if scales is None else Packed(word, *arrays)

        for name, (*_, bias) in zip(("gate_up_bias", "down_bias"), self.stacks, strict=True):
            keywords[name] = bias if bias is None else to_device(bias)
        given = map(to_device, (self.x, ids, self.weights))
        return rt.experts(self.layer, *given, *(weight(*x) for x in self.stacks), **keywords)


def case_for(layer, p):
    rng = np.random.default_rng(0)

    def stack(product):
        shape, scales, zero_points = (p.experts, product.m, product.k), None, None
        numbers = narrow(rng.uniform(-1, 1, shape) / 4, p.dtype if has_4_bits(p) else p.a_dtype)
        if has_4_bits(p):
            grid = *shape[:2], scales_in_a_row(product)[0]
            numbers = rng.integers(0, 256, (*shape[:2], product.k // 2), np.uint8)
            scales = narrow(rng.uniform(0.02, 0.04, grid), p.dtype)
            scales = rng.integers(121, 124, grid, np.uint8) if "mx" in p.quantization else scales
            zero_points = rng.integers(0, 16, grid, np.uint8) if "zp" in p.quantization else None
            if p.quantization == "nvfp4":
                scales = rng.integers(0x30, 0x48, grid, np.uint8)
                of_rows = rng.uniform(0.02, 0.04, (*shape[:2], 1))
                scales[..., -4:] = of_rows.astype(np.float32).view(np.uint8)
        elif p.is_quantised:
            rows, depth = blocks_of(product)
            grid = p.experts, -(-product.m // rows), -(-product.k // depth)
            scales = rng.uniform(0.5, 1, grid).astype(np.float32)
            if p.quantization == "int8_channel":
                numbers, scales = rng.integers(-128, 128, shape, np.int8), scales / 512
        bias = narrow(rng.uniform(-1, 1, shape[:2]), p.dtype) if p.epilogue.has_bias else None
        return numbers, scales, zero_points, bias

    x = narrow(rng.uniform(-1, 1, (p.n, p.k)), p.dtype)
    weights = rng.uniform(0, 1, (p.n, p.top_k)).astype(np.float32)
    kinds = Routing.SKEWED, Routing.AWKWARD, Routing.NO_EXPERT, Routing.ONE_EXPERT
    routings = [np.array(rows_of(x, p.router, p.n), np.int32) for x in kinds]
    return Case(layer, p, x, weights, tuple(map(stack, p.products)), routings)


def run_in_cpp(folder, cases, *command, **environment):
    """Has experts.cpp make the calls, checks each output, and returns its explanations."""
    with (folder / "calls.bin").open("wb") as file:
        for case in cases:
            name, ids = np.frombuffer(case.layer.encode(), np.uint8), np.array(case.routings)
            for array in (name, case.x, case.weights, *case.stacks[0], *case.stacks[1], ids):
                content = b"" if array is None else array.tobytes()
                file.write(np.int64(len(content)).tobytes() + content)
    printed = cpp.run(*command, folder / "calls.bin", folder / "outputs.bin", **environment)
    with (folder / "outputs.bin").open("rb") as file:
        for case in cases:
            for ids in case.routings:
                y = np.frombuffer(file.read(case.x.nbytes), TYPES[case.problem.dtype])
                assert case.is_right(ids, y.reshape(case.x.shape)), (case.problem, ids)
    return [line for line in printed.splitlines() if not line.startswith(("=", "ran "))]


def build_caller(folder, plans, kernels, flags, link_flags):
    layers = ",".join(sorted({f"model::{layer}" for layer, _ in plans.values()}))
    program, source = folder / kernels.stem, cpp.HERE / "experts.cpp"
    cpp.gxx(*flags, f"-DLAYERS={layers}", "-I", folder, source, kernels, "-o", program, *link_flags)
    return program
