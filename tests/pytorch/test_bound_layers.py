"""Bound layers in an engine's own modules: as the docs show them, compiled, and saved."""

import re

import pytest

from tests import cpp
from tests.standins.results import generate, make_result
from tuner import Runtime, backends, switch_linears
from tuner.core.plans.plan import DEFAULT

torch = cpp.need_extra("torch")

ENGINE = """
    dtype: bf16
    tokens: 3
    layers:
      - {in_features: 128, out_features: 32, quantization: int4}
      - {experts: 8, top_k: 2, hidden_size: 128, intermediate_size: 32}
"""


def test_the_example_in_the_docs(device, write_config, tmp_path, import_file, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
    target = backends.open_backend().target
    generate(write_config(ENGINE), tmp_path, lambda x: make_result(x.problem, DEFAULT), [target])
    torch.manual_seed(0)
    with torch.device(device):
        x, ids = torch.randn(3, 128).bfloat16(), torch.tensor([[0, 7]] * 3, dtype=torch.int32)
        stacks = torch.randn(8, 64, 128).bfloat16() / 8, torch.randn(8, 128, 32).bfloat16()
        scales, shares = torch.rand(32, 1).bfloat16(), torch.rand(3, 2)
        nines = torch.full((32, 16), 0x99999999 - 2**32, dtype=torch.int32)  # each stands for 1
    names = {"my_model": import_file(tmp_path / "model.py"), "hidden": 128, "width": 32}
    names |= {"inner": 32, "checkpoint_tensors": {"weight_packed": nines, "weight_scale": scales}}
    names["checkpoint_tensors"]["weight_shape"] = torch.tensor([32, 128])
    names |= {"x": x, "expert_ids": ids, "expert_weights": shares}
    names |= {"gate_up": stacks[0], "down": stacks[1]}
    blocks = re.findall(r"```python\n(.*?)```", (cpp.ROOT / "docs/engines.md").read_text(), re.S)
    exec(next(block for block in blocks if "rt.bind(" in block), names)

    def expert(index):
        gate, up = (x.float() @ stacks[0][index].float().T).chunk(2, 1)
        return (torch.nn.functional.silu(gate) * up) @ stacks[1][index].float().T

    rights = (
        x.float().sum(1, True) * scales.T,
        shares[:, :1] * expert(0) + shares[:, 1:] * expert(7),
    )
    for got, right in zip((names["y"], names["z"]), rights, strict=True):
        assert (got - right).norm() < 2**-6 * right.norm()
    qkv, moe = names["qkv"], names["moe"]
    both = torch.compile(
        lambda x: (qkv(x), moe(x, ids, shares)), fullgraph=True, backend="aot_eager"
    )
    assert all(map(torch.equal, both(x), (names["y"], names["z"])))


SAVED = """
    dtype: fp32
    tokens: 4
    layers:
      - {name: up, in_features: 16, out_features: 32, epilogue: bias}
      - {name: down, in_features: 32, out_features: 16, beta: 1}
      - {name: head, in_features: 16, out_features: 8}
"""


class Engine(torch.nn.Module):
    """Has two bound layers, one of which writes in place, and an `nn.Linear` to be switched."""

    def __init__(self, rt):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        for name, shape in {"w_up": (32, 16), "bias": (32,), "w_down": (16, 32)}.items():
            self.register_buffer(name, torch.randint(-3, 4, shape, generator=generator).float())
        self.up = rt.bind("up", self.w_up, bias=self.bias)
        self.down = rt.bind("down", self.w_down)
        self.head = torch.nn.Linear(16, 8, bias=False).requires_grad_(False)
        self.head.weight.copy_(self.w_up[:8])

    def forward(self, x):
        return self.head(self.down(self.up(x), out=x + 1))

    def by_pytorch(self, x):
        return ((x @ self.w_up.T + self.bias) @ self.w_down.T + x + 1) @ self.w_up[:8].T


@pytest.fixture
def backend(use_backend, torch_on_cpu, monkeypatch):
    monkeypatch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
    return use_backend()


def test_saved_models_load_in_another_process(backend, write_config, tmp_path, import_file):
    generate(write_config(SAVED), tmp_path)
    table, x = import_file(tmp_path / "model.py"), torch.randint(-3, 4, (4, 16)).float()
    # This is the process's second runtime, and the other process has only one.
    _first, model = Runtime(table), Engine(Runtime(table))
    switch_linears(model, table)
    for strict in (False, True):
        torch.export.save(
            torch.export.export(model, (x,), strict=strict), tmp_path / f"{strict}.pt2"
        )

    def save(graph, inputs):
        """Saves Inductor's code, which a later process calls with no Dynamo, as vLLM does."""
        compiled = torch._inductor.standalone_compile(graph, inputs)
        compiled.save(path=str(tmp_path / "compiled"))
        torch.save((x, model.by_pytorch(x), inputs), tmp_path / "tensors")
        return compiled

    torch.compiler.reset()
    assert torch.equal(torch.compile(model, backend=save, fullgraph=True)(x), model.by_pytorch(x))
    cpp.run_module("tests.pytorch.load_saved", tmp_path, TORCHINDUCTOR_CACHE_DIR=tmp_path / "new")
