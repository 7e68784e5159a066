"""Runs sweeps in processes of their own, one for each GPU, so that a fault ends only the process.

`schedule` hands jobs to workers. A `process` worker watches over a `child`, which sweeps and keeps
a `journal` of the plans that are running. A `cluster` worker is the same inside a Ray actor.

Cards of one target share its jobs, longest first. One that cannot be opened is named, and the rest
finish. After a crash the job runs again, and plans that were timed together are halved until one is
to `blame`. Several crashes rule out an algorithm, and many end the problem. A worker that is killed
from outside blames no plan, unless that happens twice on the same one. A lost actor is replaced,
and a problem that loses three is given up. Workers end with the command, even on SIGKILL.
"""
