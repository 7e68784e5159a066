"""What the default launches at every count of a range. It may change its mind at any of them."""

from contextlib import suppress

from tuner.errors import PlanError
from tuner.measure.bench import Benches
from tuner.plan import DEFAULT
from tuner.result import Kernel
from tuner.tokens import Counts, TokenRange


class DefaultMap:
    def __init__(self, tokens: TokenRange, benches: Benches) -> None:
        self._kernels: dict[int, tuple[Kernel, ...]] = {}
        self._like_heuristic: set[int] = set()
        for count in tokens.counts.each:
            with benches(tokens.at(count)) as bench:
                try:
                    self._kernels[count] = bench.kernels(DEFAULT)
                except PlanError as error:
                    raise bench.refusal(error, f"at a token count of {count}, ") from error
                with suppress(PlanError):
                    if [*map(bench.kernels, bench.gemm.heuristics(1))] == [self._kernels[count]]:
                        self._like_heuristic.add(count)

    def changes(self) -> list[int]:
        """The counts after which it launches something else."""
        # A later kernel only adds partial sums up, and its grid follows the count.
        gists = {n: ([x.name for x in each], each[:1]) for n, each in self._kernels.items()}
        return [n for n, gist in gists.items() if gist != gists.get(n + 1, gist)]

    def is_heuristic(self, counts: Counts) -> bool:
        """Whether cuBLASLt's first heuristic launches just the same."""
        return self._like_heuristic.issuperset(counts.each)
