"""Element types and their spellings."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from tuner.core.errors import InputError


class DType(StrEnum):
    FP16 = "fp16"
    BF16 = "bf16"
    FP32 = "fp32"
    TF32 = "tf32"  # stored as fp32, multiplied with 10 bits of mantissa
    FP64 = "fp64"
    FP8_E4M3 = "fp8_e4m3"
    FP8_E5M2 = "fp8_e5m2"
    FP8_E4M3_FNUZ = "fp8_e4m3_fnuz"  # these two are MI300's, and their bits mean other numbers
    FP8_E5M2_FNUZ = "fp8_e5m2_fnuz"
    INT8 = "int8"
    INT32 = "int32"  # only as an output
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    # Only in quantised weights: two kinds of number, and zero points or exponents.
    INT4 = "int4"
    FP4_E2M1 = "fp4_e2m1"
    UINT8 = "uint8"

    @property
    def size(self) -> int:
        """Bytes an element, rounded up."""
        return self.bytes_of(1)

    def bytes_of(self, elements: int) -> int:
        return -(-elements * self.bits // 8)

    @property
    def bits(self) -> int:
        return _FACTS[self].bits

    @property
    def precision(self) -> int:
        """Significant bits, the implicit one included."""
        return _FACTS[self].precision

    @property
    def is_fp8(self) -> bool:
        return _FACTS[self].kind in (_Kind.FP8, _Kind.FP8_FNUZ)

    @property
    def is_fnuz(self) -> bool:
        return _FACTS[self].kind is _Kind.FP8_FNUZ

    @property
    def is_half(self) -> bool:
        """Whether it is fp16 or bf16."""
        return _FACTS[self].kind is _Kind.HALF

    @property
    def fp8_kin(self) -> tuple["DType", ...]:
        """The FP8 types that mix with this one, e4m3 first."""
        return tuple(x for x in DType if x.is_fp8 and self.is_fp8 and x.is_fnuz == self.is_fnuz)

    @property
    def is_complex(self) -> bool:
        return _FACTS[self].kind is _Kind.COMPLEX

    @property
    def storage(self) -> "DType":
        return DType.FP32 if self is DType.TF32 else self

    @property
    def accumulator(self) -> "DType":
        """The type of the sums, and of alpha and beta, in a product with this output."""
        return self if self.size >= 8 or self is DType.INT32 else DType.FP32

    @property
    def outputs(self) -> tuple["DType", ...]:
        """The types in which a product of this type can be written, the usual one first."""
        if self.is_fp8:
            return DType.BF16, DType.FP16, DType.FP32, *self.fp8_kin
        if self is DType.INT8:
            return DType.INT32, DType.FP32
        return (self, DType.FP32) if self.is_half else (self,)

    def output(self, asked: "DType | None") -> "DType":
        """The one spelling of an output type: the fp32 that a tf32 product gives is tf32."""
        return self.outputs[0] if asked is None else self if asked is self.storage else asked


class _Kind(Enum):
    HALF = auto()
    FLOAT = auto()
    FP8 = auto()
    FP8_FNUZ = auto()
    INTEGER = auto()
    COMPLEX = auto()
    QUANTISED = auto()


class _Facts(NamedTuple):
    kind: _Kind
    bits: int
    precision: int
    spellings: str


_FACTS = {
    DType.FP16: _Facts(_Kind.HALF, 16, 11, "f16 float16 half __half cuda_r_16f"),
    DType.BF16: _Facts(_Kind.HALF, 16, 8, "bfloat16 __nv_bfloat16 cuda_r_16bf"),
    DType.FP32: _Facts(_Kind.FLOAT, 32, 24, "f32 float32 float single cuda_r_32f"),
    DType.TF32: _Facts(_Kind.FLOAT, 32, 11, "tfloat32 tensorfloat32"),
    DType.FP64: _Facts(_Kind.FLOAT, 64, 53, "f64 float64 double cuda_r_64f"),
    DType.FP8_E4M3: _Facts(
        _Kind.FP8, 8, 4, "e4m3 fp8_e4m3fn float8_e4m3fn __nv_fp8_e4m3 cuda_r_8f_e4m3"
    ),
    DType.FP8_E5M2: _Facts(_Kind.FP8, 8, 3, "e5m2 float8_e5m2 __nv_fp8_e5m2 cuda_r_8f_e5m2"),
    DType.FP8_E4M3_FNUZ: _Facts(
        _Kind.FP8_FNUZ, 8, 4, "e4m3fnuz fp8_e4m3fnuz float8_e4m3fnuz hip_r_8f_e4m3_fnuz"
    ),
    DType.FP8_E5M2_FNUZ: _Facts(
        _Kind.FP8_FNUZ, 8, 3, "e5m2fnuz fp8_e5m2fnuz float8_e5m2fnuz hip_r_8f_e5m2_fnuz"
    ),
    DType.INT8: _Facts(_Kind.INTEGER, 8, 7, "i8 s8 int8_t cuda_r_8i"),
    DType.INT32: _Facts(_Kind.INTEGER, 32, 31, "i32 s32 int32_t cuda_r_32i"),
    DType.COMPLEX64: _Facts(
        _Kind.COMPLEX, 64, 24, "c64 cfloat cucomplex cufloatcomplex cuda_c_32f"
    ),
    DType.COMPLEX128: _Facts(_Kind.COMPLEX, 128, 53, "c128 cdouble cudoublecomplex cuda_c_64f"),
    DType.INT4: _Facts(_Kind.QUANTISED, 4, 4, ""),
    DType.FP4_E2M1: _Facts(_Kind.QUANTISED, 4, 2, ""),
    DType.UINT8: _Facts(_Kind.QUANTISED, 8, 8, ""),
}
# Those that a plain matrix may have.
MATRIX_TYPES = tuple(x for x in DType if _FACTS[x].kind is not _Kind.QUANTISED)
SPELLINGS = {word: x for x in MATRIX_TYPES for word in (x, *_FACTS[x].spellings.split())}


def parse_dtype(value: object) -> DType:
    """Reads a name, or a NumPy, CuPy or PyTorch type."""
    text = str(getattr(value, "__name__", value))
    word = text.strip().lower().rpartition(".")[2].replace("-", "_")
    if word in SPELLINGS:
        return SPELLINGS[word]
    raise InputError(f"{text!r} is not a type; use one of {', '.join(MATRIX_TYPES)}")
