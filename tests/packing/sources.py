"""Writes each source's 4-bit tensors and reads ours, sharing no code with `pack`."""

import numpy as np
from ml_dtypes import float8_e4m3fn

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
INT4_SOURCES = "awq", "gptq", "gptq_v2", "compressed-tensors"


def random_weights(out, in_, groups, dtype=np.float16):
    """Nibbles, scales and zero points, each with a row for an output."""
    draw = np.random.default_rng(0).integers
    scales = (draw(1, 200, (out, groups)) / 256).astype(dtype)
    return draw(0, 16, (out, in_)), scales, draw(0, 16, (out, groups))


def words(numbers, order=None, bits=4):
    """Along each row. `order` has the column in each field of a word, from the lowest up."""
    count = 32 // bits
    numbers = np.pad(numbers, ((0, 0), (0, -numbers.shape[1] % count)))
    fields = (
        numbers[:, column::count] << bits * i for i, column in enumerate(order or range(count))
    )
    return sum(fields).astype(np.int32)


def tensors_of(source, nibbles, scales, zeros, bits=4):
    in_, groups = nibbles.shape[1], scales.shape[1]
    if source == "compressed-tensors":
        return {
            "weight_packed": words(nibbles, bits=bits),
            "weight_scale": scales,
            "weight_shape": np.array(nibbles.shape),
            "weight_zero_point": words(zeros.T, bits=bits).T,
        }
    if source == "awq":
        order = (0, 2, 4, 6, 1, 3, 5, 7) if bits == 4 else None
        qweight, qzeros = (words(x.T, order, bits) for x in (nibbles, zeros))
        return {"qweight": qweight, "scales": scales.T, "qzeros": qzeros}
    return {
        "qweight": words(nibbles, bits=bits).T,
        "scales": scales.T,
        "qzeros": words(zeros.T - (source == "gptq"), bits=bits),
        "g_idx": np.arange(in_, dtype=np.int32) * groups // in_,
    }


def nibbles_in(weight):
    runs = np.asarray(weight).view("<u4").reshape(len(weight), -1, 4)
    nibbles = np.empty((*runs.shape[:2], 32), int)
    for t, i in np.ndindex(4, 4):
        nibbles[..., 8 * i + 2 * t] = runs[..., t] >> 4 * i & 15
        nibbles[..., 8 * i + 2 * t + 1] = runs[..., t] >> 4 * (i + 4) & 15
    return nibbles.reshape(len(weight), -1)


def values_of(packed):
    """Of PyTorch's tensors, exactly."""
    if packed.quantization == "int8_channel":
        return packed.weight.numpy() * packed.scales.double().numpy()
    if packed.quantization == "nvfp4":
        small, of_rows = np.hsplit(packed.scales.numpy(), [-4])
        small = small.view(float8_e4m3fn).astype(float).repeat(16, 1)
        return E2M1[nibbles_in(packed.weight.numpy())] * small * of_rows.copy().view("<f4")
    nibbles, scales = nibbles_in(packed.weight.numpy()), packed.scales.double().numpy()
    group = nibbles.shape[1] // scales.shape[1]
    if packed.quantization == "mxfp4":
        return E2M1[nibbles] * 2 ** (scales.repeat(group, 1) - 127)
    zeros = 8 if packed.zero_points is None else packed.zero_points.numpy().repeat(group, 1)
    return (nibbles - zeros) * scales.repeat(group, 1)
