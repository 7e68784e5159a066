"""Writes the named cases into a folder, or all that are available. Those already there are kept."""

import argparse
import gc
import multiprocessing
import os
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from tests.packing.written import CASES, LIBRARIES, available, twin_of

# The models are too small to gain from a GPU, from threads or from compiling.
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "TORCH_COMPILE_DISABLE": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}


def write(library, names, folder):
    """A case is moved into place when it is whole, after its twin."""
    if path := LIBRARIES[library].path:
        sys.path.insert(0, str(path))
    module = import_module(f"tests.packing.written.by_{library}")
    # The libraries collect garbage often, and would go through all that is imported each time.
    gc.freeze()
    for name in names:
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            # Some libraries leave logs in the working directory.
            os.chdir(scratch)
            module.write(name, made := Path(scratch) / name)
            os.chdir(folder)
            shutil.rmtree(twin_of(folder / name), ignore_errors=True)
            twin_of(made).rename(twin_of(folder / name))
            made.rename(folder / name)


def write_apart(library, names, folder):
    """Several of the libraries patch transformers, so each has a process of its own."""
    with FileLock(folder / f".{library}.lock"):
        if absent := [x for x in names if not (folder / x).exists()]:
            # They all need PyTorch, so they inherit it.
            import_module("torch._dynamo")
            # transformers notes what is installed as it is imported, so those in build/ go first.
            if not LIBRARIES[library].path:
                import_module("tests.packing.written.models")
            arguments = library, absent, folder
            process = multiprocessing.get_context("fork").Process(target=write, args=arguments)
            process.start()
            process.join()


def main():
    parser = argparse.ArgumentParser("python -m tests.packing.written", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(CASES))
    given = parser.parse_args()
    for name in given.names:
        if name not in CASES:
            parser.error(f"there is no case {name}")
        if not LIBRARIES[CASES[name].library].is_installed:
            parser.error(f"{name} needs {CASES[name].library}, which is not installed")
    folder = given.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    wanted = list(dict.fromkeys(given.names or available()))
    os.environ |= ENVIRONMENT
    gc.set_threshold(100_000)
    for library in sorted(LIBRARIES, key=lambda x: not LIBRARIES[x].path):
        if names := [x for x in wanted if CASES[x].library == library]:
            write_apart(library, names, folder)
    gc.freeze()
    if failed := [x for x in wanted if not (folder / x).exists()]:
        sys.exit(f"Not written: {', '.join(failed)}")


if __name__ == "__main__":
    main()
