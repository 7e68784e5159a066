"""What the reference in `probes.cu` takes each epilogue and format to mean.

It does not read `Epilogue.activation` or a format's grids, which the kernels do: a slip there must
show as a mismatch.
"""

from tuner.core.epilogue import Epilogue
from tuner.core.quantization import Quantization

_NONE, _RELU, _GELU, _SWIGLU, _GEGLU, _CLAMPED_SWIGLU = range(6)
ACTIVATIONS = {
    Epilogue.NONE: _NONE,
    Epilogue.BIAS: _NONE,
    Epilogue.RELU: _RELU,
    Epilogue.BIAS_RELU: _RELU,
    Epilogue.GELU: _GELU,
    Epilogue.BIAS_GELU: _GELU,
    Epilogue.SWIGLU: _SWIGLU,
    Epilogue.BIAS_SWIGLU: _SWIGLU,
    Epilogue.GEGLU: _GEGLU,
    Epilogue.BIAS_GEGLU: _GEGLU,
    Epilogue.CLAMPED_SWIGLU: _CLAMPED_SWIGLU,
    Epilogue.BIAS_CLAMPED_SWIGLU: _CLAMPED_SWIGLU,
}
# The bits of a weight's row, and of its k, that do not choose its scale.
SCALE_SHIFTS = {
    Quantization.NONE: (0, 0),
    Quantization.FP8_CHANNEL: (0, 31),
    Quantization.FP8_BLOCK: (7, 7),
    Quantization.INT4_G32: (0, 5),
    Quantization.INT4_G32_ZP: (0, 5),
    Quantization.INT4_G64: (0, 6),
    Quantization.INT4_G64_ZP: (0, 6),
    Quantization.INT4_G128: (0, 7),
    Quantization.INT4_G128_ZP: (0, 7),
    Quantization.INT4_CHANNEL: (0, 31),
    Quantization.INT4_CHANNEL_ZP: (0, 31),
    Quantization.MXFP4: (0, 5),
}
