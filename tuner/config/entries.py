"""Turns each kind of entry into layers and their column-major problems."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, ClassVar

from tuner.config.schema import EntrySettings
from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.errors import FieldError
from tuner.core.model import Call, Experts, Layer, Linear
from tuner.core.names import free_name
from tuner.core.problem import Problem
from tuner.core.tokens import Counts
from tuner.core.weight_format import WeightFormat
from tuner.formats import configured_format

_COMMON = ("name", "dtype", "out_dtype", "weight_dtype", "passes", "count", "epilogue")
# The keys that only some layers take, and which.
_DETAILS = {
    "quantize_inputs": "a 16-bit `dtype` with an FP8 or int8 `quantization`",
    "group_size": "`quantization: int4`",
    "zero_points": "`quantization: int4`",
    "gate_limit": "`epilogue: swiglu` or `bias_swiglu`",
}
_PRODUCT = ("quantization", *_DETAILS)
STRIDES = ("stride_a", "stride_b", "stride_c")
_STORAGE = ("transa", "transb", "lda", "ldb", "ldc", *STRIDES)


@dataclass(frozen=True)
class Entry(ABC):
    """An entry, with the top level's defaults filled in. Errors name the key at fault."""

    title: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    layers_each: ClassVar[int] = 1

    settings: EntrySettings

    @staticmethod
    def of(own: EntrySettings, top: EntrySettings) -> "Entry":
        given, defaults = own.model_fields_set, top.model_fields_set - {"name"}

        def fit(kind: type[Entry]) -> tuple[int, int, int]:
            required = set(kind.required)
            return len(given & required), len(given & kind.keys()), -len(required - defaults)

        # Experts share two sizes with a block, so only a config that names them has any.
        has_experts = bool((given | defaults) & {"experts", "top_k"})
        kind = max((x for x in KINDS if has_experts or x is not ExpertsEntry), key=fit)
        if not (given | defaults) & set(kind.required) - {"tokens"}:
            shapes = "in_features and out_features; m, n and k; or hidden_size and heads"
            raise FieldError("", f"this layer has no shape; give {shapes}")
        for key in sorted(given - kind.keys()):
            keys = ", ".join((*kind.required, *kind.optional, *_COMMON))
            raise FieldError(key, f"does not apply to {kind.title}, which takes {keys}")
        for key in kind.required:
            if key not in given | defaults:
                raise FieldError(key, f"missing; {kind.title} needs {', '.join(kind.required)}")
        if "batch" not in given | defaults:
            for key in sorted(given & set(STRIDES)):
                raise FieldError(key, "is the step between batches; give `batch` too")

        inherited = (defaults & kind.keys()) - given
        if not (top if "dtype" in inherited else own).dtype.is_fp8:
            inherited.discard("weight_dtype")
        entry = kind(own.model_copy(update={key: getattr(top, key) for key in inherited}))
        for key in sorted(given & _DETAILS.keys() - entry.keys_in_use()):
            raise FieldError(key, f"is for {_DETAILS[key]}")
        entry._check_callable()
        return entry

    @classmethod
    @cache
    def keys(cls) -> frozenset[str]:
        return frozenset((*_COMMON, *cls.required, *cls.optional))

    def keys_in_use(self) -> frozenset[str]:
        s = self.settings
        used = dict.fromkeys(STRIDES, bool(s.batch)) | {
            "weight_dtype": s.dtype.is_fp8,
            "quantize_inputs": self._may_round(),
            "gate_limit": self._epilogue().activation is Activation.SWIGLU,
            **dict.fromkeys(("group_size", "zero_points"), bool(self._format().group_size)),
        }
        return frozenset(key for key in self.keys() if used.get(key, True))

    def _format(self) -> WeightFormat:
        s = self.settings
        return configured_format(s.quantization, s.group_size, s.zero_points)

    def _may_round(self) -> bool:
        return self._format().may_round(self.settings.dtype)

    def _epilogue(self) -> Epilogue:
        return self.settings.epilogue

    def _gate_limit(self, epilogue: Epilogue) -> float:
        return self.settings.gate_limit if epilogue.activation is Activation.SWIGLU else 0

    def _check_callable(self) -> None:
        """These make problems, as steps of a plan, but no call could run one."""
        s = self.settings
        if s.epilogue.needs_experts and not isinstance(self, ExpertsEntry):
            raise FieldError("epilogue", f"{s.epilogue} is only for experts")
        if s.dtype is self._format().dtype is DType.INT8:
            raise FieldError("dtype", f"{s.quantization} takes x in bf16 or fp16, and may round it")

    def size(self) -> int:
        """Returns how many problems it gives, at most."""
        s = self.settings
        lists = s.tokens, s.m, s.n, s.k, s.batch, s.batch_size, s.seq_len, s.passes
        return self.layers_each * math.prod(len(values) or 1 for values in lists)

    @abstractmethod
    def layers(self, taken: Container[str]) -> list[Layer]:
        """`taken` has the identifiers in use, which a name made from the shape avoids."""

    def _layer(
        self,
        name: str,
        forwards: Iterable[tuple[Counts | None, Problem]],
        linear: Linear | None = None,
    ) -> Layer:
        calls = (
            Call(name, which, tokens, forward, forward.for_pass(which))
            for tokens, forward in dict.fromkeys(forwards)
            for which in self.settings.passes
        )
        return Layer(name, self.settings.count, tuple(calls), linear)

    def _beta(self) -> float:
        """A residual is scaled by beta, so that makes its default 1."""
        s = self.settings
        beta = 1.0 if s.residual and "beta" not in s.model_fields_set else s.beta
        if s.residual and beta == 0:
            raise FieldError("beta", "scales the residual, so it cannot be 0; remove one of them")
        if s.dtype.output(s.out_dtype) is DType.INT32:
            for key, right in (("alpha", s.alpha == 1), ("beta", beta in (0, 1))):
                if not right:
                    reason = "an int32 output takes alpha 1 and beta 0 or 1; fp32 takes any"
                    raise FieldError(key, reason)
        return beta

    def _linear_layer(
        self, name: str, in_: int, out: int, tokens: Iterable[Counts], epilogue: Epilogue
    ) -> Layer:
        s = self.settings
        linear = Linear(
            dtype=s.dtype,
            out_dtype=s.dtype.output(s.out_dtype),
            in_features=in_,
            out_features=out,
            weight_layout=s.weight_layout,
            ldx=s.ldx or in_,
            ldy=s.ldy or max(1, epilogue.outputs(out)),
            alpha=s.alpha,
            beta=self._beta(),
            epilogue=epilogue,
            residual=s.residual,
            weight_dtype=None if s.weight_dtype is s.dtype else s.weight_dtype,
            quantization=self._format(),
            quantize_inputs=s.quantize_inputs and self._may_round(),
            gate_limit=self._gate_limit(epilogue),
        )
        return self._layer(name, ((n, linear.problem(n.last)) for n in tokens), linear)


