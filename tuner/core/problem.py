"""One column-major GEMM, fully specified, and the two that give its gradients."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import FieldError, InputError
from tuner.core.problem_fields import Op, ProblemFields, check_combination
from tuner.core.routing import Router
from tuner.core.weight_format import UNQUANTISED, WeightFormat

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
        """The count of elements from the first to the last, padding included."""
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
class Problem(ProblemFields):
    """C[m, n] = epilogue(alpha · op(A) · op(B) + beta · C), `batch` times. A is the weights.

    With a gate, C has only m / 2 rows. With experts, that is only the first of `products`, and C is
    each token's weighted sum of its experts' second.
    """

    def __post_init__(self) -> None:
        for field in ("m", "n", "k", "batch", "lda", "ldb", "ldc"):
            size = getattr(self, field)
            if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
                raise FieldError(field, f"{size!r} is not a whole number from 1 to {MAX_SIZE}")
        check_combination(self)
        for letter, matrix in zip("abc", (self.a, self.b, self.c), strict=True):
            if matrix.ld < matrix.rows:
                reason = f"{matrix.ld} is too small; use {matrix.rows} or more"
                raise FieldError(f"ld{letter}", reason)
            if not 0 <= matrix.stride <= MAX_STRIDE:
                raise FieldError(f"stride_{letter}", f"must be from 0 to {MAX_STRIDE}")
        if self.c.overlaps_itself:
            reason = f"{self.stride_c} makes the outputs overlap; use {self.ldc * self.n} or more"
            raise FieldError("stride_c", reason)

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
        quantization: WeightFormat = UNQUANTISED,
        quantize_inputs: bool = False,
        experts: int = 0,
        top_k: int = 0,
        gate_limit: float = 0,
        total_experts: int = 0,
    ) -> "Problem":
        """Packs whatever is left out, and spells equal problems alike."""
        a_rows, a_cols = (m, k) if transa == "N" else (k, m)
        b_rows, b_cols = (k, n) if transb == "N" else (n, k)
        lda = a_rows if lda is None else lda
        ldb = b_rows if ldb is None else ldb
        ldc = (k if experts else max(1, epilogue.outputs(m))) if ldc is None else ldc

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
            experts=experts,
            top_k=top_k,
            gate_limit=gate_limit,
            total_experts=0 if total_experts == experts else total_experts,
        )

    @property
    def is_linear(self) -> bool:
        """Whether a layer with a token count could have it."""
        return self.batch == 1 and self.transb == "N" and self.lda == self.a.rows

    @property
    def is_beyond_library(self) -> bool:
        """Whether the library cannot start on it, so that even its default is steps of ours."""
        return self.is_quantised or bool(self.experts)

    @property
    def needs_our_kernels(self) -> bool:
        """Whether even its default has any."""
        return self.is_beyond_library or self.epilogue.is_gated

    @property
    def any_call(self) -> "Problem":
        """The one problem by which a table knows the defaults of all of a layer's calls."""
        return replace(self, n=1, ldb=self.k, ldc=self.outputs, quantize_inputs=False)

    @property
    def has_unusual_case(self) -> bool:
        """Whether a winner must also hold with a residual in place, or with skewed routing."""
        return self.residual or bool(self.experts)

    @cached_property
    def products(self) -> tuple["Problem", ...]:
        """The two products of an expert that had every token. Without experts, it is its own."""
        if not self.experts:
            return (self,)
        inner = self.inner
        first = replace(self, experts=0, top_k=0, total_experts=0, ldc=inner)
        sizes = {"m": self.k, "k": inner, "lda": inner, "ldb": inner, "ldc": self.k}
        return first, replace(first, epilogue=self.epilogue.bias_alone, gate_limit=0, **sizes)  # type: ignore[arg-type]

    @property
    def router(self) -> Router:
        return Router(self.experts, self.top_k, self.total_experts or self.experts)

    @property
    def inner(self) -> int:
        """An expert's intermediate size."""
        return self.epilogue.outputs(self.m)

    @property
    def a_dtype(self) -> DType:
        return self.quantization.dtype or self.weight_dtype or self.dtype

    @property
    def a_scale_bytes(self) -> int:
        grid, dtype = self.quantization.weight_grid, self.quantization.scale_dtype(self.dtype)
        return grid.bytes_of(self.m, self.k, dtype) if self.is_quantised else 0

    @property
    def zero_point_bytes(self) -> int:
        grid = self.quantization.weight_grid
        return grid.bytes_of(self.m, self.k, DType.UINT8) * self.quantization.zero_points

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
        return self.k if self.experts else self.epilogue.outputs(self.m)

    @property
    def ungated(self) -> "Problem":
        """The product that a gate follows, or else this very problem."""
        if not self.epilogue.is_gated or self.experts:
            return self
        return replace(self, epilogue=self.epilogue.bias_alone, gate_limit=0, ldc=self.m)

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
        if self.experts:  # Only this GPU's share of the pairs counts.
            return math.ceil(self.router.pairs(1) * sum(x.flops for x in self.products))
        return (8 if self.dtype.is_complex else 2) * self.m * self.n * self.k * self.batch

    @cached_property
    def weight_bytes(self) -> int:
        """The bytes of weights read. Experts count only if the balanced routing reaches them."""
        if self.experts:
            each = sum(x.weight_bytes for x in self.products)
            return max(1, round(each * self.router.touched(self.n)))
        return self.a_dtype.bytes_of(self.a.elements) + self.a_scale_bytes + self.zero_point_bytes

    @property
    def activation_bytes(self) -> int:
        """The bytes of B and of C, which counts twice if beta is not zero."""
        output = self.out_dtype.bytes_of(self.c.elements)
        return self.dtype.bytes_of(self.b.elements) + output * (1 + self.accumulate)

    def roofline_us(self, flop_per_us: float, bytes_per_us: float) -> float:
        """Adds a launch to the longer of the arithmetic and of moving every matrix once."""
        moved = self.weight_bytes + self.activation_bytes
        return LAUNCH_US + max(self.flops / flop_per_us, moved / bytes_per_us)

    @property
    def nominal_us(self) -> float:
        """The time at about an H100's limits, as a yardstick where nothing has been measured."""
        return self.roofline_us(1.4e9 / self.dtype.size, 3e6)

    def for_pass(self, which: Pass) -> "Problem":
        """The GEMM of one pass. dC lies as C does, and a gradient as its operand does."""
        if which is Pass.FORWARD:
            return self
        if self.dtype.is_complex:
            raise FieldError("passes", f"the backward passes need a real type, not {self.dtype}")
        if self.experts:
            raise FieldError("passes", "experts have only a forward pass")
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
        """The types of the inputs, in a word."""
        weights = self.quantization if self.is_quantised else self.weight_dtype
        return f"{weights}*{self.dtype}" if weights else self.dtype

    @property
    def epilogue_in_words(self) -> str:
        return f"{self.epilogue} limit {self.gate_limit:g}" if self.gate_limit else self.epilogue

    def describe(self, **sizes: object) -> str:
        """Describes it in a few words, with `sizes` in place of m, n or k."""
        types = self.inputs
        if self.out_dtype != self.dtype:
            types += f">{self.out_dtype}"
        shape = "x".join(str(sizes.get(size, getattr(self, size))) for size in "mnk")
        words = [types, self.transa + self.transb, shape]
        if self.batch > 1:
            words.append(f"batch {self.batch}")
        if self.epilogue is not Epilogue.NONE:
            words.append(self.epilogue_in_words)
        if self.experts:
            words.append(self.router.describe())
        return " ".join([*words, "residual"] if self.residual else words)

    def __str__(self) -> str:
        return self.describe()
