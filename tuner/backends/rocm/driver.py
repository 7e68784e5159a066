"""Finds ROCm, and asks its runtime what it has.

The Makefile runs this file before anything is installed, so it imports the standard library alone.
It prints the extra, or nothing if there is no GPU, and exits with 3 on a broken install.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import NamedTuple

# As ROCm 7 names them, each after those that it needs.
HIP, HIPBLASLT, ROCBLAS = LIBRARIES = "libamdhip64.so.7", "libhipblaslt.so.1", "librocblas.so.5"
KERNEL_DRIVER = Path("/dev/kfd")
hipErrorNoDevice = 100


class hipDeviceProp_t(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("_first", ctypes.c_char * 132),
        ("multiProcessorCount", ctypes.c_int),
        ("_second", ctypes.c_char * 224),
        ("l2CacheSize", ctypes.c_int),
        ("_third", ctypes.c_char * 540),
        ("gcnArchName", ctypes.c_char * 256),
        ("_last", ctypes.c_uint64 * 7),
    )


class AmdGpu(NamedTuple):
    name: str
    architecture: str  # such as gfx942
    compute_units: int
    l2_bytes: int


class AmdDriver(NamedTuple):
    cards: tuple[AmdGpu, ...] = ()
    trouble: str = ""  # why there are no cards
    broken: bool = False
    extra: str = "rocm"


def roots() -> list[Path]:
    """Lists where ROCm may be installed."""
    named = (os.environ.get(name) for name in ("ROCM_PATH", "ROCM_HOME"))
    return [Path(root) for root in (*named, "/opt/rocm") if root]


def library(name: str) -> ctypes.CDLL:
    """Opens the copy that is loaded, or else the loader's choice, or else an installed ROCm's."""
    try:
        return ctypes.CDLL(name)
    except OSError:
        if paths := [path for folder in _folders() if (path := folder / name).exists()]:
            return ctypes.CDLL(str(paths[0]))
        raise


def probe() -> AmdDriver:
    try:
        hip = library(HIP)
    except OSError as error:
        return _without_runtime(error)
    hip.hipGetErrorString.restype = ctypes.c_char_p

    count = ctypes.c_int()
    status = hip.hipGetDeviceCount(ctypes.byref(count))
    if status == hipErrorNoDevice or not (status or count.value):
        if KERNEL_DRIVER.exists() and not os.access(KERNEL_DRIVER, os.R_OK | os.W_OK):
            return _broken(f"this user cannot open {KERNEL_DRIVER}; join the `render` group")
        return AmdDriver(trouble="no GPU: ROCm sees no device")

    cards = []
    for index in range(count.value):
        card = hipDeviceProp_t()
        status = status or hip.hipGetDevicePropertiesR0600(ctypes.byref(card), index)
        # The libraries choose their kernels by what comes before features such as `:xnack-`.
        architecture = card.gcnArchName.decode().partition(":")[0]
        name = card.name.decode(errors="replace")
        cards.append(AmdGpu(name, architecture, card.multiProcessorCount, card.l2CacheSize))
    if status:
        return _broken(f"{hip.hipGetErrorString(status).decode()} ({status})")

    try:
        for name in LIBRARIES:
            library(name)
    except OSError as error:
        return _broken(f"{error}; install rocBLAS and hipBLASLt from ROCm 7")
    return AmdDriver(tuple(cards))


def _without_runtime(error: OSError) -> AmdDriver:
    """Any desktop with AMD graphics has the kernel's driver, so that alone is not a fault."""
    if not KERNEL_DRIVER.exists():
        return AmdDriver(trouble="no GPU: no AMD driver is loaded")
    others = [path for folder in _folders() for path in sorted(folder.glob("libamdhip64.so.*"))]
    if not others:
        return AmdDriver(trouble="no GPU: an AMD driver is loaded, but ROCm 7 is not installed")
    if any(path.name == HIP for path in others):
        return _broken(str(error))
    return _broken(f"it must be version 7, which {others[0]} is not")


def _folders() -> list[Path]:
    return [root / "lib" for root in roots()]


def _broken(reason: str) -> AmdDriver:
    return AmdDriver(trouble=f"ROCm is broken: {reason}", broken=True)


if __name__ == "__main__":
    found = probe()
    if found.broken:
        print(f"error: {found.trouble}", file=sys.stderr)
        sys.exit(3)
    print(found.extra if found.cards else "")
