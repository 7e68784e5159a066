"""The command line, on a stand-in GPU that runs the toy's real source and finds it fastest."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.standins.emulator import Emulator
from tests.standins.gpu import has_no_pipelines, make_backend
from tests.standins.library import H100, Library
from tests.standins.workers import ThreadWorker
from tuner import backends, cli
from tuner.cli.common import gpus
from tuner.tuning import requests

backend = make_backend(Library(kernel_us=lambda _: 6))
emulator = Emulator(backend.blas, Path.cwd(), lambda launch: 64 / launch.threads)
usual = backend.compiler


class Compiler:
    architecture, cancel, look_ahead = usual.architecture, usual.cancel, usual.look_ahead

    def start(self, kernels):
        emulator.start([kernel for kernel in kernels if kernel.stem == "toy"])

    def load(self, kernel):
        return (emulator if kernel.stem == "toy" else usual).load(kernel)


backends.open_backend = lambda *_: replace(backend, compiler=Compiler())
gpus.ProcessWorker, requests.measure_card = ThreadWorker, lambda *_: H100
has_no_pipelines(pytest.MonkeyPatch())
cli.main()
