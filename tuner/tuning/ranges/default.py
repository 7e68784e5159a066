"""What the default launches at every count of a range. It may change its mind at any of them."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress

from tuner.core.errors import PlanError
from tuner.core.plans.plan import DEFAULT, Steps
from tuner.core.results.result import Trace
from tuner.core.tokens import Counts, TokenRange
from tuner.tuning.measure.bench import Benches


def gist_of(kernels: Sequence[Trace], ours: Collection[str] = ()) -> Hashable:
    """Returns what stays the same from count to count while the library keeps to one choice."""
    # A later kernel of the library's only adds partial sums up, and its grid follows the count.
    first = next((x for x in kernels if x.name not in ours), None)
    return tuple(x.name for x in kernels), first


class DefaultMap:
    def __init__(self, tokens: TokenRange, benches: Benches) -> None:
        self._gists: dict[int, object] = {}
        self._like_heuristic: set[int] = set()
        for count in tokens.counts.each:
            with benches(tokens.at(count)) as bench:
                if band := bench.runner.band:  # Its grid follows the count, but it is one choice.
                    self._gists[count] = band
                    continue
                try:
                    kernels = bench.kernels(DEFAULT)
                except PlanError as error:
                    raise bench.refusal(error, f"at a token count of {count}, ") from error
                first = bench.gemm.heuristics(1)
                if not kernels:  # the device cannot tell, and the heuristic is the nearest sign
                    self._gists[count] = first
                    continue
                self._gists[count] = gist_of(kernels)
                with suppress(PlanError):
                    if [*map(bench.kernels, first)] == [kernels]:
                        self._like_heuristic.add(count)

    def band_at(self, count: int) -> Steps | None:
        return gist if isinstance(gist := self._gists[count], Steps) else None

    def changes(self) -> list[int]:
        """Returns the counts after which it launches something else."""
        return [n for n, gist in self._gists.items() if gist != self._gists.get(n + 1, gist)]

    def is_heuristic(self, counts: Counts) -> bool:
        """Says whether cuBLASLt's first heuristic launches just the same."""
        return self._like_heuristic.issuperset(counts.each)
