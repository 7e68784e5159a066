"""The example's engine on the table that ships for it. tests/pytorch has the rules."""

import gc

import pytest

from tests.cpp import need_extra
from tuner import use_tables

pytestmark = pytest.mark.gpu
torch = need_extra("torch")
need_extra("transformers")
from benchmarks.pytorch_step import kernels_of  # noqa: E402
from examples.decoder import Decoder, Engine, Sizes  # noqa: E402
from generated import engine as tables  # noqa: E402

LAYERS = 2


def test_the_report_agrees_with_the_profiler_and_the_graphs_outlive_it(backend):
    fitting = [x for x in tables.tables if vars(x.target) == vars(backend.target)]
    if not fitting:
        pytest.skip("no table for this card: gemm-tuner tune configs/engine.yaml --cublas torch")
    with torch.device("cuda"):
        model = Decoder(sizes := Sizes(layers=LAYERS, batches=(1, 2, 16, 64)))
    plain, tuned = Engine(model), Engine(model)
    plain.capture_graphs()
    with torch.compiler.set_stance("fail_on_recompile"), use_tables(tables) as usage:
        tuned.capture_graphs()
    gc.collect()

    calls = 4 * LAYERS + 1
    assert (usage.ran, usage.left["no row has this problem"]) == (3 * calls, calls)
    for batch in sizes.batches:
        rows = [row for row in fitting[0].rows if row.last_tokens == batch and row.steps]
        wanted = [
            x.steps[0].kernel for x in rows for _ in range(1 if x.layer == "head" else LAYERS)
        ]
        for engine, expected in ((plain, []), (tuned, wanted)):
            names = (name for name, _ in kernels_of(engine.graphs[batch]))
            ours = [name for name in names if name.startswith(("small_batch", "pipeline"))]
            assert sorted(ours) == sorted(expected)
        tokens = torch.randint(sizes.vocabulary, (batch,), device="cuda")
        theirs, ours = (x.step(tokens, tokens % sizes.context).float() for x in (plain, tuned))
        assert (ours - theirs).norm() < 2**-6 * theirs.norm()
