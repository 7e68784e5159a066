"""A config once it is read: named layers, and the problems that each gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Pass, Problem
from tuner.core.target import Conditions, Target
from tuner.core.tokens import Counts, Subject, TokenRange, axis_of
from tuner.core.weight_format import UNQUANTISED, WeightFormat

WeightLayout = Literal["out_in", "in_out"]


@dataclass(frozen=True, kw_only=True)
class Linear:
    """Row-major y[tokens, out] = epilogue(alpha · x[tokens, in] · Wᵀ + beta · (residual or y))."""

    dtype: DType
    out_dtype: DType
    in_features: int
    out_features: int
    weight_layout: WeightLayout
    ldx: int
    ldy: int
    alpha: float
    beta: float
    epilogue: Epilogue
    residual: bool
    weight_dtype: DType | None
    quantization: WeightFormat = UNQUANTISED
    quantize_inputs: bool = False
    gate_limit: float = 0

    @cached_property
    def is_classic(self) -> bool:
        return self.problem(1).is_classic

    def problem(self, tokens: int) -> Problem:
        return Problem.of(
            self.out_features,
            tokens,
            self.in_features,
            "T" if self.weight_layout == "out_in" else "N",
            dtype=self.dtype,
            out_dtype=self.out_dtype,
            ldb=self.ldx,
            ldc=self.ldy,
            accumulate=self.beta != 0,
            epilogue=self.epilogue,
            residual=self.residual,
            weight_dtype=self.weight_dtype,
            quantization=self.quantization,
            quantize_inputs=self.quantize_inputs,
            gate_limit=self.gate_limit,
        )


@dataclass(frozen=True, kw_only=True)
class Experts:
    """y[token] = the sum over its top_k experts of weight · down(gate(gate_up(x[token])))."""

    dtype: DType
    experts: int
    top_k: int
    hidden_size: int
    intermediate_size: int
    epilogue: Epilogue = Epilogue.SWIGLU
    quantization: WeightFormat = UNQUANTISED
    quantize_inputs: bool = False
    gate_limit: float = 0
    total_experts: int = 0  # on all GPUs, or 0 if this one has them all

    def __post_init__(self) -> None:
        if self.total_experts == self.experts:  # Equal layers are spelled alike.
            object.__setattr__(self, "total_experts", 0)

    def problem(self, tokens: int) -> Problem:
        return Problem.of(
            *(self.epilogue.rows(self.intermediate_size), tokens, self.hidden_size, "T"),
            dtype=self.dtype,
            epilogue=self.epilogue,
            quantization=self.quantization,
            quantize_inputs=self.quantize_inputs,
            gate_limit=self.gate_limit,
            experts=self.experts,
            top_k=self.top_k,
            total_experts=self.total_experts,
        )


def layers_that_serve(wanted: Linear | Experts) -> list[Linear | Experts]:
    """Returns the layers that can take this one's calls, with the best first.

    One that never rounds x can, and so can experts that were tuned as if they got every pair.
    """
    layers = [wanted]
    if isinstance(wanted, Experts) and wanted.top_k <= wanted.experts:
        layers.append(replace(wanted, total_experts=0))
    return [*dict.fromkeys(y for x in layers for y in (x, replace(x, quantize_inputs=False)))]


@dataclass(frozen=True)
class Call:
    """One GEMM that a layer makes. Over a range of tokens, the problems are at its last count."""

    layer: str
    pass_: Pass
    tokens: Counts | None
    forward: Problem
    problem: Problem

    @property
    def subject(self) -> Subject:
        is_range = self.tokens and self.tokens.first < self.tokens.last
        return (is_range and self.token_range) or self.problem

    @property
    def token_range(self) -> TokenRange | None:
        """A layer has a range even at one count, and a BLAS call has none.

        Nor has attention, whose tokens are spread over its batch.
        """
        if not self.tokens or self.problem.batch > 1:
            return None
        return TokenRange(self.problem, self.tokens.first, axis_of(self.pass_))

    def __str__(self) -> str:
        which = "" if self.pass_ is Pass.FORWARD else f" {self.pass_}"
        tokens = "" if self.tokens is None else f" @{self.tokens}"
        return f"{self.layer}{which}{tokens}"


def names_of(calls: Iterable[Call]) -> list[str]:
    """Returns each name once, since the shapes of one BLAS call or attention layer share one."""
    return [*dict.fromkeys(map(str, calls))]


@dataclass(frozen=True)
class Layer:
    name: str
    count: int
    calls: tuple[Call, ...]
    linear: Linear | None = None
    block: str | None = None  # the transformer block that it is part of
    experts: Experts | None = None

    @property
    def classic_calls(self) -> list[Call]:
        """Returns the calls that give its classic ids, which no range has."""
        calls = [x for x in self.calls if x.subject == x.problem and x.forward.is_classic]
        return calls if {call.pass_ for call in calls} == {*Pass} else []


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    path: Path = field(compare=False)
    conditions: Conditions
    targets: tuple[str, ...] | None
    targets_line: int = field(default=1, compare=False)
    layers: tuple[Layer, ...]
    warnings: tuple[str, ...] = field(default=(), compare=False)

    @property
    def file_name(self) -> str:
        return self.path.name

    @property
    def targets_place(self) -> str:
        """How a message about that key starts."""
        return f"{self.path}:{self.targets_line}: targets"

    def is_for(self, target: Target) -> bool:
        return self.targets is None or target.name in self.targets

    @property
    def calls(self) -> list[Call]:
        return [call for layer in self.layers for call in layer.calls]
