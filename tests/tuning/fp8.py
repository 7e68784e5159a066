"""The FP8 layer that tests tune on the emulator, and how long each kind of kernel takes there."""

from tuner.core.dtypes import DType
from tuner.core.target import Conditions
from tuner.formats.fp8 import FP8_BLOCK

FORMAT = {"dtype": DType.BF16, "quantization": FP8_BLOCK, "quantize_inputs": True}
SMALL = Conditions(workspace_bytes=256 << 10, cache="warm")
KERNEL_US = {"widen": 20, "small_batch": 12, "pipeline": 30, "byte_tiles": 30}
