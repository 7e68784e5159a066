"""What the reference in `probes.cu` takes each epilogue and format to mean.

It does not read `Epilogue.activation` or a format's grids, which the kernels do: a slip there must
show as a mismatch.
"""

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue

_NONE, _RELU, _GELU, _RELU2, _SWIGLU, _GEGLU, _CLAMPED_SWIGLU = range(7)
ACTIVATIONS = {
    Epilogue.NONE: _NONE,
    Epilogue.BIAS: _NONE,
    Epilogue.RELU: _RELU,
    Epilogue.BIAS_RELU: _RELU,
    Epilogue.GELU: _GELU,
    Epilogue.BIAS_GELU: _GELU,
    Epilogue.RELU2: _RELU2,
    Epilogue.BIAS_RELU2: _RELU2,
    Epilogue.SWIGLU: _SWIGLU,
    Epilogue.BIAS_SWIGLU: _SWIGLU,
    Epilogue.GEGLU: _GEGLU,
    Epilogue.BIAS_GEGLU: _GEGLU,
    Epilogue.CLAMPED_SWIGLU: _CLAMPED_SWIGLU,
    Epilogue.BIAS_CLAMPED_SWIGLU: _CLAMPED_SWIGLU,
}
# The bits of a weight's row, and of its k, that do not choose its scale.
SCALE_SHIFTS = {
    "none": (0, 0),
    "fp8_channel": (0, 31),
    "fp8_block": (7, 7),
    "int4_g32": (0, 5),
    "int4_g32_zp": (0, 5),
    "int4_g64": (0, 6),
    "int4_g64_zp": (0, 6),
    "int4_g128": (0, 7),
    "int4_g128_zp": (0, 7),
    "int4_channel": (0, 31),
    "int4_channel_zp": (0, 31),
    "mxfp4": (0, 5),
    "nvfp4": (0, 4),
    "int8_channel": (0, 31),
}
# What scales of a byte are. Each row of them in e4m3 ends with one more in fp32.
BYTE_SCALES = {"mxfp4": DType.UINT8, "nvfp4": DType.FP8_E4M3}
# Where experts round their gate's output, 128 numbers share a scale in every format.
INNER_SHIFT = 7
