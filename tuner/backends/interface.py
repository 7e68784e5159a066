"""What a backend provides. Addresses and streams are plain integers."""

import ctypes
from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from tuner.core.dtypes import DType
from tuner.core.operands import OPERANDS, Source
from tuner.core.plans.launch import Argument, Kernel, Launch
from tuner.core.plans.plan import LibraryPlan, Lt, Plan
from tuner.core.plans.space import Space
from tuner.core.problem import Problem
from tuner.core.results.result import Trace
from tuner.core.target import Target

_NUMBERS: dict[Source, type] = {
    Source.ALPHA: ctypes.c_float,
    Source.BETA: ctypes.c_float,
    Source.TOKENS: ctypes.c_int,
    Source.LDB: ctypes.c_int,
    Source.LDC: ctypes.c_int,
}


class Span(NamedTuple):
    """Device memory."""

    address: int
    size: int


# Callers give these by position, and the other operands by name.
_REQUIRED = "a", "b", "c", "alpha", "beta", "workspace", "stream"
_OPTIONAL = "bias", "residual", "scale_a", "scale_b", "scale_c", "ldb", "ldc", "spare_rows"
_NAMES = [*dict.fromkeys([*_REQUIRED, *_OPTIONAL, *OPERANDS])]
_WORKSPACE = _NAMES.index("workspace")

if TYPE_CHECKING:

    class _Fields(tuple[Any, ...]):
        alpha: complex
        beta: complex
        _fields: tuple[str, ...]

        def __new__(cls, *values: complex, **named: complex) -> Self: ...
        def __getattr__(self, name: str) -> int: ...
        def _replace(self, **changes: complex) -> Self: ...

else:
    _Fields = namedtuple("_Fields", _NAMES, defaults=[0] * (len(_NAMES) - len(_REQUIRED)))


class Arguments(_Fields):
    """The address of each of `OPERANDS`, or 0 where there is none, and the rest of a call.

    `ldb` and `ldc` are only for a kernel that is not specialised for them. `spare_rows` follow y's
    last, and a plan may overwrite them.
    """

    __slots__ = ()

    @property
    def addend(self) -> int:
        """Returns the address of what beta scales."""
        return self.residual or self.c

    @property
    def alignment(self) -> int:
        """Returns the largest power of two, up to 256, that divides each matrix's address."""
        bits = self.a | self.b | self.c | self.bias | self.residual | self.down | 256
        return bits & -bits

    def with_workspace(self, address: int) -> "Arguments":
        """Does what `_replace` would, in a quarter of its time."""
        values: list[Any] = [*self]
        values[_WORKSPACE] = address
        return tuple.__new__(Arguments, values)

    def address(self, argument: Argument) -> int:
        start: int = getattr(self, argument.source)
        return start and start + argument.offset


class Packing:
    """Picks a kernel's arguments out of any call."""

    def __init__(self, arguments: tuple[Argument, ...]) -> None:
        names = *_NAMES, Source.ADDEND, Source.TOKENS, Source.ALPHA, Source.BETA
        # A name that repeats gets its last place.
        places = {name: place for place, name in enumerate(names)}
        self._places = [places[x.source] for x in arguments]
        self._offsets = [(index, x.offset) for index, x in enumerate(arguments) if x.offset]
        self.types = tuple(_NUMBERS.get(x.source, ctypes.c_void_p) for x in arguments)

    def values(self, call: Arguments, tokens: int) -> list[Any]:
        every = *call, call.addend, tokens, float(call.alpha.real), float(call.beta.real)
        values: list[Any] = [every[place] for place in self._places]
        for index, offset in self._offsets:
            values[index] = values[index] and values[index] + offset
        return values


class Recording(Protocol):
    """Launches that can be replayed, and timed without the host's work."""

    def replay(self) -> None: ...

    def kernels(self) -> tuple[Trace, ...]:
        """Returns what it launches, or nothing where the device cannot tell."""


class Device(Protocol):
    index: int
    l2_bytes: int  # or those of a larger cache behind it
    stream: int

    def current(self) -> AbstractContextManager[object]:
        """Makes this the calling thread's device for a while. It may be entered again later."""

    def is_shared(self) -> bool:
        """Says whether another process is known to be on this GPU."""

    def is_capturing(self, stream: int) -> bool: ...

    def beside_captures(self) -> AbstractContextManager[object]:
        """Lets this thread allocate and free memory without spoiling any capture in progress."""

    def free_bytes(self) -> int: ...

    def allocate(self, size: int) -> Span:
        """Aligns to 256 bytes, or raises `MemoryError`. CUDA allows it during a capture."""

    def free(self, span: Span) -> None:
        """Waits for work that uses the memory, and on CUDA is allowed during a capture."""

    def upload(self, address: int, content: bytes) -> None: ...

    def copy(self, address: int, source: Span) -> None:
        """Copies within the device."""

    def synchronize(self) -> None: ...

    def record(self, launch: Callable[[], object]) -> Recording: ...

    def time(
        self, recordings: Sequence[Recording], lead_in: Callable[[Recording], object]
    ) -> list[float]:
        """Returns the microseconds of one replay of each. `lead_in` runs untimed before each."""


class Values(NamedTuple):
    """Seeded contents for a buffer: whole numbers up to ±`limit`, or else uniform in [-1, 1].

    For integer types, uniform means up to ±127.
    """

    seed: int
    limit: int = 0
    shift: int = 0  # the power of two by which W's scales are smaller, and x is larger

    def other(self, operand: int) -> "Values":
        """Returns the same kind of numbers, for another operand."""
        return self._replace(seed=self.seed + 1000 * operand)


