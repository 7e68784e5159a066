"""Products in host memory, by NumPy in double precision, right or with a fault."""

import ctypes
from functools import lru_cache
from importlib import import_module
from itertools import product as combinations

import numpy as np

from tuner.core.dtypes import DType
from tuner.core.problem import Matrix


class _Types(dict):
    def __missing__(self, dtype):
        # Most workers never need these, and importing them takes longer than such a worker lives.
        name = dtype.replace("bf", "bfloat").replace("fp8", "float8").replace("_fnuz", "fnuz")
        return getattr(import_module("ml_dtypes"), name + "fn" * (dtype == "fp8_e4m3"))


TYPES = _Types(
    fp16=np.float16,
    fp32=np.float32,
    tf32=np.float32,
    fp64=np.float64,
    int8=np.int8,
    uint8=np.uint8,
    int32=np.int32,
    complex64=np.complex64,
    complex128=np.complex128,
)


def numbers(*shape, offset=0, dtype=np.float32):
    """Small whole ones, `offset` elements past a multiple of 256 bytes."""
    memory = np.random.default_rng(shape).integers(-4, 5, np.prod(shape) + 300).astype(dtype)
    start = -memory.ctypes.data % 256 // memory.itemsize + offset
    return memory[start : start + np.prod(shape)].reshape(shape)


def flat(address, count, dtype):
    return np.frombuffer((ctypes.c_char * (count * dtype.size)).from_address(address), TYPES[dtype])


def strided(elements, matrix):
    """As [batch, row, column]."""
    steps = [step * elements.itemsize for step in (matrix.stride, 1, matrix.ld)]
    return np.ndarray((matrix.batch, matrix.rows, matrix.cols), elements.dtype, elements, 0, steps)


def view(address, matrix, dtype):
    return strided(flat(address, matrix.extent, dtype), matrix)


def wide(numbers):
    return numbers.astype(np.complex128 if np.iscomplexobj(numbers) else np.float64)


def narrow(numbers, dtype):
    """FP8 saturates, as on the GPU."""
    if dtype.is_fp8:
        most = float(import_module("ml_dtypes").finfo(TYPES[dtype]).max)
        numbers = np.clip(numbers, -most, most)
    return (numbers if dtype.is_complex else numbers.real).astype(TYPES[dtype])


def apply(op, matrices):
    return (
        wide(matrices)
        if op == "N"
        else wide(matrices).mT
        if op == "T"
        else wide(matrices).conj().mT
    )


def activate(epilogue, x, limit=0):
    """By its name, so that this shares nothing with the package's own facts."""

    def gelu(x):
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))

    def swish(x, slope):
        return x / 2 * (1 + np.tanh(slope * x / 2))

    gate, up = np.split(x, 2, axis=-2) if "glu" in epilogue else (0, 0)
    if limit:
        gate, up = np.minimum(gate, limit), np.clip(up, -limit, limit)
    return {
        "": lambda: x,
        "relu": lambda: np.maximum(x, 0),
        "relu2": lambda: np.maximum(x, 0) ** 2,
        "gelu": lambda: gelu(x),
        "swiglu": lambda: swish(gate, 1) * up,
        "geglu": lambda: gelu(gate) * up,
        "clamped_swiglu": lambda: swish(np.minimum(gate, 7), 1.702) * (np.clip(up, -7, 7) + 1),
    }[epilogue.removeprefix("none").removeprefix("bias").removeprefix("_")]()


def within(got, truth, slack, dtype):
    """Whether each is what some number within `slack` of the truth rounds to."""
    reach = slack * (1 + 1j if dtype.is_complex else 1)
    low, high = (wide(narrow(x, dtype)) for x in (truth - reach, truth + reach))
    parts = (np.real, np.imag)
    return np.all([(f(low) <= f(wide(got))) & (f(wide(got)) <= f(high)) for f in parts], axis=0)


def poison(dtype):
    return np.full((), -(2**31) if dtype == "int32" else np.nan, TYPES[dtype])


@lru_cache(maxsize=32)  # checks load the same few sets of values over and over
def contents(count, dtype, values):
    if values is None:
        return np.full(count, poison(dtype))
    rng, limit = np.random.default_rng(values.seed), values.limit or 127 * ("int" in dtype)
    shape = 1 + dtype.is_complex, count
    if limit:
        numbers = rng.integers(1, limit + 1, shape) * rng.choice([-1, 1], shape)
    else:
        numbers = rng.uniform(-1, 1, shape)
    return narrow(numbers[0] + 1j * numbers[-1] if dtype.is_complex else numbers[0], dtype)


