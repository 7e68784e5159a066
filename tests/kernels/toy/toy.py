"""A family for tests, which uses dynamic shared memory, the workspace and two steps."""

from functools import partial

from tuner.core.plans.plan import Steps
from tuner.kernels.family import Family
from tuner.kernels.source import specialise

SHARED_BYTES = 64 << 10  # more than a block gets without asking


def applies(p, architecture):
    plain = p.is_classic and not p.accumulate and p.batch == 1 and p.out_dtype.is_half
    return architecture >= 80 and plain and p.transa + p.transb == "TN" and p.n <= 8


def build(request, threads):
    p, summary = request.problem, f"toy of {threads} threads"
    sizes = {name: getattr(p, name) for name in ("m", "k", "lda", "ldb", "ldc")}
    constants = [("int", sizes | {"threads": threads, "shared_bytes": SHARED_BYTES})]
    kernel = partial(specialise, FAMILY.headers(p), constants=constants, threads=threads)
    sums, tokens = {"float* sums": "workspace+256"}, {"int tokens": "tokens"}
    product = kernel(
        *("ToyProduct", p, summary),
        parameters={"const u16* w": "a", "const u16* x": "b"} | sums | tokens,
        blocks=p.n,
        shared_bytes=SHARED_BYTES,
    )
    finish = kernel(
        *("ToyFinish", p, summary),
        parameters=tokens | {"float alpha": "alpha"} | sums | {"u16* y": "c"},
        blocks=1,
    )
    scratch = 256 + 4 * p.m * p.n
    return Steps(family="toy", summary=summary, steps=(product, finish), scratch_bytes=scratch)


FAMILY = Family(
    name="toy",
    headers=lambda _: ("gemm/toy.cuh",),
    applies=applies,
    variants=lambda _: (32, 64),
    build=build,
)
