"""Starts a compiled kernel as its launch describes. `launch.hpp` does the same in C++."""

import ctypes
import struct
import weakref
from typing import Any

from cuda.bindings import driver

from tuner.backends.interface import Arguments, Packing
from tuner.core.errors import PlanError
from tuner.core.plans.launch import Launch

_MOST_PREPARED = 256  # equal launches may be other objects without end
_SLOT = 8  # bytes
_FORMATS = {ctypes.c_void_p: "Q", ctypes.c_float: "f4x", ctypes.c_int: "i4x"}


class _Prepared:
    """A launch's config, and a slot for each argument. The bindings take microseconds to pack."""

    def __init__(self, launch: Launch, config: Any) -> None:
        self.launch, self.config, self.stream = launch, config, -1  # it keeps the launch's id taken
        self.packing = Packing(launch.arguments)
        types: tuple[Any, ...] = self.packing.types
        self.fill = struct.Struct("=" + "".join(_FORMATS[x] for x in types)).pack_into
        self.values = (ctypes.c_uint64 * len(types))()
        first = ctypes.addressof(self.values)
        self._pointers = (ctypes.c_void_p * len(types))(
            *range(first, first + _SLOT * len(types), _SLOT)
        )
        self.address = ctypes.addressof(self._pointers)


class CudaKernel:
    def __init__(self, image: bytes, name: str, idle: list[Any]) -> None:
        """`idle` has this image's modules that were dropped while loaded, and may get this one."""
        try:
            self._module = idle.pop()
        except IndexError:
            self._module = checked(driver.cuModuleLoadData, image)
        self._finalizer = weakref.finalize(self, idle.append, self._module)
        self._function = checked(driver.cuModuleGetFunction, self._module, name.encode())
        self._prepared: dict[int, _Prepared] = {}  # by the launch's id, which is quick to hash
        self._shared_bytes = 0

    def launch(self, launch: Launch, call: Arguments, tokens: int) -> None:
        """Callers take turns. The driver has copied the arguments by the time it returns."""
        if not (ready := self._prepared.get(id(launch))):
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()
            ready = self._prepared[id(launch)] = _Prepared(launch, self._configure(launch))
        ready.fill(ready.values, 0, *ready.packing.values(call, tokens))
        if ready.stream != call.stream:
            ready.stream = ready.config.hStream = call.stream
        if launch.grain:
            ready.config.gridDimX = launch.blocks_for(tokens)
        checked(driver.cuLaunchKernelEx, ready.config, self._function, ready.address, 0)

    def close(self) -> None:
        self._finalizer.detach()
        driver.cuCtxSynchronize()  # a launch may still be running
        driver.cuModuleUnload(self._module)

    def _configure(self, launch: Launch) -> Any:
        if launch.shared_bytes > self._shared_bytes:  # a block gets 48 KiB unless it asks
            most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute, self._function, most, launch.shared_bytes)
            self._shared_bytes = launch.shared_bytes
        attributes = []
        if launch.cluster > 1:
            cluster = driver.CUlaunchAttribute()
            cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = cluster.value.clusterDim
            size.x, size.y, size.z = launch.cluster, 1, 1
            attributes.append(cluster)
        if launch.overlap:
            names, early = driver.CUlaunchAttributeID, driver.CUlaunchAttribute()
            early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            attributes.append(early)
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
        config.sharedMemBytes = launch.shared_bytes
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config


def checked(function: Any, *arguments: object) -> Any:
    status, *answers = function(*arguments)
    if status:
        raise PlanError(f"{function.__name__} failed with {status.name}")
    return answers[0] if answers else None
