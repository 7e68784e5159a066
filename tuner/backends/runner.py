"""Runs any kind of plan on one problem. `steps.hpp` does the same in C++."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property

from tuner.backends.interface import Arguments, Backend, Gemm, LoadedKernel
from tuner.backends.unaided import Unaided
from tuner.core.dtypes import DType
from tuner.core.errors import PartlyRunError, PlanError
from tuner.core.plans.gates import Shares, shares_of
from tuner.core.plans.launch import Kernel, Launch, Source
from tuner.core.plans.plan import (
    DEFAULT,
    LibraryCall,
    LibraryPlan,
    Pinned,
    Plan,
    Step,
    Steps,
    kernels_of,
)
from tuner.core.plans.sharing import Share, round_up
from tuner.core.problem import Problem
from tuner.kernels.defaults import default_plan
from tuner.kernels.finish import gate_launch

# Wide loads need this much, and plans are timed on pointers that have it.
MIN_ALIGNMENT = 16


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
    """Those that even an untuned call needs."""
    if p.is_beyond_library:
        return kernels_of(default_plan(p, workspace_bytes))
    return [gate_launch(p).kernel] if p.epilogue.is_gated else []


def _suggestion(gemm: Gemm, alignment: int) -> LibraryPlan | None:
    """Unlike `cublasGemmEx`, it never adds partial sums in 16 bits."""
    usual = (x for x in gemm.heuristics(1) if isinstance(x, Pinned) and alignment >= MIN_ALIGNMENT)
    return next((x for x in usual if gemm.alignment(x) <= alignment), None) or gemm.unsplit(
        alignment
    )


class Runner:
    def __init__(
        self, backend: Backend, problem: Problem, workspace_bytes: int, kernels: Kernels
    ) -> None:
        self._backend, self._workspace_bytes = backend, workspace_bytes
        self._problem, self._kernels = problem, kernels
        self._cleanup, self._is_beyond_library = ExitStack(), problem.is_beyond_library
        self._parts: dict[tuple[object, ...], Gemm] = {}
        self._suggested: dict[tuple[Gemm, int], LibraryPlan | None] = {}
        library_gate = problem.epilogue.is_gated and not problem.is_beyond_library
        self._shares = shares_of(problem, workspace_bytes) if library_gate else None
        # What the library is given, which for a gate is only the product before it.
        self.product = self._shares.product if self._shares else problem
        scratch_bytes = self._shares.scratch_bytes if self._shares else 0
        self.library = (
            Unaided() if problem.is_beyond_library else self._bind(self.product, scratch_bytes)
        )

    def close(self) -> None:
        self._cleanup.close()

    def load_kernels(self, plan: Plan) -> None:
        ours = isinstance(plan, Steps)
        for kernel in (
            kernels_of(plan) if ours else default_kernels(self._problem, self._workspace_bytes)
        ):
            self._kernels.load(kernel)

    def prepare(self, plan: Plan) -> None:
        """Does all that a first launch would, and raises `PlanError` if the plan cannot run."""
        if isinstance(plan, Steps) and plan.scratch_bytes > self._workspace_bytes:
            raise PlanError("the workspace is too small for the stored plan")
        self.load_kernels(plan)
        if not all(gemm.accepts(x) for gemm, x in self._products(plan) if isinstance(x, Pinned)):
            raise PlanError("the library refuses the stored plan")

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
        if isinstance(plan, Steps):
            if lone := plan.lone_launch:  # the loop over steps would double its cost to the host
                self._kernels.load(lone.kernel).launch(lone, call, self._problem.n)
            else:
                self._launch_steps(plan, call)
        elif self._is_beyond_library and plan == DEFAULT:
            self._launch_steps(default_plan(self._problem, self._workspace_bytes), call)
        elif self._shares:
            self._launch_with_gate(plan, call, self._shares)
        else:
            self.library.launch(plan, call)

    def scratch_bytes(self, plan: Plan) -> int:
        """At the start of the workspace, where its steps hand over to each other."""
        if self._is_beyond_library and plan == DEFAULT:
            plan = default_plan(self._problem, self._workspace_bytes)
        if isinstance(plan, Steps):
            return plan.scratch_bytes
        return self._shares.scratch_bytes if self._shares else 0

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
        """A step's product, at a share of so many tokens."""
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
    def _gate(self) -> Launch:
        return gate_launch(self._problem)

    def _launch_with_gate(self, plan: LibraryPlan, call: Arguments, shares: Shares) -> None:
        launch = self._gate
        kernel = self._kernels.load(launch.kernel)
        product = call._replace(c=call.workspace, workspace=call.workspace + shares.scratch_bytes)
        for first in shares.firsts:
            share = self._from_token(first, call)
            self.library.launch(plan, product._replace(b=share.b))
            kernel.launch(launch, share, shares.product.n)

    def _launch_steps(self, plan: Steps, call: Arguments) -> None:
        # Padded tokens are also read, from an x that was staged and from what is added to y.
        spare = call.spare_rows * (self._problem.quantize_inputs and call.addend == call.c)
        for index, (share, step) in enumerate(self._turns(plan, spare)):
            try:
                own = self._from_token(share.first, call) if plan.sharing.tokens else call
                if isinstance(step, Launch):
                    self._kernels.load(step.kernel).launch(step, own, share.tokens)
                else:
                    self._multiply(step, plan, own, share.tokens)
            except PlanError as error:
                if index:
                    raise PartlyRunError(f"step {index + 1} failed to launch: {error}") from error
                raise

    def _turns(self, plan: Steps, spare: int = 0) -> Iterator[tuple[Share, Step]]:
        tokens, sharing = self._problem.n, plan.sharing
        for share in sharing.shares(tokens, spare) if sharing.tokens else [Share(0, tokens)]:
            yield from ((share, step) for step in plan.steps_for(share.is_tail))

    def _from_token(self, first: int, call: Arguments) -> Arguments:
        p = self._problem
        skipped = p.out_dtype.bytes_of(first * p.ldc)
        return call._replace(
            b=call.b + p.dtype.bytes_of(first * p.ldb),
            c=call.c + skipped,
            residual=call.residual and call.residual + skipped,
            scale_b=call.scale_b and call.scale_b + p.b_scale_bytes // p.n * first,
            expert_ids=call.expert_ids + DType.INT32.bytes_of(first * p.top_k),
            expert_weights=call.expert_weights + DType.FP32.bytes_of(first * p.top_k),
            ldb=p.ldb,
            ldc=p.ldc,
        )

    def _multiply(self, step: LibraryCall, plan: Steps, call: Arguments, tokens: int) -> None:
        p, gemm = step.problem, self.library_for(step, plan, tokens)
        a, b, c, bias, residual, *scales = map(call.address, step.arguments)
        product = Arguments(
            *(a, b, c, call.alpha, call.beta * p.accumulate),
            *(call.workspace + plan.scratch_bytes, call.stream),
            *(bias * p.epilogue.has_bias, residual * p.residual, *scales),
        )
        chosen: LibraryPlan | None = step.plan
        if chosen == DEFAULT:
            if (key := (gemm, product.alignment)) not in self._suggested:
                self._suggested[key] = _suggestion(*key)
            chosen = self._suggested[key]
        if not chosen:
            raise PlanError(f"the library has no plan for {p.describe(n=tokens)}")
        gemm.launch(chosen, product)

    def _products(self, plan: Plan) -> list[tuple[Gemm, LibraryPlan]]:
        if not isinstance(plan, Steps):
            return [(self.library, plan)]
        return [
            (self.library_for(step, plan, share.tokens), step.plan)
            for share, step in self._turns(plan)
            if isinstance(step, LibraryCall)
        ]
