"""Turns `--device` and `--ray` into workers."""

import re
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from tuner import backends
from tuner.core.errors import InputError
from tuner.workers.cluster import cluster_workers
from tuner.workers.process import ProcessWorker
from tuner.workers.worker import Worker


def open_workers(
    device: str | None, ray: str | None, cublas: str | None
) -> AbstractContextManager[list[Worker]]:
    if ray is not None:
        if device is not None:
            raise InputError("--ray uses every free GPU of the cluster; leave out --device")
        return cluster_workers(ray, partial(backends.open_backend, 0, cublas, True))
    openers = {i: partial(backends.open_backend, i, cublas, True) for i in _indices(device)}
    return nullcontext([ProcessWorker(f"device {i}", x) for i, x in openers.items()])


def _indices(device: str | None) -> list[int]:
    words = "0" if device is None else device.strip().lower()
    if words == "all":
        return [*range(backends.device_count())]
    if not re.fullmatch(r"[0-9]{1,4}( *, *[0-9]{1,4})*", words):
        raise InputError(f"--device: {device!r} is not an index, a list such as 0,2, or all")
    return [*map(int, words.split(","))]
