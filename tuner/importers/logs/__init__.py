"""Drafts a config from a library's log, which it reads a line at a time."""

from typing import TextIO

from tuner.core.errors import InputError
from tuner.core.problem import MAX_SIZE
from tuner.importers.draft import Draft, Line
from tuner.importers.entries import blas_entry
from tuner.importers.logs import cublaslt, hipblaslt_bench, hipblaslt_trace, tunableop
from tuner.importers.logs.tally import Tally

FORMATS = cublaslt, hipblaslt_trace, hipblaslt_bench, tunableop
# So many always fit in a config. Memory holds about twice as many, however long the log is.
MAX_PROBLEMS = 20_000
MAX_LINE = 1 << 16


def draft_log(name: str, log: TextIO, top: int | None) -> Draft:
    tally = Tally(FORMATS, MAX_PROBLEMS)
    tally.read(iter(lambda: log.readline(MAX_LINE), ""))
    if not tally.seen_formats:
        raise InputError(
            f"{name} is not a Hugging Face config.json, a TunableOp CSV, or a log with GEMMs in "
            "it from CUBLASLT_LOG_LEVEL=2, HIPBLASLT_LOG_LEVEL=2 or HIPBLASLT_LOG_MASK=32"
        )
    notes = tally.notes()
    if not tally.calls:
        raise InputError(" ".join([f"{name} has no GEMM that can be tuned.", *notes]))
    if echoes := tally.drop_echoes(hipblaslt_bench.NAME, of=hipblaslt_trace.NAME):
        notes.append(f"Counted once: {echoes} of the bench lines repeat a call in the trace.")

    every = tally.costliest_first()
    kept = every[: min(top or MAX_PROBLEMS, MAX_PROBLEMS)]
    if len(kept) < len(every):
        share = sum(x[2] for x in kept) / sum(x[2] for x in every)
        notes.append(
            f"Kept {len(kept)} of {len(every)} problems, with about {share:.0%} of the time."
        )
    if tally.dropped_calls:
        notes.append(f"Too many shapes to count: {tally.dropped_calls} cheap calls are left out.")
    notes += [kind.CAVEAT for kind in FORMATS if kind.NAME in tally.seen_formats and kind.CAVEAT]
    return Draft(
        title=f"The GEMMs in {name}, costliest first. `count` is how often each appears.",
        notes=notes,
        lines=[Line(blas_entry(p) | {"count": min(calls, MAX_SIZE)}) for p, calls, _ in kept],
    )