class Expectation(NamedTuple):
    """What a finished product must equal.

    With no tolerance it is the true result, rounded once. The product may also be rounded before
    C or the bias is added to it, and before a gate, as separate kernels would round it. For a gate,
    the tolerances are those of its two inputs.
    """

    output: Span  # holds C, at `Arguments.c`
    before: Values | None  # what `output` was filled with
    absolute: float = 0
    relative: float = 0  # to the sizes of the product, C and the bias together
    product_scale: float = 1  # what `scale_a` and `scale_b` hold, multiplied
    output_scale: float = 1  # what `scale_c` holds
    rounds_x: bool = False  # B is first rounded to A's type, as `byte_inputs.cuh` says


class Allowance(NamedTuple):
    """How a plan for experts may differ from exact arithmetic."""

    # A product's sums may be off by this, times the sum of their terms' sizes.
    first_error: float
    second_error: float
    rounds_inputs: bool = False  # of both products, to the weights' type


class Mismatch(NamedTuple):
    elements: int
    got: float  # in one of them
    expected: float


class Probes(Protocol):
    """The tuner's own kernels. They owe nothing to the library under test."""

    def fill(self, span: Span, dtype: DType, values: Values | None, unit: float = 1) -> None:
        """Writes the values times `unit`. With no values, writes NaN, or the least integer."""

    def fill_scales(
        self, span: Span, dtype: DType, values: Values, most: float = 1, pitch: int = 0
    ) -> None:
        """Writes `most` times 1, 1/2, 1/4 or 1/8 if `values` are whole, or else times 1/2 to 1.

        With a `pitch`, there is only one, at the end of each so many bytes.
        """

    def fill_bytes(self, span: Span, seed: int, choices: range) -> None: ...

    def scale_tokens(self, problem: Problem, b: int, scales: int, peak: int) -> None:
        """Multiplies a 16-bit B by the scales that it would have if it were rounded.

        First, any `peak` replaces one number of every 128.
        """

    def read(self, span: Span) -> None:
        """Reads every byte, and so evicts whatever was in the cache."""

    def checksum(self, span: Span) -> int: ...

    def compare(self, problem: Problem, call: Arguments, expect: Expectation) -> Mismatch | None:
        """Checks C, and puts back what each element held before, leaving only stray writes."""

    def bound_experts(
        self, problem: Problem, call: Arguments, ids: Sequence[int], allowed: Allowance
    ) -> Any:
        """Returns the bounds of each output. `ids` are the call's, on the host."""

    def compare_bounds(self, problem: Problem, c: int, bounds: Any) -> Mismatch | None:
        """Checks C against what `bound_experts` gave, and leaves NaN there."""


class Gemm(Space, Protocol):
    """One problem, described to the library."""

    def launch(self, plan: LibraryPlan, call: Arguments) -> None:
        """Raises `PlanError` if the library refuses."""

    def classic_ids(self) -> Sequence[int]:
        """Returns the library's classic ids, of which the first leaves the choice to it."""

    def heuristics(self, count: int) -> list[Plan]:
        """Returns the library's suggestions, best first, that sum in the accumulator's type."""

    def unsplit(self, alignment: int) -> Lt | None:
        """Returns the library's first suggestion that does not split K, for pointers so aligned."""

    def alignment(self, plan: LibraryPlan) -> int:
        """Returns the bytes to which a plan's pointers must be aligned."""

    def describe(self, plan: LibraryPlan) -> str: ...

    def limits(self) -> str | None:
        """Returns any documented limit of the card or library that this problem exceeds."""

    def close(self) -> None: ...


class Blas(Protocol):
    path: Path
    default_id: int
    autotune_id: int | None

    def bind(self, problem: Problem, workspace_bytes: int) -> Gemm: ...

    def open_stream(self, stream: int) -> None:
        """Prepares a caller's stream for its first use. Raises `TunerError` if it is too late."""


class LoadedKernel(Protocol):
    def launch(self, launch: Launch, call: Arguments, tokens: int) -> None:
        """Raises `PlanError` if the device refuses."""

    def close(self) -> None:
        """Waits for the device, which spoils any capture. Dropping it unclosed is always safe."""


class Compiler(Protocol):
    architecture: int  # 90 for sm_90

    def start(self, kernels: Iterable[Kernel]) -> None:
        """Compiles these in the background."""

    def look_ahead(self, kernels: Iterable[Kernel]) -> None:
        """Compiles these where `start` need not wait behind them, in place of any before."""

    def cancel(self, kernels: Iterable[Kernel]) -> None:
        """Forgets those of these that were started and never loaded."""

    def load(self, kernel: Kernel) -> LoadedKernel:
        """Raises `PlanError` if the kernel does not compile."""


class Guard(Protocol):
    def running(self, plans: Sequence[Plan], nominal_us: float) -> AbstractContextManager[object]:
        """Spans launches and the wait for them. Raises `PlanError` if one of them must not run."""


class NoGuard:
    def running(self, plans: Sequence[Plan], nominal_us: float) -> AbstractContextManager[object]:
        return nullcontext()


@dataclass(frozen=True, eq=False)
class Backend:
    target: Target
    device: Device
    probes: Probes
    blas: Blas
    compiler: Compiler
    guard: Guard = field(default_factory=NoGuard)
    has_bands: bool = True  # or else a bench takes a default's general form at every count
