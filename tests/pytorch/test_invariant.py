"""Switched experts under `batch_invariant`, where transformers gets no call."""

import pytest

from tests.cpp import need_extra

torch = need_extra("torch")

from tests.kernels.invariant import generate_invariant  # noqa: E402
from tests.pytorch.test_experts import CONFIGS, experts_of, mixtures, routed  # noqa: E402
from tuner import NotTunedError, backends, switch_linears  # noqa: E402

SIZES = {"experts": 4, "top_k": 2, "hidden_size": 64, "intermediate_size": 32}


@pytest.mark.filterwarnings("ignore:a switched layer was run untuned")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_count_that_is_not_listed_has_the_same_bits(device, with_bands, tmp_path, import_file):
    layers = [SIZES | {"name": "experts", "dtype": "bf16"}]
    generate_invariant(tmp_path, backends.open_backend().target, layers, 3)
    switch_linears(model := mixtures.build(CONFIGS["qwen"]()), import_file(tmp_path / "model.py"))
    inputs, experts = routed(3), experts_of(model)
    assert torch.equal(experts(*(x[:2] for x in inputs)), experts(*inputs)[:2])
    with torch.enable_grad(), pytest.raises(NotTunedError, match="needs a gradient"):
        experts(inputs[0].requires_grad_(), *inputs[1:])
