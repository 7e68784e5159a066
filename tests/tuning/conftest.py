import pytest

from tests.standins.emulator import emulated
from tests.standins.gpu import make_backend
from tests.standins.library import Library
from tests.tuning.fp8 import KERNEL_US
from tuner import backends
from tuner.tuning.families import BREADTH, FamilyBreadth


@pytest.fixture(scope="module")
def fp8_emulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulated")
    return emulated(make_backend(), folder, microseconds=lambda x: KERNEL_US.get(x.kernel.stem, 1))


@pytest.fixture
def fp8_backend(fp8_emulator, use_backend, monkeypatch):
    """With one variant from each family, since the emulator is slow to compile."""
    use_backend()
    monkeypatch.setattr(backends, "open_backend", lambda *_: fp8_emulator)
    monkeypatch.setattr(fp8_emulator.blas, "library", Library())
    for effort in BREADTH:
        monkeypatch.setitem(BREADTH, effort, FamilyBreadth(shortlist=1, reserves=0, neighbours=0))
    return fp8_emulator
