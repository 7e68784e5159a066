"""Asks the NVIDIA driver what it has.

The Makefile runs this file before anything is installed, so it imports the standard library alone.
It prints the extra that fits, or nothing if there is no GPU, and exits with 3 on a broken driver.
"""

import ctypes
import sys
from pathlib import Path
from typing import NamedTuple

_STUB_LIBRARY, _NO_DEVICE = 34, 100
_SM_COUNT, _MAJOR, _MINOR = 16, 75, 76
_OLDEST_FOR_CUDA_13 = 75


class Gpu(NamedTuple):
    name: str
    capability: int  # 90 for sm_90
    sm_count: int


class Driver(NamedTuple):
    cards: tuple[Gpu, ...] = ()
    version: int = 0  # the newest CUDA that it runs: 13000 for 13.0
    trouble: str = ""  # why there are no cards
    broken: bool = False

    @property
    def cuda_major(self) -> int:
        """Returns the newest CUDA, of those supported, that runs on every card."""
        modern = all(card.capability >= _OLDEST_FOR_CUDA_13 for card in self.cards)
        return 13 if self.version >= 13000 and modern else 12

    @property
    def extra(self) -> str:
        return f"cuda{self.cuda_major}"


def probe() -> Driver:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if Path("/dev/nvidiactl").exists():
            return Driver(trouble=f"the NVIDIA driver is broken: {error}", broken=True)
        return Driver(trouble="no GPU: no NVIDIA driver is installed")

    status = cuda.cuInit(0)
    if status in (_NO_DEVICE, _STUB_LIBRARY):
        return Driver(trouble="no GPU: the NVIDIA driver sees no device")
    if status:
        reason = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(reason))
        words = (reason.value or b"unknown error").decode()
        return Driver(trouble=f"the NVIDIA driver is broken: {words} ({status})", broken=True)

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(cuda, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def card(device: int) -> Gpu:
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major, minor, sm_count = (
            ask("cuDeviceGetAttribute", which, device) for which in (_MAJOR, _MINOR, _SM_COUNT)
        )
        return Gpu(name.value.decode(), 10 * major + minor, sm_count)

    version = ask("cuDriverGetVersion")
    if version < 12000:
        return Driver(trouble="the NVIDIA driver is too old: it must run CUDA 12", broken=True)
    cards = tuple(card(ask("cuDeviceGet", i)) for i in range(ask("cuDeviceGetCount")))
    return Driver(cards, version, "" if cards else "no GPU: the NVIDIA driver sees no device")


if __name__ == "__main__":
    found = probe()
    if found.broken:
        print(f"error: {found.trouble}", file=sys.stderr)
        sys.exit(3)
    print(found.extra if found.cards else "")
