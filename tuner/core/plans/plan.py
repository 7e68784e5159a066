"""The ways to run a problem."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from tuner.core.files import digest
from tuner.core.operands import Source
from tuner.core.plans.launch import Argument, Kernel, Launch, arguments_of
from tuner.core.plans.sharing import Sharing
from tuner.core.problem import MAX_SIZE, Problem

# Values of cublasLtReductionScheme_t. The other schemes add partial sums in the output's type.
NO_REDUCTION = 0
REDUCE_IN_ACCUMULATOR = 2
_OWN_TAIL = "our kernel where cuBLAS would pad; "


@dataclass(frozen=True, kw_only=True)
class Default:
    """`cublasGemmEx` or `rocblas_gemm_ex` left to choose, or else the Lt library's first choice."""

    kind: Literal["default"] = "default"


@dataclass(frozen=True, kw_only=True)
class Classic:
    """`cublasGemmEx`, or its strided twin, with a `cublasGemmAlgo_t`; on ROCm, a rocBLAS index."""

    kind: Literal["classic"] = "classic"
    algo: int


@dataclass(frozen=True, order=True, kw_only=True)
class Lt:
    """A cuBLASLt algorithm, as the nine attributes that rebuild it, in the library's order."""

    kind: Literal["lt"] = "lt"
    algo: int
    tile: int = 0
    split_k: int = 1
    reduction: int = NO_REDUCTION
    swizzle: int = 0
    option: int = 0
    stages: int = 0
    inner_shape: int = 0
    cluster: int = 0


@dataclass(frozen=True, order=True, kw_only=True)
class Solution:
    """A hipBLASLt solution, by its index."""

    kind: Literal["solution"] = "solution"
    algo: int


Pinned = Lt | Solution  # a library can be asked whether it accepts these
LibraryPlan = Default | Classic | Pinned
DEFAULT = Default()


@dataclass(frozen=True, kw_only=True)
class LibraryCall:
    """A product inside a plan of ours.

    It takes the call's token count and alpha, its beta if the problem has one, and the leading
    dimension of its B or C where it is given that. A quantised problem's scales lie as the library
    wants them.
    """

    problem: Problem  # at the most tokens that it serves
    # A family leaves this for the sweep to fill in. The default is the library's first suggestion.
    plan: Lt | Default = DEFAULT
    # For those five operands, and then for any scales of A and B.
    arguments: tuple[Argument, ...] = arguments_of("a b c bias residual")


class OwnProduct(LibraryCall):
    """A default's call for the layer's own product, less any gate. A library plan is for this step.

    With no arguments, it takes the call as it is.
    """


Step = Launch | LibraryCall


@dataclass(frozen=True, kw_only=True)
class Steps:
    """A plan of our own making: launches and library calls, one after another on the stream."""

    kind: Literal["steps"] = "steps"
    family: str
    summary: str
    steps: tuple[Step, ...]
    # The start of the workspace, which holds nothing from one call to the next. The library has
    # the rest.
    scratch_bytes: int = 0
    sharing: Sharing = Sharing()

    @classmethod
    def of(cls, family: str, launch: Launch) -> Self:
        return cls(family=family, summary=launch.kernel.summary, steps=(launch,))

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    @property
    def library_calls(self) -> list[LibraryCall]:
        return [step for step in self.steps if isinstance(step, LibraryCall)]

    @property
    def is_one_kernel(self) -> bool:
        return len(self.steps) == len(self.launches) == 1

    @property
    def architecture(self) -> int:
        """Returns the oldest that has all of its kernels' instructions."""
        return max((x.kernel.architecture for x in self.launches), default=0)

    @property
    def most_tokens(self) -> int:
        """Returns the largest count that it serves, which is any if it is repeated."""
        if self.sharing.tokens:
            return MAX_SIZE
        return min(x.kernel.tokens if isinstance(x, Launch) else x.problem.n for x in self.steps)

    @property
    def tokens_at_once(self) -> int:
        return self.sharing.tokens or self.most_tokens

    @cached_property
    def takes_strides(self) -> bool:
        """Whether any step is told the call's leading dimensions."""
        return any(x.source in (Source.LDB, Source.LDC) for y in self.steps for x in y.arguments)

    def unpinned(self) -> Self:
        """Returns the same steps, with each product's plan left to the library."""
        steps = (x if isinstance(x, Launch) else replace(x, plan=DEFAULT) for x in self.steps)
        return replace(self, steps=tuple(steps))

    def steps_for(self, is_tail: bool) -> tuple[Step, ...]:
        body = len(self.steps) - self.sharing.tail_steps
        return self.steps[body:] if is_tail else self.steps[:body]

    def with_tail(self, other: "Steps") -> Self:
        """Returns a plan that runs `other` in place of its own tail."""
        sharing = self.sharing._replace(
            tail_tokens=other.tokens_at_once, tail_steps=len(other.steps)
        )
        return replace(
            self,
            summary=_OWN_TAIL + self.summary.removeprefix(_OWN_TAIL),
            steps=self.steps_for(is_tail=False) + other.steps,
            scratch_bytes=max(self.scratch_bytes, other.scratch_bytes),
            sharing=sharing,
        )

    @cached_property
    def name(self) -> str:
        return f"{self.family}_{digest(repr((self.steps, self.scratch_bytes, self.sharing)))}"


Plan = LibraryPlan | Steps


def writes_output(step: Step) -> bool:
    return not step.arguments or any(x.source is Source.C for x in step.arguments)


def tie_break(plan: Plan) -> tuple[object, ...]:
    """Returns a sort key that orders equally fast plans the same way each time."""
    values = (plan.kind, plan.name) if isinstance(plan, Steps) else vars(plan).values()
    return (plan != DEFAULT, *values)


def kernels_of(plan: Plan | None) -> list[Kernel]:
    launches = plan.launches if isinstance(plan, Steps) else []
    return list(dict.fromkeys(launch.kernel for launch in launches))


def has_tail(plan: Plan, count: int) -> bool:
    return isinstance(plan, Steps) and plan.sharing.has_tail(count)


def is_ours(plan: Plan) -> bool:
    return isinstance(plan, Steps)
