"""Loads what `test_bound_layers.py` saved in a folder, in a process that has traced nothing."""

import sys
from pathlib import Path

import pytest
import torch

import tuner.pytorch

folder = Path(sys.argv[1])
programs = [torch.export.load(folder / f"{strict}.pt2").module() for strict in (False, True)]
compiled = torch._inductor.CompiledArtifact.load(path=str(folder / "compiled"))
x, right, inputs = torch.load(folder / "tensors")
with pytest.raises(tuner.TunerError, match="make its `Runtime`"):
    programs[0](x)

from tests.standins.gpu import make_backend  # noqa: E402

backend, patch = make_backend(), pytest.MonkeyPatch()
patch.setattr("tuner.backends.open_backend", lambda *_: backend)
patch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
patch.setattr("tuner.pytorch.launch.is_on_gpu", lambda _: True)
patch.setattr("tuner.pytorch.launch.LONG_US", 0)
torch._C._cuda_getCurrentRawStream, torch._C._cuda_isCurrentStreamCapturing = lambda _: 0, bool
sys.path.insert(0, str(folder))
table = __import__("model")

rt = tuner.Runtime(table, mode="require")
assert all(torch.equal(program(x), right) for program in programs)
assert len(backend.blas.launched) == 4  # An exported `nn.Linear` is PyTorch's own.
switched = tuner.switch_linears(torch.nn.Linear(16, 8, bias=False), table)
assert torch.equal(compiled(*inputs)[0], right)
assert len(backend.blas.launched) == 7 and switched.usage.ran == 1
