"""Results on disk.

`store` owns the folder, and `target_folder` one target's files in it. A result's file is made of
its `records`, `sources` and `evidence`. `released` reads the formats before today's. Whichever it
came from, a result passes `sanity` before any other stage sees it.

This is format 3. A file's name is its problem, with a digest of `with` if it has one. A field that
is empty, false or at its default is left out.

    problem        types, transposes, m x n x k, and any batch, epilogue, residual or experts. In a
                   range, n or k is such as 65..256.
    with           the rest of the key: strides, `accumulate`, `quantize_inputs` and the conditions
    runs, us, plan the winner in words, its time and its exact plan. With no plan the default stays.
    default_us, default_is_wrong
    library        the same three for the best library plan, where one of ours beat it
    intervals      in a range, those fields for each run of `tokens`, timed at its last count, or at
                   `timed_at` if its end has since been tuned again
    classic_id     the best from 99 to 115, or -1 if none is right; on ROCm an index, or 0
    reach          the fewest tokens down to which the winner serves as a neighbour
    search         its `effort`, `plans_tried`, whether a budget had it `cut_short`, and for each of
                   the `families` that took part a digest of its code, or `unfinished`
    seal           a digest of a plan of ours and its problem
    crashed, warnings
    sources        each kernel's `headers` and its own `lines`, exactly as it was timed
    evidence       for each of the `outcomes`, its rates, kernels, speed-ups and peer; up to 3
                   `runners_up` and 8 `rejects`; and a range's best library plan at `powers_of_two`
"""