def blocks_of(p):
    """The rows of W, and the values of k, that share a scale. By the format's name."""
    return (128, 128) if "block" in p.quantization else (1, p.k)


def spread(scales, rows, depth, shape):
    return wide(scales).repeat(rows, 0).repeat(depth, 1)[: shape[0], : shape[1]]


def scales_at(address, p, count, rows=1, as_the_library=False):
    """One for each number of W, or of x, which has `count` rows."""
    depth = blocks_of(p)[1]
    down, across = -(-count // rows), -(-p.k // depth)
    if as_the_library and "block" in p.quantization:
        pitch = -(-across // 4) * 4 if rows > 1 else down
        scales = flat(address, pitch * (down if rows > 1 else across), DType.FP32)
        scales = scales.reshape(-1, pitch) if rows > 1 else scales.reshape(-1, pitch).T
    else:
        scales = flat(address, down * across, DType.FP32).reshape(down, across)
    return spread(scales, rows, depth, (count, p.k))


def most_code(p):
    return 127 if "int8" in p.quantization else 448


def codes_of(p, x, largest):
    """What fp32 numbers become in the weights' type."""
    factor = most_code(p) / largest
    if "int8" in p.quantization:
        return np.clip(np.rint(wide(x) * factor), -127, 127)
    return wide(narrow(x * factor, DType.FP8_E4M3))


def rounded_rows(p, x, depth):
    """Rows of x, as checkpoints of 8 bits expect them."""
    largest = np.maximum.reduceat(abs(x), range(0, x.shape[1], depth), axis=1)
    largest = spread(np.maximum(largest, 2.0**-100), 1, depth, x.shape).astype(np.float32)
    return codes_of(p, x.astype(np.float32), largest) * (largest / most_code(p))


def has_4_bits(p):
    return "4" in p.quantization


def group_of(p):
    """By the format's name."""
    sizes = {"g32": 32, "g64": 64, "g128": 128, "channel": p.k, "mxfp4": 32, "nvfp4": 16}
    return sizes[p.quantization.removeprefix("int4_").removesuffix("_zp")]


def scales_in_a_row(p):
    """How many elements a row of 4-bit weights has for its scales, and their type."""
    length = p.k // group_of(p) + 4 * (p.quantization == "nvfp4")
    return length, DType.UINT8 if "fp4" in p.quantization else p.dtype


def nibbles_of(packed):
    """[out, in / 2] bytes as [out, in] numbers, by the layout in the docs."""
    nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1, 4, 2, 4)
    return nibbles.transpose(0, 1, 4, 2, 3).reshape(len(packed), -1)


def dequantised(p, packed, scales, zero_points=None):
    """Rounded to x's type, unless they are NVFP4."""
    nibbles, shape = nibbles_of(packed), (p.m, p.k)
    sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
    numbers = np.array(sizes + [-x for x in sizes])[nibbles]
    if p.quantization == "nvfp4":
        small, of_row = scales[:, :-4].view(TYPES["fp8_e4m3"]), scales[:, -4:].copy().view("<f4")
        return numbers * spread(small, 1, 16, shape) * of_row
    if p.quantization == "mxfp4":
        scales = 2 ** (wide(scales) - 127)
    else:
        numbers = wide(nibbles) - (
            8 if zero_points is None else spread(zero_points, 1, group_of(p), shape)
        )
    return wide(narrow(numbers * spread(scales, 1, group_of(p), shape), p.dtype))


def _dequantised_at(p, call):
    def rows(address, length, dtype=DType.UINT8):
        return flat(address, p.m * length, dtype).reshape(p.m, length) if address else None

    groups, scale = scales_in_a_row(p)
    scales, zero_points = rows(call.scale_a, groups, scale), rows(call.zero_points, groups)
    return dequantised(p, rows(call.a, p.k // 2), scales, zero_points)


def factors(p, call, rounds_x=False, as_the_library=False):
    if has_4_bits(p):
        return _dequantised_at(p, call)[None], wide(view(call.b, p.b, p.dtype))
    a, b = view(call.a, p.a, p.a_dtype), view(call.b, p.b, p.dtype)
    a, b = apply(p.transa, a), apply(p.transb, b)
    if p.is_quantised:
        a = a * scales_at(call.scale_a, p, p.m, blocks_of(p)[0], as_the_library)
        if call.scale_b:
            b = b * scales_at(call.scale_b, p, p.n, 1, as_the_library).T
    return a, rounded_rows(p, b[0].T, blocks_of(p)[1]).T[None] if rounds_x else b


def bias_of(p, call):
    return wide(view(call.bias, Matrix(p.m, 1, p.m, 0, 1), p.bias_dtype)) if call.bias else 0


def scalars(p, call):
    return (call.alpha, call.beta) if p.dtype.is_complex else (call.alpha.real, call.beta.real)


def allowed(p, call, expect, before):
    """Which outputs meet an `Expectation`, and the truth."""
    (alpha, beta), got = scalars(p, call), view(call.c, p.c, p.out_dtype)
    product = alpha * expect.product_scale * np.matmul(*factors(p, call, expect.rounds_x))
    addend = before if call.addend == call.c else view(call.addend, p.c, p.addend_dtype)
    old, bias = beta * wide(addend) if beta else 0, bias_of(p, call)
    slack = expect.absolute + expect.relative * (abs(product) + abs(old) + abs(bias))

    def finish(total):
        return expect.output_scale * activate(p.epilogue, total, p.gate_limit)

    if "glu" in p.epilogue:
        return _allowed_by_a_gate(p, got, product, bias, slack), finish(product + bias)
    right = False
    for terms, *roundings in combinations([(bias, old), (old, bias)], (0, 1), (0, 1)):
        total = product
        for term, rounds in zip(terms, roundings, strict=True):
            if np.any(term):
                total = (wide(narrow(total, p.addend_dtype)) if rounds else total) + term
        right |= within(got, finish(total), expect.output_scale * slack, p.out_dtype)
    return right, finish(product + old + bias)


def _allowed_by_a_gate(p, got, product, bias, error):
    def rounded(x):
        return wide(narrow(x, p.out_dtype))

    right, (of_gate, of_up) = False, np.split(error, 2, axis=-2)
    sums = product + bias, rounded(product) + bias
    for total in (*sums, *map(rounded, sums)):
        gate, up = np.split(abs(total), 2, axis=-2)
        slack = 1.25 * of_gate * (up + of_up + 1) + of_up * gate
        right |= within(got, activate(p.epilogue, total, p.gate_limit), slack, p.out_dtype)
    return right


def multiply(p, call, fault, run):
    """The product, with one of the faults that real kernels have had."""
    if fault == "does nothing":
        return
    a, b = factors(p, call, as_the_library=True)
    c, (alpha, beta) = view(call.c, p.c, p.out_dtype), scalars(p, call)
    if fault == "rounds its inputs":
        a, b = (x.astype(np.float16).astype(np.float64) for x in (a, b))
    if fault == "drops the tail of K":
        a, b = a[..., :-1], b[..., :-1, :]
    if fault == "does not conjugate":
        a = a.conj()
    product = a @ b
    if fault == "sums in 16 bits":
        parts = zip(np.array_split(a, 2, -1), np.array_split(b, 2, -2), strict=True)
        product = sum(wide((x @ y).astype(c.dtype)) for x, y in parts)
    if fault == "varies between runs" and not np.array_equal(product, product.round()):
        product *= 1 + run % 2 * 2.0**-22
    scale_a, scale_b, scale_c = (
        ctypes.c_float.from_address(x).value
        if x and fault != "ignores the scales" and not p.is_quantised
        else 1
        for x in (call.scale_a, call.scale_b, call.scale_c)
    )
    result = (1 if fault == "ignores alpha" else alpha) * scale_a * scale_b * product
    if fault == "clears the output first":
        c[:] = 0
    if beta and fault != "ignores beta":
        addend = call.c if fault == "ignores the residual" else call.addend
        result += beta * wide(view(addend, p.c, p.addend_dtype))
    if fault != "ignores the bias":
        result += bias_of(p, call)
    result = scale_c * activate(
        "relu" if fault == "rectifies" else p.epilogue, result, p.gate_limit
    )
    rows = slice(-1 if fault == "skips the last row" else None)
    c[:, rows] = narrow(result[:, rows], p.out_dtype)
    if fault == "writes past the end":
        flat(call.c, p.c.extent + 1, p.out_dtype)[-1] = 0
    if fault == "writes in the padding":
        flat(call.c, p.m + 1, p.out_dtype)[-1] = 0
