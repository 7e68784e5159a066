"""An engine's layer in Inductor's code, which says what its tensors are like."""

import logging

import pytest

from tests.cpp import need_extra
from tests.standins.results import generate, make_result
from tuner import InputError, backends
from tuner.runtime import arrays
from tuner.runtime.tables import load

torch = need_extra("torch")
from tuner.engines.finder import Finder  # noqa: E402

KEYS = {"dtype": "fp16", "in_features": 32, "out_features": 64}


@pytest.fixture
def layer(use_backend, torch_on_cpu, monkeypatch, write_config, tmp_path, import_file):
    use_backend()
    backend = backends.open_backend()
    monkeypatch.setattr(backends, "open_backend", lambda **_: backend)
    monkeypatch.setattr(arrays, "gpu_of", lambda _: 0)
    config = write_config(f"layers: [{KEYS | {'name': 'up', 'tokens': '1..8'}}]")
    generate(config, tmp_path, lambda call: make_result(call.problem), [backend.target])
    finder = Finder(load(import_file(tmp_path / "model.py")), True, False, logging.getLogger())
    torch.compiler.reset()
    return finder.find(KEYS, 8)


def numbers(*shape):
    return torch.randint(-3, 4, shape).half()


def test_each_count_and_layout_of_the_weight_gets_its_own_plan(layer, monkeypatch):
    monkeypatch.setattr(layer, "glance", None)
    both = torch.compile(lambda x, *weights: [layer(x, w, None, None, None) for w in weights])
    weights = numbers(64, 32), numbers(64, 48)[:, :32]
    for tokens in (4, 7, 12):
        x = numbers(tokens, 32)
        assert all(map(torch.equal, both(x, *weights), (x @ w.T for w in weights)))


def test_a_size_that_can_vary_is_checked_at_every_call(layer):
    one = torch.compile(lambda x, w: layer(x, w, None, None, None), dynamic=True)
    x, weight = numbers(4, 32), numbers(64, 32)
    assert torch.equal(one(x, weight), x @ weight.T)
    with pytest.raises(InputError, match=r"needs x to be fp16 \(4, 32\), not fp16 \(4, 48\)"):
        one(numbers(4, 48), numbers(64, 48))
