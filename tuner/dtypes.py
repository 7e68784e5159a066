"""Element types and their spellings."""

from enum import StrEnum

from tuner.errors import InputError


class DType(StrEnum):
    FP16 = "fp16"
    BF16 = "bf16"
    FP32 = "fp32"
    TF32 = "tf32"  # stored as fp32, multiplied with 10 bits of mantissa
    FP64 = "fp64"

    @property
    def size(self) -> int:
        """Bytes an element."""
        return {"fp16": 2, "bf16": 2, "fp32": 4, "tf32": 4, "fp64": 8}[self]

    @property
    def storage(self) -> "DType":
        return DType.FP32 if self is DType.TF32 else self

    @property
    def accumulator(self) -> "DType":
        return DType.FP64 if self is DType.FP64 else DType.FP32

    @property
    def precision(self) -> int:
        """Significant bits, the implicit one included."""
        return {"fp16": 11, "bf16": 8, "fp32": 24, "tf32": 11, "fp64": 53}[self]

    @property
    def outputs(self) -> tuple["DType", ...]:
        """The types in which a product of this type can be written."""
        return (self, DType.FP32) if self.size == 2 else (self,)

    def output(self, asked: "DType | None") -> "DType":
        """The one spelling of an output type: the fp32 that a tf32 product gives is tf32."""
        return self if asked is None or asked is self.storage else asked


_SPELLINGS = {
    spelling: dtype
    for dtype, spellings in {
        DType.FP16: "fp16 f16 float16 half __half cuda_r_16f",
        DType.BF16: "bf16 bfloat16 __nv_bfloat16 cuda_r_16bf",
        DType.FP32: "fp32 f32 float32 float single cuda_r_32f",
        DType.TF32: "tf32 tfloat32 tensorfloat32",
        DType.FP64: "fp64 f64 float64 double cuda_r_64f",
    }.items()
    for spelling in spellings.split()
}
_UNSUPPORTED = ("fp8", "float8", "e4m3", "e5m2", "int8", "int32", "complex")


def parse_dtype(value: object) -> DType:
    """Reads a name, or a NumPy, CuPy or PyTorch type."""
    text = str(getattr(value, "__name__", value))
    word = text.strip().lower().rpartition(".")[2]
    if word in _SPELLINGS:
        return _SPELLINGS[word]
    trouble = "is not supported yet" if word.startswith(_UNSUPPORTED) else "is not a type"
    raise InputError(f"{text!r} {trouble}; use one of {', '.join(DType)}")
