"""What Humming is told of each format, in the words of compressed-tensors."""

from benchmarks.samples import BLOCK

_INT4 = {"format": "pack-quantized", "type": "int", "num_bits": 4, "group_size": BLOCK}
_FP4 = {"type": "float", "num_bits": 4}
_FORMATS = {
    "int4": _INT4,
    "nvfp4": _FP4 | {"format": "nvfp4-pack-quantized", "group_size": 16},
    "mxfp4": _FP4 | {"format": "mxfp4-pack-quantized", "group_size": 32},
    "int8": {"format": "int-quantized", "type": "int", "num_bits": 8, "strategy": "channel"},
}


def weight_config(quantization, tensors):
    shared = {"quant_method": "compressed-tensors", "strategy": "group"}
    shared["symmetric"] = "weight_zero_point" not in tensors
    return shared | _FORMATS[quantization.split("_")[0]]
