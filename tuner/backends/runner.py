"""Runs any kind of plan on one problem. `templates/faster.hpp` does the same in C++."""

from contextlib import ExitStack, closing

from tuner.backends.interface import Arguments, Backend, Gemm, LoadedKernel
from tuner.errors import PlanError
from tuner.plan import Generated, Lt, Piece, Pieces, Plan, kernels_of, staged_bytes
from tuner.problem import Problem

# Wide loads need this much, and plans are timed on pointers that have it.
MIN_ALIGNMENT = 16


class Runner:
    def __init__(self, backend: Backend, problem: Problem, workspace_bytes: int) -> None:
        self._backend, self._workspace_bytes = backend, workspace_bytes
        self._cleanup = ExitStack()
        self._kernels: dict[Generated, LoadedKernel] = {}
        self._parts: dict[Problem, Gemm] = {}
        self.library = self._cleanup.enter_context(
            closing(backend.blas.bind(problem, workspace_bytes))
        )

    def close(self) -> None:
        self._cleanup.close()

    def prepare(self, plan: Plan) -> None:
        """Does all that a first launch would, and raises `PlanError` if the plan cannot run."""
        for kernel in kernels_of(plan):
            self._loaded(kernel)
        parts = [(self.library, plan)] if isinstance(plan, Lt) else []
        if isinstance(plan, Pieces):
            parts = [(self._part(piece), piece.plan) for piece in plan.pieces]
        if not all(gemm.accepts(algorithm) for gemm, algorithm in parts):
            raise PlanError("the library refuses the stored plan")

    def launch(self, plan: Plan, call: Arguments) -> None:
        """Raises `PlanError` if it is refused."""
        if isinstance(plan, Generated):
            self._loaded(plan).launch(call)
        elif isinstance(plan, Pieces):
            for piece in plan.pieces:
                p = piece.problem
                a = call.a + piece.first_row * (p.lda if p.transa == "T" else 1) * p.dtype.size
                c = call.c + piece.first_row * p.out_dtype.size
                rest = call.workspace + staged_bytes(p, piece.copy)
                product = call._replace(a=a, c=call.workspace if piece.copy else c, workspace=rest)
                self._part(piece).launch(piece.plan, product)
                if piece.copy:
                    self._loaded(piece.copy).launch(call._replace(a=call.workspace, c=c))
        else:
            self.library.launch(plan, call)

    def alignment(self, plan: Plan) -> int:
        return max(MIN_ALIGNMENT, self.library.alignment(plan) if isinstance(plan, Lt) else 0)

    def describe(self, plan: Plan) -> str:
        if isinstance(plan, Generated):
            return plan.summary
        if isinstance(plan, Pieces):
            first = plan.pieces[0]
            how = f"{len(plan.pieces)} staged pieces" if first.copy else "body and tail"
            return f"{how} of {self.library.describe(first.plan)}"
        return self.library.describe(plan)

    def _loaded(self, kernel: Generated) -> LoadedKernel:
        if kernel not in self._kernels:
            loaded = self._backend.compiler.load(kernel)
            self._kernels[kernel] = self._cleanup.enter_context(closing(loaded))
        return self._kernels[kernel]

    def _part(self, piece: Piece) -> Gemm:
        p = piece.problem
        if p not in self._parts:
            gemm = self._backend.blas.bind(p, self._workspace_bytes - staged_bytes(p, piece.copy))
            self._parts[p] = self._cleanup.enter_context(closing(gemm))
        return self._parts[p]
