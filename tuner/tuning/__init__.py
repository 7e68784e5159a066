"""Finds winners.

The `agenda` makes a `job` of each problem or range that lacks a result. A job is a `sweep`, which
screens plans and then holds a `race`, or in `ranges` several sweeps. The `tally` says what to keep.

A sweep times only about two hundred plans, since the host takes milliseconds to load each new
kernel, and only a handful lie within 1% of the best:

1. Seeds are the library's heuristics, each classic id with a kernel of its own, and the leaders of
   the same product at half to twice the tokens. With those, half as many tilings are timed.
2. A model of waves, padding and traffic ranks each algorithm's tilings. The best of each is timed,
   which scales the model to it, and the rest of the effort goes to whichever promises most.
3. Around the leaders it varies the cluster, option, split, stages and swizzle.
4. The fastest enter a heat, and the best of those a final beside the default.
5. The winner must win again in a fresh round, whose times are the ones stored.
6. Our `families` race that winner likewise. They are compiled and screened in waves, which end once
   a right plan is as fast as only reading the weights.

`search/explore.py`, `race.py` and `families.py` have the numbers for each effort. A quantised or
experts layer then gets its `reach` below its count, and its `peers`.
"""
