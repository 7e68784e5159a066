"""Every type with every transpose, layout, epilogue and pass, and a driver for the runtime."""

import json
from itertools import product

import numpy as np

from tests.standins.arithmetic import (
    TYPES,
    activate,
    apply,
    blocks_of,
    dequantised,
    group_of,
    has_4_bits,
    narrow,
    spread,
    strided,
    wide,
    within,
)
from tuner import Packed
from tuner.core.dtypes import MATRIX_TYPES, DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Matrix, Pass
from tuner.runtime.tables import load


def type_keys(fnuz):
    """With one kind of FP8, since no card has both."""
    types = [
        x for x in MATRIX_TYPES if x is not DType.INT32 and (not x.is_fp8 or x.is_fnuz == fnuz)
    ]
    inputs = [{"dtype": x} for x in types]
    inputs += [{"dtype": x, "weight_dtype": y} for x in types for y in x.fp8_kin if x != y]
    return [keys | {"out_dtype": out} for keys in inputs for out in keys["dtype"].outputs]


def entries(keys):
    real = not keys["dtype"].is_complex
    epilogues = [x for x in Epilogue if not (x.is_gated or x.needs_experts)]
    epilogues = [x for x in epilogues if real or not x.activates]
    ops = "NT" if real else "NTC"
    for transa, transb, layout in product(ops, ops, ("col_major", "row_major")):
        call = {"m": 48, "n": 32, "k": 80, "transa": transa, "transb": transb, "layout": layout}
        yield call | {"passes": "all" if real else "forward"}
        if layout == "col_major":
            yield from (call | {"epilogue": epilogue} for epilogue in epilogues[1:])
            yield call | {"batch": 3, "beta": int(not keys["out_dtype"].is_fp8)}
    residuals = (False,) if keys["out_dtype"].is_fp8 else (False, True)
    for layout, epilogue, residual in product(("out_in", "in_out"), epilogues, residuals):
        sizes = {"in_features": 80, "out_features": 48, "tokens": 13, "weight_layout": layout}
        yield sizes | {"epilogue": epilogue, "residual": residual}


def write_config(folder, every=1, fnuz=False):
    layers = [keys | entry for keys in type_keys(fnuz) for entry in entries(keys)][::every]
    named = [layer | {"name": f"layer{i}"} for i, layer in enumerate(layers)]
    (folder / "model.yaml").write_text(json.dumps({"cache": "warm", "layers": named}))
    return folder / "model.yaml"


