"""Times and checks plans, on any backend.

Timed operands are seeded and uniform in [-1, 1], since zeros draw less power and would run too
fast. L2 is cleared before each replay, unless the cache is warm.

The exact probe has whole numbers up to 8, whose sums are exact in the accumulator, and wants the
true result rounded once. A product may be rounded before an addend or a bias, as Hopper's fastest
kernels do. A residual is a matrix of its own in the probe, and the output on random data. Plans
that reduce in the output's type are never tried. Before the output is rounded, these are allowed:

    GELU       2^-8 in both probes, for the fast tanh. A wrong whole sum is off by 1, and shows.
    a gate     2^-16 on each input, which may also be rounded to the output's type. Under a limit L
               the inputs and the tolerance are L / 2 times larger, so that many meet it.
    FP8        2^-8 sqrt(k) on random data alone, since Hopper keeps about 14 bits of a partial sum.
               So too for scaled FP8 and int8, and for NVFP4, whose weights widening rounds.
    4 bits     nothing in the probe. With a bf16 x it runs again on scales 2^7 times smaller, which
               a pipeline decodes in another way.

Where x may be rounded, the probe's scales are powers of two and its x has a peak in every scale
block, so it rounds without loss. On random data the reference rounds x only if the plan does.
"""
