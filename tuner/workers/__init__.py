"""Runs sweeps in processes of their own, one for each GPU, so that a fault ends only the process.

`schedule` hands jobs to workers. A `process` worker watches over a `child`, which sweeps and keeps
a `journal` of the plans that are running. A `cluster` worker is the same inside a Ray actor.
"""