def rows_and_problems(module):
    """Each row at its ends and its middle."""
    for row in next(iter(load(module).rows.values())):
        for tokens in sorted(
            {row.first_tokens, (row.first_tokens + row.last_tokens) // 2, row.last_tokens}
        ):
            yield row.source, row.problem_at(tokens)


def _four_bit_weights(p, rng, limit, to_device, offset):
    """What they stand for, as [in, out], and the same packed on the device."""
    word, groups = p.quantization.split("_")[0], (p.m, p.k // group_of(p))
    has_zeros, halvings = p.quantization.endswith("zp"), rng.integers(0, 2, groups, np.uint8)
    zeros = rng.integers(1, 15, groups, np.uint8) if has_zeros else np.full(groups, 8)
    near = zeros.repeat(group_of(p) // 2, 1) + rng.integers(-1, 2, (2, p.m, p.k // 2))
    near = rng.choice([0, 1, 2, 9, 10], near.shape) if "fp4" in word else near
    low, high = near if limit == 1 else rng.integers(0, 16, near.shape)
    memory = np.pad((low + 16 * high).astype(np.uint8).ravel(), (offset, 0))
    packed = memory[offset:].reshape(p.m, -1)
    scales = 127 - halvings if word == "mxfp4" else narrow(0.5**halvings, p.dtype)
    if word == "nvfp4":  # A row's own scale is 1/2 or 1/4, and the others are 1 or 2.
        of_rows = rng.choice([0.5, 0.25], (p.m, 1)).astype(np.float32).view(np.uint8)
        scales = np.hstack([0x40 - 8 * halvings, of_rows])
    small = [scales, *[zeros] * has_zeros]
    on_device = to_device(memory, offset, packed), *(to_device(x.ravel(), 0, x) for x in small)
    return dequantised(p, packed, *small).T, Packed(word, *on_device)


def is_right(rt, module, row, p, to_device, to_host, offset=0, in_place=False, stream=None):
    """Makes a row's call as a user would, and compares with NumPy in double precision."""
    rng = np.random.default_rng(0)
    # A product that is added to may be rounded first, so it is kept small enough to be exact.
    limit = 1 if p.accumulate or p.epilogue != "none" else 4

    def operand(matrix, dtype, limit=limit, peak=None):
        memory = np.zeros(matrix.extent + offset + 256, TYPES[dtype])
        memory = memory[-memory.ctypes.data % 256 // dtype.size :]
        numbers = rng.integers(-limit, limit + 1, (2, memory.size))
        memory[:] = narrow(numbers[0] + 1j * numbers[1], dtype)
        host = strided(memory[offset:], matrix)
        host = host if p.batch > 1 else host[0]
        if peak is not None:
            host[::128] = peak
        return host.copy(), to_device(memory, offset, host)

    # With its peaks x rounds without loss. int8's meet weights of 0, which keeps the product small.
    peak = {"fp8_e4m3": 7, "int8": 127}[p.a_dtype] if p.quantize_inputs else None
    if has_4_bits(p):
        a, weight = _four_bit_weights(p, rng, limit, to_device, offset)
    else:
        a, gpu_a = operand(p.a, p.a_dtype, peak=0 if peak == 127 else None)
        weight = gpu_a.T
    b, gpu_b = operand(p.b, p.dtype, peak=peak)
    old, gpu_c = operand(p.c, p.out_dtype)
    gpu_old = gpu_c
    if p.residual and not in_place:
        old, gpu_old = operand(p.c, p.out_dtype, 4)
    bias, gpu_bias = 0, None
    if p.epilogue.has_bias:
        bias, gpu_bias = operand(Matrix(p.m, 1, p.m, 0, 1), p.bias_dtype, 4)
        bias, gpu_bias = wide(bias), gpu_bias[0] if p.batch > 1 else gpu_bias
    used = *[p.dtype.is_fp8 and not p.is_quantised] * 2, p.out_dtype.is_fp8
    scales = np.where(used, [0.25, 2, 0.125], 1).astype(np.float32)
    alone = (np.full(4, scale) for scale in scales)
    gpu_scales = [
        to_device(x, 0, x[:1]) if use else None for x, use in zip(alone, used, strict=True)
    ]

    quantised = {}
    if p.is_quantised and not has_4_bits(p):
        rows, depth = blocks_of(p)

        def scaled(numbers, rows):
            shape = -(-numbers.shape[1] // rows), -(-p.k // depth)
            own = rng.choice([0.5, 1], shape).astype(np.float32)
            return wide(numbers) * spread(own, rows, depth, numbers.T.shape).T, to_device(
                own.ravel(), 0, own
            )

        a, of_weight = scaled(a, rows)
        weight = Packed(p.quantization.word, weight, of_weight)
        if p.dtype.is_fp8:
            b, quantised["x_scales"] = scaled(b, 1)

    layer = module.linear_layers.get(row.layer) if row.pass_ == Pass.FORWARD else None
    if layer:
        alpha, beta = layer.alpha, layer.beta
        rt.linear(
            *(row.layer, gpu_b.T, weight),
            out=gpu_c.T,
            bias=None if gpu_bias is None else gpu_bias[:, 0],
            residual=gpu_old.T if p.residual else None,
            stream=stream,
            **quantised,
            **dict(zip(("scale_weight", "scale_x", "scale_y"), gpu_scales, strict=True)),
        )
    else:
        alpha, beta = (
            (1, 1)
            if p.out_dtype == "int32"
            else (2 + 1j, 2j - 1)
            if p.dtype.is_complex
            else (2, -1)
        )
        beta *= p.accumulate
        rt.gemm(
            *(p.transa, p.transb, alpha, gpu_a, gpu_b, beta, gpu_c, stream),
            tf32=p.dtype == "tf32",
            epilogue=p.epilogue,
            bias=gpu_bias,
            **dict(zip(("scale_a", "scale_b", "scale_c"), gpu_scales, strict=True)),
        )
    total = (
        alpha * scales[0] * scales[1] * apply(p.transa, a) @ apply(p.transb, b)
        + (beta * wide(old) if beta else 0)
        + bias
    )
    truth = scales[2] * activate(p.epilogue, total, p.gate_limit)
    slack = (2**-8 + 2**-18 * abs(truth)) * ("gelu" in p.epilogue or "glu" in p.epilogue)
    return within(to_host(gpu_c), truth, slack, p.out_dtype).all()
