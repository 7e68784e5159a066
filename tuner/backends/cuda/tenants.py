"""Asks NVML, which comes with the driver, how many processes compute on a GPU."""

import ctypes
from functools import cache


def process_count(pci_bus_id: str) -> int:
    """Counts the processes on a GPU, or returns 0 where that cannot be told."""
    nvml, device, count = _nvml(), ctypes.c_void_p(), ctypes.c_uint(0)
    if nvml and not nvml.nvmlDeviceGetHandleByPciBusId_v2(
        pci_bus_id.encode(), ctypes.byref(device)
    ):
        # With no room for the list it fails, but gives the list's length.
        nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, ctypes.byref(count), None)
    return count.value


@cache
def _nvml() -> ctypes.CDLL | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if nvml.nvmlInit_v2() else nvml
