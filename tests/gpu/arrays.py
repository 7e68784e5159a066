"""Puts a view of host memory on the GPU with the same strides, and brings it back."""

import numpy as np


class Cupy:
    @staticmethod
    def to_device(memory, offset, view):
        import cupy

        start = cupy.asarray(memory.view(np.uint8)).data + offset * view.itemsize
        return cupy.ndarray(view.shape, view.dtype, start, view.strides)

    @staticmethod
    def to_host(array):
        import cupy

        size = array.itemsize + sum(
            (n - 1) * x for n, x in zip(array.shape, array.strides, strict=True)
        )
        memory = cupy.ndarray(size, np.uint8, array.data).get()
        return np.ndarray(array.shape, array.dtype, memory, 0, array.strides)


class Torch:
    @staticmethod
    def to_device(memory, offset, view):
        import torch

        whole = torch.from_numpy(memory.view(np.uint8)).cuda().view(getattr(torch, view.dtype.name))
        return whole.as_strided(view.shape, [x // view.itemsize for x in view.strides], offset)

    @staticmethod
    def to_host(tensor):
        import torch

        return tensor.cpu().to(torch.complex128 if tensor.is_complex() else torch.float64).numpy()
