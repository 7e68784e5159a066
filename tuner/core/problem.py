"""One column-major GEMM, fully specified, and the two that give its gradients."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from tuner.core.dtypes import MATRIX_TYPES, DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import FieldError, InputError
from tuner.core.quantization import PACKED_RUN, Quantization

Op = Literal["N", "T", "C"]

# cublasGemmEx takes sizes and leading dimensions as 32-bit integers, and strides as 64-bit ones.
MAX_SIZE = 2**31 - 1
MAX_STRIDE = 2**63 - 1
# What even an empty kernel takes.
LAUNCH_US = 2.0


class Pass(StrEnum):
    FORWARD = "forward"
    BACKWARD_WEIGHTS = "backward_weights"
    BACKWARD_ACTIVATIONS = "backward_activations"


def parse_op(value: object) -> Op:
    word = "".join(filter(str.isalpha, str(value).lower()))
    for prefix in ("cublasop", "hipblasop", "rocblasoperation", "cblas"):
        word = word.removeprefix(prefix)
    if word in ("n", "no", "none", "normal", "notrans", "notranspose", "nontranspose", "false"):
        return "N"
    if word in ("t", "trans", "transpose", "transposed", "true", "yes"):
        return "T"
    if word in ("c", "conjtrans", "conjugatetranspose", "hermitian"):
        return "C"
    raise InputError(f"{value!r} is not a transpose; use N, T or C")


def flip(op: Op) -> Op:
    return "T" if op == "N" else "N"


class Matrix(NamedTuple):
    """An operand as it lies in memory: column-major, in elements."""

    rows: int
    cols: int
    ld: int
    stride: int
    batch: int

    @property
    def extent(self) -> int:
        """From the first element to the last, padding included."""
        return (self.batch - 1) * self.stride + (self.cols - 1) * self.ld + self.rows

    @property
    def elements(self) -> int:
        return min(self.rows * self.cols * self.batch, self.extent)

    @property
    def overlaps_itself(self) -> bool:
        one_after_another = self.stride >= (self.cols - 1) * self.ld + self.rows
        side_by_side = (
            self.stride >= self.rows and (self.batch - 1) * self.stride + self.rows <= self.ld
        )
        return self.batch > 1 and not (one_after_another or side_by_side)


@dataclass(frozen=True, order=True, kw_only=True)
class Problem:
    """C[m, n] = epilogue(alpha · op(A) · op(B) + beta · C), `batch` times. A is the weights.

    With a gate, C has only m / 2 rows.
    """

    dtype: DType
    out_dtype: DType
    transa: Op
    transb: Op
    m: int
    k: int
    n: int
    lda: int
    ldb: int
    ldc: int
    batch: int = 1
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0
    accumulate: bool = False  # beta is not zero
    epilogue: Epilogue = Epilogue.NONE
    residual: bool = False  # beta scales another matrix, which lies as C does and may be C
    weight_dtype: DType | None = None  # A's, where that is not `dtype`
    quantization: Quantization = Quantization.NONE  # of A. A B in FP8 then has scales too.
    quantize_inputs: bool = False  # a plan may round a 16-bit B to FP8

    def __post_init__(self) -> None:
        for field in ("m", "n", "k", "batch", "lda", "ldb", "ldc"):
            size = getattr(self, field)
            if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
                raise FieldError(field, f"{size!r} is not a whole number from 1 to {MAX_SIZE}")
        if self.is_quantised or self.quantize_inputs:
            self._check_quantization()
        self._check_types()
        if self.epilogue.is_gated:
            self._check_gate()
        for letter, matrix in zip("abc", (self.a, self.b, self.c), strict=True):
            if matrix.ld < matrix.rows:
                reason = f"{matrix.ld} is too small; use {matrix.rows} or more"
                raise FieldError(f"ld{letter}", reason)
            if not 0 <= matrix.stride <= MAX_STRIDE:
                raise FieldError(f"stride_{letter}", f"must be from 0 to {MAX_STRIDE}")
        if self.c.overlaps_itself:
            reason = f"{self.stride_c} makes the outputs overlap; use {self.ldc * self.n} or more"
            raise FieldError("stride_c", reason)

    def _check_types(self) -> None:
        if self.dtype not in MATRIX_TYPES:
            raise FieldError("dtype", f"{self.dtype} is only for quantised weights")
        if self.dtype is DType.INT32:
            raise FieldError("dtype", "int32 is only an output type, that of int8")
        if self.out_dtype not in self.dtype.outputs:
            choices = " or ".join(self.dtype.outputs)
            reason = f"{self.dtype} cannot give {self.out_dtype}; use {choices}"
            raise FieldError("out_dtype", reason)
        if self.weight_dtype and self.weight_dtype not in self.dtype.fp8_kin:
            reason = f"{self.weight_dtype} cannot multiply {self.dtype}; only like FP8 types mix"
            raise FieldError("weight_dtype", reason)
        if self.dtype.is_complex and self.epilogue.activates:
            raise FieldError("epilogue", f"{self.epilogue.activation.value} needs a real type")
        if self.out_dtype.is_fp8 and self.accumulate:
            reason = "an FP8 output cannot take a beta or a residual; use bf16, fp16 or fp32"
            raise FieldError("out_dtype", reason)

    def _check_quantization(self) -> None:
        format_, name = self.quantization, self.quantization.word
        if self.quantize_inputs and not (format_.is_fp8 and self.dtype.is_half):
            raise FieldError("quantize_inputs", "is for FP8 weights and a 16-bit x")
        types = [DType.BF16, DType.FP16, *[DType.FP8_E4M3] * format_.is_fp8]
        if self.dtype not in types:
            raise FieldError("dtype", f"{name} takes x in {', '.join(types[:-1])} or {types[-1]}")
        if format_.is_4bit and self.k % (run := format_.weight_grid.depth or PACKED_RUN):
            why = "share a scale" if format_.weight_grid.depth else "are packed together"
            reason = f"{self.k} inputs are not a multiple of {run}, which is how many {why}"
            raise FieldError("k", f"{reason}; pad the weights and x")
        if self.out_dtype.is_fp8:
            raise FieldError("out_dtype", f"{name} gives bf16, fp16 or fp32")
        if self.weight_dtype:
            raise FieldError(
                "weight_dtype", f"the weights of {name} are {format_.dtype}; remove it"
            )
        if (self.transa, self.transb, self.batch, self.lda) != ("T", "N", 1, self.k):
            raise FieldError("quantization", "is for linear layers whose weights are `out_in`")

    def _check_gate(self) -> None:
        wide_enough = self.out_dtype.is_half or self.out_dtype is DType.FP32
        if not ((self.dtype.is_half or self.dtype.is_fp8) and wide_enough):
            reason = "takes 16-bit or FP8 inputs, and gives a 16-bit or fp32 output"
            raise FieldError("epilogue", f"{self.epilogue} {reason}")
        if self.m % 2:
            raise FieldError("m", "counts the gate's rows and the up rows, so it cannot be odd")
        if self.accumulate:
            raise FieldError("epilogue", f"{self.epilogue} cannot take a beta or a residual")
        if self.batch > 1 or self.transb != "N":
            raise FieldError("epilogue", f"{self.epilogue} is for linear layers")

    @classmethod
    def of(
        cls,
        m: int,
        n: int,
        k: int,
        transa: Op = "N",
        transb: Op = "N",
        *,
        dtype: DType = DType.FP16,
        out_dtype: DType | None = None,
        batch: int = 1,
        lda: int | None = None,
        ldb: int | None = None,
        ldc: int | None = None,
        stride_a: int | None = None,
        stride_b: int | None = None,
        stride_c: int | None = None,
        accumulate: bool = False,
        epilogue: Epilogue = Epilogue.NONE,
        residual: bool = False,
        weight_dtype: DType | None = None,
        quantization: Quantization = Quantization.NONE,
        quantize_inputs: bool = False,
    ) -> "Problem":
        """Packs whatever is left out, and spells equal problems alike."""
        a_rows, a_cols = (m, k) if transa == "N" else (k, m)
        b_rows, b_cols = (k, n) if transb == "N" else (n, k)
        lda = a_rows if lda is None else lda
        ldb = b_rows if ldb is None else ldb
        ldc = max(1, epilogue.outputs(m)) if ldc is None else ldc

        def stride(given: int | None, packed: int) -> int:
            return 0 if batch == 1 else packed if given is None else given

        def op(given: Op) -> Op:
            return "T" if given == "C" and not dtype.is_complex else given

        return cls(
            dtype=dtype,
            out_dtype=dtype.output(out_dtype),
            transa=op(transa),
            transb=op(transb),
            m=m,
            n=n,
            k=k,
            lda=lda,
            ldb=ldb,
            ldc=ldc,
            batch=batch,
            stride_a=stride(stride_a, lda * a_cols),
            stride_b=stride(stride_b, ldb * b_cols),
            stride_c=stride(stride_c, ldc * n),
            accumulate=accumulate or residual,
            epilogue=epilogue,
            residual=residual,
            weight_dtype=None if weight_dtype is dtype else weight_dtype,
            quantization=quantization,
            quantize_inputs=quantize_inputs,
        )

    @property
    def is_quantised(self) -> bool:
        return self.quantization is not Quantization.NONE

    @property
    def a_dtype(self) -> DType:
        return self.quantization.dtype or self.weight_dtype or self.dtype

    @property
    def a_scale_bytes(self) -> int:
        """Of a quantised problem's scales; 0 for any other."""
        grid, dtype = self.quantization.weight_grid, self.quantization.scale_dtype(self.dtype)
        return grid.bytes_of(self.m, self.k, dtype) * self.is_quantised

    @property
    def zero_point_bytes(self) -> int:
        grid = self.quantization.weight_grid
        return grid.bytes_of(self.m, self.k, DType.UINT8) * self.quantization.zero_points

    @property
    def b_scale_bytes(self) -> int:
        given = self.is_quantised and self.dtype.is_fp8
        return self.quantization.token_grid.bytes_of(self.n, self.k) * given

    @property
    def bias_dtype(self) -> DType:
        """The output's type, but the library's FP8 products take only a 16-bit bias."""
        narrow = self.dtype.is_fp8 and not self.is_quantised and self.out_dtype is not DType.FP16
        return DType.BF16 if narrow else self.out_dtype.storage

    @property
    def addend_dtype(self) -> DType:
        """The type of the matrix that beta scales, which is never FP8."""
        return DType.BF16 if self.out_dtype.is_fp8 else self.out_dtype.storage

    @property
    def is_classic(self) -> bool:
        """Whether it is for `cublasGemmEx` or `rocblas_gemm_ex`, and not only for an Lt library."""
        scaled = self.dtype.is_fp8 or self.is_quantised
        return self.epilogue is Epilogue.NONE and not self.residual and not scaled

    @property
    def outputs(self) -> int:
        """The rows of C."""
        return self.epilogue.outputs(self.m)

    @property
    def ungated(self) -> "Problem":
        """The product that a gate follows, or else this very problem."""
        if not self.epilogue.is_gated:
            return self
        return replace(self, epilogue=self.epilogue.bias_alone, ldc=self.m)

    @property
    def a(self) -> Matrix:
        rows, cols = (self.m, self.k) if self.transa == "N" else (self.k, self.m)
        return Matrix(rows, cols, self.lda, self.stride_a, self.batch)

    @property
    def b(self) -> Matrix:
        rows, cols = (self.k, self.n) if self.transb == "N" else (self.n, self.k)
        return Matrix(rows, cols, self.ldb, self.stride_b, self.batch)

    @property
    def c(self) -> Matrix:
        return Matrix(self.outputs, self.n, self.ldc, self.stride_c, self.batch)

    @property
    def flops(self) -> int:
        return (8 if self.dtype.is_complex else 2) * self.m * self.n * self.k * self.batch

    @cached_property
    def weight_bytes(self) -> int:
        return self.a_dtype.bytes_of(self.a.elements) + self.a_scale_bytes + self.zero_point_bytes

    @property
    def activation_bytes(self) -> int:
        """Reading B once and writing C once, after reading it if beta is not zero."""
        output = self.out_dtype.bytes_of(self.c.elements)
        return self.dtype.bytes_of(self.b.elements) + output * (1 + self.accumulate)

    def roofline_us(self, flop_per_us: float, bytes_per_us: float) -> float:
        """A launch, and then the longer of the arithmetic and of moving every matrix once."""
        moved = self.weight_bytes + self.activation_bytes
        return LAUNCH_US + max(self.flops / flop_per_us, moved / bytes_per_us)

    @property
    def nominal_us(self) -> float:
        """At about an H100's limits: a yardstick where nothing has been measured."""
        return self.roofline_us(1.4e9 / self.dtype.size, 3e6)

    def for_pass(self, which: Pass) -> "Problem":
        """The GEMM of one pass. dC lies as C does, and a gradient as its operand does."""
        if which is Pass.FORWARD:
            return self
        if self.dtype.is_complex:
            raise FieldError("passes", f"the backward passes need a real type, not {self.dtype}")
        if self.is_quantised:
            raise FieldError("passes", f"{self.quantization.word} weights have only a forward pass")
        a, b, dc = (self.a, self.a_dtype), (self.b, self.dtype), (self.ungated.c, self.dtype)
        if which is Pass.BACKWARD_WEIGHTS:
            if self.transa == "N":
                return self._product(dc, "N", b, flip(self.transb), self.a, "stride_a")
            return self._product(b, self.transb, dc, "T", self.a, "stride_a")
        if self.transb == "N":
            return self._product(a, flip(self.transa), dc, "N", self.b, "stride_b")
        return self._product(dc, "T", a, self.transa, self.b, "stride_b")

    def _product(
        self,
        first: tuple[Matrix, DType],
        transa: Op,
        second: tuple[Matrix, DType],
        transb: Op,
        out: Matrix,
        out_stride: str,
    ) -> "Problem":
        if out.overlaps_itself:
            reason = "the batches share this operand, so its gradient is not one batched GEMM"
            raise FieldError(out_stride, f"{reason}; leave that pass out")
        (left, left_dtype), (right, right_dtype) = first, second
        return Problem.of(
            *(out.rows, out.cols, left.cols if transa == "N" else left.rows, transa, transb),
            dtype=right_dtype,
            weight_dtype=left_dtype,
            out_dtype=self.out_dtype,
            lda=left.ld,
            ldb=right.ld,
            ldc=out.ld,
            batch=self.batch,
            stride_a=left.stride,
            stride_b=right.stride,
            stride_c=out.stride,
            accumulate=self.accumulate and not self.residual,
        )

    @property
    def inputs(self) -> str:
        """Their types, in a word."""
        weights = self.quantization if self.is_quantised else self.weight_dtype
        return f"{weights}*{self.dtype}" if weights else self.dtype

    def describe(self, **sizes: object) -> str:
        """In a few words, with `sizes` in place of m, n or k."""
        types = self.inputs
        if self.out_dtype != self.dtype:
            types += f">{self.out_dtype}"
        shape = "x".join(str(sizes.get(size, getattr(self, size))) for size in "mnk")
        words = [types, self.transa + self.transb, shape]
        words += [f"batch {self.batch}"] * (self.batch > 1)
        words += [self.epilogue] * (self.epilogue is not Epilogue.NONE)
        return " ".join(words + ["residual"] * self.residual)

    def __str__(self) -> str:
        return self.describe()
