"""Runs the real source of generated kernels on the CPU, on the fibers of primitives.hpp."""

import ctypes
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from tests import cpp
from tuner.backends.interface import Packing
from tuner.core.files import digest
from tuner.core.plans.header import joined, read_header

HERE = cpp.ROOT / "tests/standins"
# A trap compiles in two thirds of the time of a report. It ends a process with SIGILL.
FLAGS = "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"
# Most kernels run for less time than they would take to optimise.
_FOR_KERNELS = *FLAGS, "-w", "-fPIC", "-fno-exceptions", "-fno-asynchronous-unwind-tables"
# Or libraries would share the static variables of functions with the same name.
_FOR_KERNELS += ("-fno-gnu-unique",)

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
    return source


@cache
def _shared():
    """A folder with the fibers and instructions, and with hopper.hpp precompiled."""

    def build(folder):
        cuda, fibers = cpp.toolkit(13).compile_flags, folder / "fibers.o"
        flags = "-O2", "-fPIC", "-fno-semantic-interposition", "-fno-strict-aliasing", *cuda
        # A shadow stack would refuse to change stacks.
        cpp.gxx(*flags, "-fcf-protection=none", "-c", HERE / "fibers.cpp", "-o", fibers)
        library = "-shared", "-Wl,-Bsymbolic-functions", "-o", folder / "emulator.so"
        # With that pass, g++ 12 drops the call of the integer MMA's `multiply`.
        cpp.gxx(*flags, *FLAGS, "-fno-ivopts", HERE / "instructions.cpp", fibers, *library)
        cpp.gxx(*_FOR_KERNELS, *cuda, HERE / "hopper.hpp", "-o", folder / "hopper.hpp.gch")
        (folder / "kernels").mkdir(exist_ok=True)

    return cpp.once("emulator", build)


def _compile(text, *flags):
    """Returns a shared library, which is compiled once in a test run."""
    shared = _shared()

    def build(folder):
        (source := folder / "kernels.cpp").write_text(for_cpu(text))
        includes = "-I", shared, "-I", HERE, *cpp.toolkit(13).compile_flags, *flags
        library = "-shared", "-Wl,-Bsymbolic", shared / "emulator.so", "-o", folder / "kernels.so"
        cpp.gxx(*_FOR_KERNELS, *includes, "-include", "hopper.hpp", source, *library)

    return cpp.once(f"kernels-{digest(text)}", build) / "kernels.so"


def emulated_kernels(folder):
    """A shared library with those of the `model` in that folder."""
    text = re.sub(
        r'#include "results/kernels/(\w+)\.cuh"',
        lambda line: without_instructions([read_header(folder / "results", line[1])]),
        (folder / "model_kernels.cu").read_text(),
    )
    for space, name in re.findall(r"const void\*>\((with_\w+)::(\w+)\)", text):
        text += f"auto address_of_{name} = gemm_tuned_kernels_model::{space}::{name};\n"
    headers = (folder / "model.hpp").read_text() + (folder / "gemm_tuned.hpp").read_text()
    return _compile(f"// With headers {digest(headers)}\n{text}", "-I", folder)


def build_driver(folder, standin_cuda, with_kernels=True, level="-O1"):
    """drive.cpp, with the kernels of the `model` in that folder."""
    kernels = [emulated_kernels(folder)] if with_kernels else []
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = [level, *FLAGS, *cuda.compile_flags]
    return cpp.build_drive(folder, flags, cuda.link_flags, *kernels)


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

    def take_rendered(self, kernels):
        """Finds these in the folder's model_kernels.cu, which tests of C++ compile anyway."""
        self.libraries |= dict.fromkeys(kernels, ctypes.CDLL(emulated_kernels(self.folder)))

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
            packing = Packing(how.arguments)
            typed = zip(packing.types, packing.values(call, tokens), strict=True)
            values = [kind(value) for kind, value in typed]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            grid = how.blocks_for(tokens), how.threads, how.cluster
            library.emulate(function, *grid, how.shared_bytes, pointers)

        return SimpleNamespace(launch=launch, close=lambda: None)

    def _build(self, kernels):
        """Each kernel gets a link to its library, by which later tests find it."""
        links = {x: _shared() / "kernels" / digest(x.source) for x in kernels}
        if new := [x for x, link in links.items() if not link.exists()]:
            library = _compile(self._source(new))
            for kernel in new:
                with suppress(FileExistsError):
                    links[kernel].symlink_to(library)
        self.libraries |= {x: ctypes.CDLL(link.readlink()) for x, link in links.items()}

    @staticmethod
    def _source(kernels):
        groups = {headers: i for i, headers in enumerate({x.headers for x in kernels})}
        parts = [
            f"namespace with_{i} {{\n{without_instructions(x)}\n}}\n" for x, i in groups.items()
        ]
        parts += [
            f"namespace with_{groups[x.headers]} {{\n{x.instance}\n}}\n"
            f"auto address_of_{x.name} = fibers::enrol(with_{groups[x.headers]}::{x.name});\n"
            for x in kernels
        ]
        return "#define GEMM_TUNED_KERNEL static\n" + "".join(parts)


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
