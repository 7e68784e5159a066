"""The device memory on which one problem is timed and checked."""

import math
from contextlib import ExitStack

from tuner.backends.interface import Arguments, Backend, Span, Values
from tuner.errors import OutOfMemoryError
from tuner.problem import Problem
from tuner.target import Conditions

ALIGNMENT = 256
GUARD_BYTES = 64 << 10
MAX_LAUNCHES = 512  # in one recording
# L2 does not evict in strict order, so clearing it takes more than its own size.
EVICTION_FACTOR = 4
UNIFORM = Values(seed=1)


class Operands:
    """Copies of A to rotate through, B, C between two guards, and the workspace."""

    def __init__(self, backend: Backend, problem: Problem, conditions: Conditions) -> None:
        self._backend, self._problem = backend, problem
        self._cleanup = ExitStack()
        device, p = backend.device, problem
        self._a_bytes = _aligned(p.a.extent * p.dtype.size)
        sizes = (
            _aligned(p.b.extent * p.dtype.size),
            _aligned(p.c.extent * p.out_dtype.size) + 2 * GUARD_BYTES,
            conditions.workspace_bytes,
            EVICTION_FACTOR * device.l2_bytes,
        )
        # A model reads each weight once a step, so no launch may find its copy in the cache.
        cold = conditions.cache == "cold"
        wanted = min(math.ceil(2 * device.l2_bytes / p.weight_bytes), MAX_LAUNCHES) if cold else 1
        free = device.free_bytes()
        self.copies = max(1, min(wanted, (free - sum(sizes)) * 3 // 4 // self._a_bytes))
        # With too few copies to outlast the cache, a recording uses each only once.
        self.max_launches = MAX_LAUNCHES if self.copies == wanted else self.copies

        needed = sum(sizes) + self.copies * self._a_bytes
        try:
            if needed > free:
                raise MemoryError
            spans = [self._allocate(size) for size in (self.copies * self._a_bytes, *sizes)]
        except MemoryError as error:
            self.close()
            sizes_text = f"{needed / 2**30:.1f} GiB of GPU memory, and {free / 2**30:.1f} GiB"
            raise OutOfMemoryError(f"it needs {sizes_text} is free") from error
        self._a, self._b, self.output, self._workspace, self.scratch = spans

        backend.probes.fill(self._a, p.dtype, UNIFORM)
        self._loaded: Values | None = None

    def close(self) -> None:
        self._cleanup.close()

    def load(self, values: Values) -> None:
        """Fills the first copy of A, and B."""
        if values != self._loaded:
            fill, dtype = self._backend.probes.fill, self._problem.dtype
            fill(self.weights(0), dtype, values)
            fill(self._b, dtype, values.other(1))
            self._loaded = values

    def reset_output(self, values: Values | None) -> None:
        self._backend.probes.fill(self.output, self._problem.out_dtype, values)

    def weights(self, launch: int) -> Span:
        return Span(self._a.address + launch % self.copies * self._a_bytes, self._a_bytes)

    def arguments(self, alpha: float, beta: float, launch: int = 0) -> Arguments:
        return Arguments(
            a=self.weights(launch).address,
            b=self._b.address,
            c=self.output.address + GUARD_BYTES,
            alpha=alpha,
            beta=beta if self._problem.accumulate else 0.0,
            workspace=self._workspace.address,
            stream=self._backend.device.stream,
        )

    def _allocate(self, size: int) -> Span:
        span = self._backend.device.allocate(size)
        self._cleanup.callback(self._backend.device.free, span)
        return span


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
