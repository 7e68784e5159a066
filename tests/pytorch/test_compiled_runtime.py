"""`Runtime.linear` and `experts` in an engine's own modules, on the emulator and on the card.

Other tests check eager calls against a reference. These check that compiled ones give their bits.
"""

import gc

import pytest

from tests.cpp import need_extra
from tests.standins.results import generate
from tuner import InputError, Packed, Runtime, backends
from tuner.backends.runner import Runner
from tuner.runtime.layer import by_handle

torch = need_extra("torch")

CONFIG = """
    dtype: bf16
    tokens: 3
    x-sizes: &sizes {in_features: 128, out_features: 32}
    layers:
      - {<<: *sizes, name: plain}
      - {<<: *sizes, name: gate, epilogue: bias_swiglu}
      - {<<: *sizes, name: wide, out_dtype: fp32, ldy: 40}
      - {<<: *sizes, name: residual, residual: true}
      - {<<: *sizes, name: adds, beta: 1}
      - {<<: *sizes, name: int4, quantization: int4, zero_points: true, epilogue: swiglu}
      - {<<: *sizes, name: fp8, quantization: fp8_block}
      - {name: moe, experts: 3, top_k: 2, hidden_size: 128, intermediate_size: 32,
         quantization: mxfp4}
"""


class Layers(torch.nn.Module):
    def __init__(self, rt):
        super().__init__()
        self.rt = rt
        self.weight = torch.nn.Parameter(torch.randn(32, 128).bfloat16())
        self.bias = torch.nn.Parameter(torch.randn(32).bfloat16())
        self.fp8 = Packed(
            "fp8_block", self.weight.to(torch.float8_e4m3fn).detach(), torch.rand(1, 1)
        )
        self.register_buffer("nibbles", torch.randint(256, (32, 64), dtype=torch.uint8))
        self.register_buffer("scales", torch.rand(32, 1).bfloat16() / 8)
        self.register_buffer("zeros", torch.randint(16, (32, 1), dtype=torch.uint8))
        self.stacks = [
            Packed(
                "mxfp4",
                torch.randint(256, (3, out, in_ // 2), dtype=torch.uint8),
                torch.full((3, out, in_ // 32), 123, dtype=torch.uint8),
            )
            for out, in_ in ((64, 128), (128, 32))
        ]

    def forward(self, x):
        rt, x = self.rt, -x
        y = rt.linear("plain", x, self.weight)
        shares, ids = y[..., :3].float().topk(2)
        kept, total = y + 1, y + 2
        rt.linear("residual", x, self.weight, residual=kept, out=kept)
        rt.linear("adds", x, self.weight, out=total)
        return (
            *(y, kept, total),
            rt.linear("gate", x, self.weight, bias=self.bias),
            rt.linear("wide", x, self.weight) * 2,
            rt.linear("residual", x, self.weight, residual=y),
            rt.linear("int4", x, Packed("int4", self.nibbles, self.scales, self.zeros)),
            rt.linear("fp8", x, self.fp8),
            rt.experts("moe", x, ids.int(), shares, *self.stacks),
        )


@pytest.fixture
def model(device, write_config, tmp_path, import_file, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
    generate(write_config(CONFIG), tmp_path, lambda _: None, [backends.open_backend().target])
    torch.manual_seed(0)
    with torch.device(device):
        return Layers(Runtime(import_file(tmp_path / "model.py"), mode="off"))


def x_of(model, *rows):
    return torch.randn(*rows, 128, device=model.weight.device).bfloat16()


def assert_equal(got, expected):
    assert all(y.any() and y.isfinite().all() for y in expected)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_one_graph_serves_every_token_count(model):
    compiled, x = torch.compile(model, fullgraph=True), x_of(model, 2, 3)
    torch._dynamo.mark_dynamic(x, 1)
    assert_equal(compiled(x), model(x))
    torch.testing.assert_close(compiled(x)[0], torch.nn.functional.linear(-x, model.weight))
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in (x_of(model, 2, 5), x_of(model, 2, 16)):
            assert_equal(compiled(x), model(x))


def test_autograd_does_not_see_the_calls(model):
    x = x_of(model, 3).requires_grad_()
    with torch.enable_grad():
        outputs = torch.compile(model, fullgraph=True, backend="aot_eager")(x)
    assert not any(y.requires_grad for y in outputs)


def test_a_compiled_call_is_checked_as_an_eager_one(model):
    rt, x = model.rt, x_of(model, 3)
    call = torch.compile(lambda name, x: rt.linear(name, x, model.weight), backend="aot_eager")
    with pytest.raises(InputError, match=r"plain needs x to be bf16 \(3, 128\), not fp32"):
        call("plain", x.float())
    with pytest.raises(InputError, match="no linear layer is named 'moe'"):
        call("moe", x)
    rt.close()
    with pytest.raises(InputError, match="this runtime is closed"):
        call("plain", x)


def test_each_runtime_gets_its_own_calls_and_may_be_dropped(model, tmp_path, import_file):
    other, x = Runtime(import_file(tmp_path / "model.py"), mode="off"), x_of(model, 3)
    call = torch.compile(lambda rt: rt.linear("plain", x, model.weight), backend="eager")
    call(model.rt)
    assert other.last_call().reason == "nothing has run"
    call(other)
    assert other.last_call().reason.endswith("the default ran")
    alive = len(by_handle)
    del other
    gc.collect()
    assert len(by_handle) < alive


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_inductors_own_cuda_graphs(model, monkeypatch):
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for x in [x_of(model, 3) for _ in range(4)]:
        assert_equal(compiled(x), model(x))
    expected = model(x)
    monkeypatch.setattr(Runner, "launch", None)  # a replay makes no call
    assert_equal(compiled(x), expected)
