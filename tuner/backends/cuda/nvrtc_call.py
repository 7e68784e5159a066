"""One call of NVRTC, in this process or in a helper. As a program, it is the helper.

Threads of one process wait for each other inside NVRTC, and processes do not.
"""

import ctypes
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from cuda.bindings import nvrtc

from tuner.backends.cuda.kernel import checked
from tuner.backends.mapped import mapped_libraries
from tuner.core.errors import PlanError
from tuner.core.processes import start_module

_thread = threading.local()


def compile_here(source: str, options: list[str]) -> bytes:
    program = checked(nvrtc.nvrtcCreateProgram, source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(str.encode, options)])
        if status:
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize, program))
            nvrtc.nvrtcGetProgramLog(program, log)
            lines = log.decode(errors="replace").strip("\0\n").splitlines()
            errors = [line for line in lines if "error" in line]  # warnings may come first
            raise PlanError(f"the kernel does not compile: {(errors or lines or [status.name])[0]}")
        image = bytearray(checked(nvrtc.nvrtcGetCUBINSize, program))
        checked(nvrtc.nvrtcGetCUBIN, program, image)
        return bytes(image)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_apart(source: str, options: list[str]) -> bytes:
    """Compiles in the calling thread's own helper, which ends when its connection does."""
    # A helper may be killed through no fault of the kernel's, so that gets a second one.
    for _ in range(2):
        try:
            if not hasattr(_thread, "connection"):
                _thread.process, _thread.connection = _start_helper()
            _thread.connection.send((source, options))
            reply: bytes | PlanError = _thread.connection.recv()
            break
        except (EOFError, OSError) as error:
            vars(_thread).clear()
            reply = PlanError(f"the compiler's process failed: {error!r}")
    if isinstance(reply, PlanError):
        raise reply
    return reply


def _start_helper() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        # Left to itself, it might find another NVRTC than the one that names the cache's files.
        arguments = theirs.fileno(), *mapped_libraries("libnvrtc")
        process = start_module(
            __name__, *arguments, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
        )
    return process, ours


def _serve(connection: Connection) -> None:
    while True:
        try:
            connection.send(compile_here(*connection.recv()))
        except PlanError as error:
            connection.send(error)


if __name__ == "__main__":
    for library in sys.argv[2:]:
        ctypes.CDLL(library)
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