class LinearEntry(Entry):
    title = "a linear layer"
    required = ("in_features", "out_features", "tokens")
    optional = ("weight_layout", "residual", "ldx", "ldy", "alpha", "beta", *_PRODUCT)

    def layers(self, taken: Container[str]) -> list[Layer]:
        s = self.settings
        name = s.name or free_name(f"linear_{s.out_features}x{s.in_features}", taken)
        with _as_written({"ldb": "ldx", "ldc": "ldy", "m": "out_features", "k": "in_features"}):
            return [self._linear_layer(name, s.in_features, s.out_features, s.tokens, s.epilogue)]


class GemmEntry(Entry):
    title = "a BLAS call"
    required = ("m", "n", "k")
    optional = ("batch", "layout", *_STORAGE, "alpha", "beta")

    # A row-major C = A · B is the column-major Cᵀ = Bᵀ · Aᵀ, in the same memory.
    _PAIRS = (("m", "n"), ("transa", "transb"), ("lda", "ldb"), ("stride_a", "stride_b"))

    def layers(self, taken: Container[str]) -> list[Layer]:
        s = self.settings
        if s.epilogue.is_gated:
            raise FieldError("epilogue", f"{s.epilogue} is for linear layers, not for BLAS calls")
        shapes = product(s.batch or (1,), s.m, s.n, s.k)
        swaps = {}
        if s.layout == "row_major":
            swaps = {a: b for pair in self._PAIRS for a, b in (pair, pair[::-1])}
        with _as_written(swaps):
            if s.name:
                return [self._layer(s.name, ((None, self._problem(x, swaps)) for x in shapes))]
            return [
                self._layer(free_name(self._name(*x), taken), [(None, self._problem(x, swaps))])
                for x in shapes
            ]

    def _name(self, batch: int, m: int, n: int, k: int) -> str:
        return f"strided_{batch}x{m}x{n}x{k}" if self.settings.batch else f"gemm_{m}x{n}x{k}"

    def _problem(self, shape: tuple[int, ...], swaps: Mapping[str, str]) -> Problem:
        s, (batch, m, n, k) = self.settings, shape
        keys = *_STORAGE, "dtype", "out_dtype", "weight_dtype", "epilogue"
        written: dict[str, Any] = {key: getattr(s, key) for key in keys} | {"m": m, "n": n, "k": k}
        arguments = {swaps.get(key, key): value for key, value in written.items()}
        return Problem.of(**arguments, batch=batch, accumulate=self._beta() != 0)


