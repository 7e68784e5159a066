"""Has a Hopper card run as an older one would: with its instructions and its shared memory.

The library stays the card's own, so a plan that calls it says nothing of the older card.
"""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks import tables
from tuner import Runtime, backends
from tuner.config import load_config
from tuner.core.errors import PlanError
from tuner.core.plans.header import Header
from tuner.kernels.cards import shared_bytes
from tuner.render import render
from tuner.render.tables import build_tables
from tuner.results.sources import Headers
from tuner.tuning.scopes import scope_of
from tuner.tuning.sweep import sweep

OUT = Path("build/older_cards")


def runtime_as(architecture, config, counts):
    """Tunes a config's named layers at those of their counts, with no plan that calls cuBLAS."""
    backend, model = posing_as(backends.open_backend(), architecture), load_config(config)
    results = {}
    for p in (x.problem for x in model.calls if x.problem.n in counts.get(x.layer, ())):
        scope = replace(scope_of(p), without=("widened",))
        result = sweep(p, backend, model.conditions.at(p), scope=scope)
        results[result.key] = result
    rendered = render(model, build_tables(model, {backend.target: results}, allow_untuned=True))
    (out := OUT / str(architecture)).mkdir(parents=True, exist_ok=True)
    for name, text in rendered.files.items():
        (out / name).write_text(text)
    Headers(out / "results").write(rendered.headers)
    with patch.object(backends, "open_backend", lambda *_: backend):
        return Runtime(tables.imported(model.name, out), mode="insist")


def posing_as(backend, architecture):
    """Its target has a name that no card has, so no real one takes its results for its own."""
    name = f"{backend.target.device} posing as sm_{architecture}"
    target = replace(backend.target, device=name, architecture=f"sm_{architecture}")
    return replace(backend, target=target, compiler=OlderCompiler(backend.compiler, architecture))


def as_on(kernel, architecture):
    """The kernels choose their instructions by this macro alone."""
    macro = Header("older_card", f"#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {architecture}0\n")
    instance = kernel.instance.replace(kernel.name, name := f"{kernel.name}_as_{architecture}")
    return replace(kernel, name=name, headers=(macro, *kernel.headers), instance=instance)


class OlderCompiler:
    def __init__(self, real, architecture):
        self._real, self.architecture = real, architecture

    def start(self, kernels):
        self._real.start(self._posing(kernels))

    def look_ahead(self, kernels):
        self._real.look_ahead(self._posing(kernels))

    def cancel(self, kernels):
        self._real.cancel(self._posing(kernels))

    def load(self, kernel):
        if kernel.architecture > self.architecture:
            raise PlanError(f"{kernel.name} needs {kernel.built_for}")
        loaded = self._real.load(as_on(kernel, self.architecture))

        def launch(how, call, tokens):
            if how.shared_bytes > shared_bytes(self.architecture):
                raise PlanError(f"{kernel.name} needs more shared memory than the card has")
            loaded.launch(how, call, tokens)

        return SimpleNamespace(launch=launch, close=loaded.close)

    def _posing(self, kernels):
        return (as_on(x, self.architecture) for x in kernels)
