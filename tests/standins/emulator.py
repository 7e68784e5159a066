"""Runs the real source of generated kernels on the CPU, on the fibers of primitives.hpp."""

import ctypes
import re
from dataclasses import replace
from types import SimpleNamespace

from tests import cpp
from tuner.core.plans.header import joined, read_header

# A fortified longjmp would refuse to change stacks.
FLAGS = "-O1", "-U_FORTIFY_SOURCE", "-fsanitize=alignment,bounds", "-fno-sanitize-recover"


# The stand-ins have their own version of each header of instructions.
INSTRUCTIONS = {path.stem for path in (cpp.ROOT / "templates/kernels/ptx").glob("*.cuh")}


def without_instructions(headers):
    return joined(x for x in headers if x.stem not in INSTRUCTIONS)


def for_cpu(source):
    for pattern, instead in {
        r" __global__| GEMM_TUNED_CLUSTER\(\d+\)": "",
        r"extern __shared__ (?:__align__\(1024\) )?(\w+) (\w+)\[\];": (
            r"\1* \2 = (\1*)fibers::dynamic_shared;"
        ),
        r"reinterpret_cast<const void\*>\((?=with_)": "fibers::enrol(",
    }.items():
        source = re.sub(pattern, instead, source)
    return f'#include "hopper.hpp"\n{source}'


def _compile(source, *flags):
    includes = "-I", cpp.ROOT / "tests/standins", *cpp.toolkit(13).compile_flags
    cpp.gxx(*FLAGS, "-w", *includes, source, *flags)


def emulated_kernels(folder):
    """An object file with those of the `model` in that folder."""
    source, kernels = folder / "emulated.cpp", folder / "emulated.o"
    text = re.sub(
        r'#include "results/kernels/(\w+)\.cuh"',
        lambda line: without_instructions([read_header(folder / "results", line[1])]),
        (folder / "model_kernels.cu").read_text(),
    )
    source.write_text(for_cpu(text))
    _compile(source, "-c", "-o", kernels)
    return kernels


def build_driver(folder, standin_cuda):
    """drive.cpp, with the kernels of the `model` in that folder."""
    kernels = emulated_kernels(folder)
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = [*FLAGS, *cuda.compile_flags]
    return cpp.build_drive(folder, flags, ["-rdynamic", *cuda.link_flags], kernels)


class Emulator:
    """A backend's compiler. In a recording, a launch takes `microseconds(launch)`."""

    architecture = 90

    def __init__(self, blas, folder, microseconds=lambda launch: 1):
        self.blas, self.folder, self.microseconds = blas, folder, microseconds
        self.waiting, self.libraries = [], {}

    def start(self, kernels):
        self.waiting += kernels

    def cancel(self, kernels):
        pass

    look_ahead = cancel

    def load(self, kernel):
        if kernel not in self.libraries:
            self._build({kernel, *self.waiting} - self.libraries.keys())
        library = self.libraries[kernel]
        function = ctypes.c_void_p.in_dll(library, f"address_of_{kernel.name}")

        def launch(how, call, tokens):
            if self.blas.device.capture is not None:
                self.blas.device.capture.append((kernel, self.microseconds(how), call))
                return
            self.blas.launched.append((kernel, call))
            values = [kind(value) for value, kind in zip(*call.packed(how, tokens), strict=True)]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            grid = how.blocks_for(tokens), how.threads, how.cluster
            library.emulate(function, *grid, how.shared_bytes, pointers)

        return SimpleNamespace(launch=launch, close=lambda: None)

    def _build(self, kernels):
        groups = {headers: i for i, headers in enumerate({x.headers for x in kernels})}
        parts = [
            f"namespace with_{i} {{\n{without_instructions(x)}\n}}\n" for x, i in groups.items()
        ]
        parts += [
            f"namespace with_{groups[x.headers]} {{\n{x.instance}\n}}\n"
            f"auto address_of_{x.name} = fibers::enrol(with_{groups[x.headers]}::{x.name});\n"
            for x in kernels
        ]
        source = self.folder / f"kernels{len(self.libraries)}.cpp"
        source.write_text(for_cpu("#define GEMM_TUNED_KERNEL static\n" + "".join(parts)))
        _compile(source, "-shared", "-fPIC", "-o", source.with_suffix(".so"))
        self.libraries |= dict.fromkeys(kernels, ctypes.CDLL(source.with_suffix(".so")))


def emulated(backend, folder, **keywords):
    return replace(backend, compiler=Emulator(backend.blas, folder, **keywords))


def mutated(launch, right, wrong):
    """Returns the launch with a fault planted in its kernel's source."""
    kernel = launch.kernel
    assert right in kernel.source
    headers = tuple(replace(x, text=x.text.replace(right, wrong)) for x in kernel.headers)
    kernel = replace(kernel, headers=headers, instance=kernel.instance.replace(right, wrong))
    instance = kernel.instance.replace(kernel.name, kernel.true_name)
    return replace(launch, kernel=replace(kernel, name=kernel.true_name, instance=instance))
