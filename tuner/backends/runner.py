"""Runs any plan on one problem, as steps. `steps.hpp` does the same in C++."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, cached_property, partial

from tuner.backends.interface import Arguments, Backend, Gemm, LoadedKernel
from tuner.backends.no_library import NoLibrary
from tuner.core.errors import PartlyRunError, PlanError
from tuner.core.operands import Source, token_bytes
from tuner.core.plans.launch import Kernel, Launch
from tuner.core.plans.plan import (
    DEFAULT,
    LibraryCall,
    LibraryPlan,
    OwnProduct,
    Pinned,
    Plan,
    Step,
    Steps,
    kernels_of,
    writes_output,
)
from tuner.core.plans.sharing import EvenSharing, Share, round_up
from tuner.core.problem import Problem
from tuner.kernels.defaults import default_plan

# Wide loads need this much, and plans are timed on pointers that have it.
MIN_ALIGNMENT = 16
_MOST_READY = 256  # a sweep tries plans by the thousand

# Launches a plan or a step. All that does not depend on a call's addresses has been decided.
Ready = Callable[[Arguments], None]
_Turn = tuple[int, Ready, Step]  # from the first token of its share


class Kernels:
    """Generated kernels, each loaded once, for runners at many token counts to share."""

    def __init__(self, backend: Backend) -> None:
        self._compiler = backend.compiler
        self._loaded: dict[str, LoadedKernel] = {}

    def load(self, kernel: Kernel) -> LoadedKernel:
        if kernel.name not in self._loaded:
            self._loaded[kernel.name] = self._compiler.load(kernel)
        return self._loaded[kernel.name]

    def close(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].close()

    def release(self) -> None:
        """Leaves them on the device, where a later load may find them."""
        self._loaded.clear()


def default_kernels(p: Problem, workspace_bytes: int) -> list[Kernel]:
    """Returns the kernels that even an untuned call needs."""
    return kernels_of(default_plan(p, workspace_bytes))


def _suggestion(gemm: Gemm, alignment: int) -> LibraryPlan | None:
    """Returns the library's choice which, unlike `cublasGemmEx`'s, never adds in 16 bits."""
    first = (x for x in gemm.heuristics(1) if isinstance(x, Pinned) and alignment >= MIN_ALIGNMENT)
    return next((x for x in first if gemm.alignment(x) <= alignment), None) or gemm.unsplit(
        alignment
    )


def _given_to(step: LibraryCall, call: Arguments, scratch_bytes: int) -> Arguments:
    p = step.problem
    a, b, c, bias, residual, *scales = map(call.address, step.arguments)
    return Arguments(
        *(a, b, c, call.alpha, call.beta if p.accumulate else 0.0),
        *(call.workspace + scratch_bytes, call.stream),
        *(bias if p.epilogue.has_bias else 0, residual if p.residual else 0, *scales),
    )


class Runner:
    def __init__(
        self,
        backend: Backend,
        problem: Problem,
        workspace_bytes: int,
        kernels: Kernels,
        default_of: Problem | None = None,
        band: Steps | None = None,
    ) -> None:
        """A table has defaults for only some counts, so `default_of` may have another.

        A `band` is the plan that is the default wherever the operands are aligned.
        """
        self._default_of, self.band = default_of or problem, band
        self._backend, self._workspace_bytes = backend, workspace_bytes
        self._problem, self._kernels = problem, kernels
        self._cleanup = ExitStack()
        self._parts: dict[tuple[object, ...], Gemm] = {}
        self._suggestion: Callable[..., LibraryPlan | None] = cache(_suggestion)
        self._ready: dict[int, tuple[Ready, Plan]] = {}  # by the plan's id, which is quick to hash
        # What a library plan is for, which with a gate is only a share of the product before it.
        self.product = problem
        self.library: Gemm = NoLibrary()
        if not problem.is_beyond_library:
            self.product = self._default.library_calls[0].problem
            self.library = self._bind(self.product, self._default.scratch_bytes)

    def close(self) -> None:
        self._ready.clear()
        self._cleanup.close()

    def load_kernels(self, plan: Plan) -> None:
        for kernel in kernels_of(self.steps_of(plan)):
            self._kernels.load(kernel)

    def prepare(self, plan: Plan) -> None:
        """Does all that a first launch would, and raises `PlanError` if the plan cannot run."""
        if isinstance(plan, Steps) and plan.scratch_bytes > self._workspace_bytes:
            raise PlanError("the workspace is too small for the stored plan")
        self.load_kernels(plan)
        if not all(gemm.accepts(x) for gemm, x in self._products(plan) if isinstance(x, Pinned)):
            raise PlanError("the library refuses the stored plan")

    def require_suggestions(self, plan: Plan) -> None:
        """Raises `PlanError` unless the library has a plan for each product that is left to it."""
        left = (gemm for gemm, x in self._products(plan) if x == DEFAULT)
        if not all(self._suggestion(gemm, 256) for gemm in left):
            raise PlanError("the library has no plan for a product")

    def accepts(self, plan: Plan) -> bool:
        if isinstance(plan, Steps) and self._problem.n > plan.most_tokens:
            return False
        try:
            self.prepare(plan)
        except PlanError:
            return False
        return True

    def launch(self, plan: Plan, call: Arguments) -> None:
        """Raises `PlanError` if it is refused."""
        if not (known := self._ready.get(id(plan))):
            if len(self._ready) >= _MOST_READY:
                self._ready.clear()
            known = self._ready[id(plan)] = self._ready_plan(plan), plan
        known[0](call)

    def steps_of(self, plan: Plan) -> Steps:
        if isinstance(plan, Steps):
            return plan
        if self._problem.is_beyond_library and plan != DEFAULT:
            raise PlanError("the library cannot run this layer by itself")
        return self.band if self.band and plan == DEFAULT else self._default

    def scratch_bytes(self, plan: Plan) -> int:
        """Returns the bytes at the workspace's start in which steps hand over to each other."""
        return self.steps_of(plan).scratch_bytes

    def workspace_used(self, plan: Plan) -> int:
        """Returns the bytes that a launch may write. The library is offered all that are left."""
        steps = self.steps_of(plan)
        return self._workspace_bytes if steps.library_calls else steps.scratch_bytes

    def alignment(self, plan: Plan) -> int:
        return max([MIN_ALIGNMENT, *(gemm.alignment(x) for gemm, x in self._products(plan))])

    def describe(self, plan: Plan) -> str:
        if not isinstance(plan, Steps):
            return self.library.describe(plan)
        first = [
            "the library's choice" if x == DEFAULT else gemm.describe(x)
            for gemm, x in self._products(plan)[:1]
        ]
        return " of ".join([plan.summary, *first])

    def library_for(self, call: LibraryCall, plan: Steps, tokens: int) -> Gemm:
        """Returns a step's product, at a share of so many tokens."""
        key = call.problem, plan.scratch_bytes, round_up(tokens, plan.sharing.multiple)
        if key not in self._parts:
            _, b, c, *_ = (x.source for x in call.arguments)
            ldb = (self._problem if b is Source.B else call.problem).ldb
            ldc = (self._problem if c is Source.C else call.problem).ldc
            problem = replace(call.problem, n=key[-1], ldb=ldb, ldc=ldc)
            self._parts[key] = self._bind(problem, plan.scratch_bytes)
        return self._parts[key]

    def _bind(self, problem: Problem, scratch_bytes: int) -> Gemm:
        gemm = self._backend.blas.bind(problem, self._workspace_bytes - scratch_bytes)
        return self._cleanup.enter_context(closing(gemm))

    @cached_property
    def _default(self) -> Steps:
        return default_plan(self._default_of, self._workspace_bytes)

    @cached_property
    def _token_bytes(self) -> dict[str, int]:
        return token_bytes(self._problem)

    def _turns(self, plan: Steps, spare: int = 0) -> Iterator[tuple[Share, Step]]:
        tokens, sharing = self._problem.n, plan.sharing
        for share in sharing.shares(tokens, spare) if sharing.tokens else [Share(0, tokens)]:
            yield from ((share, step) for step in plan.steps_for(share.is_tail))

    def _ready_plan(self, plan: Plan) -> Ready:
        steps = self.steps_of(plan)

        @cache
        def turns(spare: int) -> list[_Turn]:
            each = self._turns(steps, spare)
            return [(x.first, self._ready_step(plan, step, x.tokens), step) for x, step in each]

        # Most plans are one step, and a loop would double its cost to the host.
        is_lone = len(steps.steps) == 1 and not steps.sharing.tokens
        return turns(0)[0][1] if is_lone else partial(self._take_turns, steps, turns)

    def _ready_step(self, plan: Plan, step: Step, tokens: int) -> Ready:
        if isinstance(step, Launch):
            launch = self._kernels.load(step.kernel).launch
            return lambda call: launch(step, call, tokens)
        steps = self.steps_of(plan)
        if isinstance(step, OwnProduct) and not isinstance(plan, Steps):
            multiply: Ready = partial(self.library.launch, plan)
        else:
            multiply = partial(self._multiply, self.library_for(step, steps, tokens), step, tokens)
        if not step.arguments:
            return multiply
        return lambda call: multiply(_given_to(step, call, steps.scratch_bytes))

    def _take_turns(
        self, plan: Steps, turns: Callable[[int], list[_Turn]], call: Arguments
    ) -> None:
        p = self._problem
        if plan.takes_strides:
            call = call._replace(ldb=p.ldb, ldc=p.ldc)
        # Padded tokens are also read, from an x that was staged and from what is added to y.
        spare = call.spare_rows if p.quantize_inputs and call.addend == call.c else 0
        for index, (first, launch, _) in enumerate(turns(spare)):
            try:
                launch(self._from_token(first, call) if first else call)
            except PlanError as error:
                has_written = any(writes_output(step) for *_, step in turns(spare)[:index])
                if has_written and not isinstance(plan.sharing, EvenSharing):
                    raise PartlyRunError(f"step {index + 1} failed to launch: {error}") from error
                raise

    def _from_token(self, first: int, call: Arguments) -> Arguments:
        starts = ((name, getattr(call, name), size) for name, size in self._token_bytes.items())
        return call._replace(**{x: at + first * size for x, at, size in starts if at})

    def _multiply(self, gemm: Gemm, step: LibraryCall, tokens: int, call: Arguments) -> None:
        plan = self._suggestion(gemm, call.alignment) if step.plan == DEFAULT else step.plan
        if not plan:
            raise PlanError(f"the library has no plan for {step.problem.describe(n=tokens)}")
        gemm.launch(plan, call)

    def _products(self, plan: Plan) -> list[tuple[Gemm, LibraryPlan]]:
        if not isinstance(plan, Steps):
            return [(self.library, plan)]
        return [
            (self.library_for(step, plan, share.tokens), step.plan)
            for share, step in self._turns(plan)
            if isinstance(step, LibraryCall)
        ]
