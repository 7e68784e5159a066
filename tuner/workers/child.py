"""The process that owns a GPU. `process.py` starts it, with a connection and a journal."""

import gc
import os
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from tuner.backends.interface import Backend
from tuner.core.errors import DeviceError, InputError, NoGpuError, TunerError
from tuner.tuning.job import Answer, Job, JobError
from tuner.workers.journal import Journal
from tuner.workers.worker import Identity


def main(connection: Connection, journal: Journal) -> None:
    """Replies to each message with a value or an error. A `DeviceError` is the last reply."""
    open_backend, journal.patience_s = connection.recv()
    try:
        backend = replace(open_backend(), guard=journal)
    except TunerError as error:
        kind = InputError if isinstance(error, InputError) else NoGpuError
        connection.send(kind(str(error)))
        return
    connection.send(Identity.of(backend))
    while True:
        job, journal.banned = connection.recv()
        connection.send(_answer(job, backend))


def _answer(job: Job, backend: Backend) -> Answer | TunerError:
    try:
        return job.run(backend)
    except JobError as error:
        return error
    except TunerError as error:
        return (DeviceError if isinstance(error, DeviceError) else TunerError)(str(error))
    except Exception as error:  # after a fault, any call of any library may raise anything
        place = traceback.extract_tb(error.__traceback__)[-1]
        return DeviceError(f"{error!r} in {place.name}, line {place.lineno}")


def _die_with_the_parent() -> None:
    """Nothing is ever written to stdin, so reading ends when the parent does, however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # a sweep makes millions of objects, and few cycles
    threading.Thread(target=_die_with_the_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        main(Connection(int(sys.argv[1])), Journal(int(sys.argv[2])))
