"""The `Gemm` of a problem that the library cannot run without kernels of ours. It has no plans."""

from collections.abc import Sequence

from tuner.backends.interface import Arguments
from tuner.core.errors import PlanError
from tuner.core.plans.plan import LibraryPlan, Lt, Pinned, Plan
from tuner.core.plans.space import Algorithm


class NoLibrary:
    def launch(self, plan: LibraryPlan, call: Arguments) -> None:
        raise PlanError("the library cannot run this layer by itself")

    def accepts(self, plan: Pinned) -> bool:
        return False

    def algorithms(self) -> list[Algorithm]:
        return []

    def solutions(self, count: int) -> list[Plan]:
        return []

    def classic_ids(self) -> Sequence[int]:
        return ()

    def heuristics(self, count: int) -> list[Plan]:
        return []

    def unsplit(self, alignment: int) -> Lt | None:
        return None

    def alignment(self, plan: LibraryPlan) -> int:
        return 1

    def describe(self, plan: LibraryPlan) -> str:
        return "default"

    def limits(self) -> str | None:
        return None

    def close(self) -> None:
        pass
