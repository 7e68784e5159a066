"""For quantised models: the emulator, or the card if there is one, and a table for either."""

import pytest

from tests.cpp import need_extra
from tests.standins.emulator import emulated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tests.standins.results import beaten, generate
from tuner import backends
from tuner.backends.runner import default_kernels
from tuner.core.plans.plan import kernels_of
from tuner.core.tokens import Counts
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.models import draft_model
from tuner.importers.models.deployment import ModelOptions, deploy
from tuner.kernels.linear import rounded, small_batch

AS_IT_IS, ROUNDED, UNTUNED = 2, 16, 5  # token counts


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, emulator, monkeypatch):
    torch = need_extra("torch")
    if request.param == "cpu":
        request.getfixturevalue("torch_on_cpu")
        monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    torch.compiler.reset()
    with torch.no_grad():
        yield request.param


@pytest.fixture
def table_for(device, tmp_path, import_file):
    """Imports a checkpoint, and gives its layers kernels of ours."""
    backend = backends.open_backend()

    def result_of(call):
        if not (p := call.problem).is_quantised:
            return None
        request = request_for(p, backend.compiler.architecture)
        rounds = p.n == ROUNDED and rounded.applies(p, request.architecture)
        family = rounded if rounds else small_batch
        plan = family.plan(request, family.variants(request)[0])
        backend.compiler.start([*kernels_of(plan), *default_kernels(p, 32 << 20)])
        return beaten(p, plan)

    def make(folder, counts=(AS_IT_IS, ROUNDED)):
        tokens = tuple(Counts(n, n) for n in counts)
        draft = draft_model(deploy(Checkpoint(str(folder)), ModelOptions()), tokens)
        (tmp_path / "model.yaml").write_text(draft.text())
        generate(tmp_path / "model.yaml", tmp_path, result_of, [backend.target])
        return import_file(tmp_path / "model.py")

    return make