class BlockEntry(Entry):
    title = "a transformer block"
    required = ("hidden_size", "heads", "batch_size", "seq_len")
    optional = (
        "intermediate_size",
        "kv_heads",
        "head_dim",
        "gated",
        "weight_layout",
        *_PRODUCT,
    )
    layers_each = 6

    def layers(self, taken: Container[str]) -> list[Layer]:
        s = self.settings
        hidden, heads, kv_heads = s.hidden_size, s.heads, s.kv_heads or s.heads
        if s.head_dim is None and hidden % heads:
            raise FieldError("heads", f"{heads} does not divide {hidden}; give `head_dim`")
        if heads % kv_heads:
            raise FieldError("kv_heads", f"{kv_heads} must divide the {heads} heads")
        if s.epilogue.activates and s.gated != s.epilogue.is_gated:
            gate = "`gated` activates only half of mlp_up; use a gate, such as swiglu"
            raise FieldError("epilogue", gate if s.gated else "a gate needs `gated: true`")
        head_dim = s.head_dim or hidden // heads
        inner = s.intermediate_size or 4 * hidden
        name = s.name or free_name(f"block_{hidden}x{heads}", taken, suffix="_qkv")
        sizes = [*product(s.batch_size, s.seq_len)]
        tokens = [Counts(b * seq, b * seq) for b, seq in sizes]
        bias = s.epilogue.bias_alone

        def linear(part: str, in_: int, out: int, epilogue: Epilogue = bias) -> Layer:
            return self._linear_layer(f"{name}_{part}", in_, out, tokens, epilogue)

        def attention(part: str) -> Layer:
            problems = (self._attention(part, b, seq, head_dim) for b, seq in sizes)
            return self._layer(f"{name}_{part}", zip(tokens, problems, strict=True))

        causes = {"m": "hidden_size", "k": "hidden_size", "n": "seq_len", "batch": "batch_size"}
        with _as_written(causes):
            layers = [
                linear("qkv", hidden, (heads + 2 * kv_heads) * head_dim),
                attention("scores"),
                attention("context"),
                linear("attn_out", heads * head_dim, hidden),
                linear("mlp_up", hidden, 2 * inner if s.gated else inner, s.epilogue),
                linear("mlp_down", inner, hidden),
            ]
        return [replace(layer, block=name) for layer in layers]

    def _attention(self, part: str, batch_size: int, seq: int, head_dim: int) -> Problem:
        s = self.settings
        shape: Any = (seq, seq, head_dim, "T") if part == "scores" else (head_dim, seq, seq, "N")
        return Problem.of(*shape, dtype=s.dtype, out_dtype=s.out_dtype, batch=batch_size * s.heads)


class ExpertsEntry(Entry):
    title = "an experts layer"
    required = ("experts", "top_k", "hidden_size", "intermediate_size", "tokens")
    optional = ("total_experts", *_PRODUCT)

    def layers(self, taken: Container[str]) -> list[Layer]:
        s = self.settings
        name = s.name or free_name(f"experts_{s.experts}x{s.intermediate_size}", taken)
        experts = Experts(
            dtype=s.dtype,
            experts=s.experts,
            top_k=s.top_k,
            total_experts=s.total_experts,
            hidden_size=s.hidden_size,
            intermediate_size=s.intermediate_size or 0,
            epilogue=self._epilogue(),
            gate_limit=self._gate_limit(self._epilogue()),
            quantization=self._format(),
            quantize_inputs=s.quantize_inputs and self._may_round(),
        )
        with _as_written({"k": "hidden_size", "m": "intermediate_size"}):
            replace(experts.problem(1), out_dtype=s.dtype.output(s.out_dtype))
            if s.weight_dtype not in (None, s.dtype):
                raise FieldError("weight_dtype", "is not for experts; give a `quantization`")
            layer = self._layer(name, ((n, experts.problem(n.last)) for n in s.tokens))
        return [replace(layer, experts=experts)]

    def _epilogue(self) -> Epilogue:
        s = self.settings
        return s.epilogue if "epilogue" in s.model_fields_set else Epilogue.SWIGLU


KINDS: tuple[type[Entry], ...] = LinearEntry, GemmEntry, BlockEntry, ExpertsEntry


@contextmanager
def _as_written(keys: Mapping[str, str]) -> Iterator[None]:
    """Reports an error in a problem's field under the key that the user wrote."""
    try:
        yield
    except FieldError as error:
        raise FieldError(keys.get(error.field, error.field), error.reason) from error
