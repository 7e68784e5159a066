"""The pipeline family's shapes, and `overlap` from the config to the launch."""

import random
import re

import pytest

from tests import cpp
from tests.kernels import generate_awkward
from tests.kernels.large import large_shapes
from tests.standins.gpu import TARGET
from tests.standins.library import H100, Library, request_for
from tuner import InputError
from tuner.config import load_config
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Problem
from tuner.kernels.linear import pipeline
from tuner.results.store import Store

LAYER = "- {name: up, in_features: 256, out_features: 32, tokens: 2}"


def test_the_awkward_kernels_cover_each_part_of_the_template(tmp_path):
    plans = generate_awkward(tmp_path)
    ours = [(p, plan.launches[0]) for p, plan in plans.items() if plan.family == "pipeline"]
    kinds = {(p.transa, p.epilogue.is_gated) for p, _ in ours}
    assert len(kinds) == 4 and {x.overlap for _, x in ours} == {False, True}
    assert {1, 2, 4} <= {x.cluster for _, x in ours} and {256, 384} <= {x.threads for _, x in ours}
    assert {x.cluster > 1 for p, x in ours if p.residual} == {False, True}


def test_the_large_ones_cover_each_choice(tmp_path):
    shapes = [(call.problem, shape) for call, shape in large_shapes(tmp_path)]
    wrapping = [(p, x) for p, x in shapes if x.steps(p) > x.stages]
    assert {x.blocks_k for _, x in wrapping} == {1, 2, 4, 8}
    assert len({(p.transa, x.groups) for p, x in wrapping}) == 8
    assert max(x.width for _, x in wrapping) == 256


def test_every_size_has_shapes_that_fit_an_sm():
    rng = random.Random(0)
    for _ in range(30):
        m, k = (rng.choice([8, 264, 4096, 128256]) for _ in "mk")
        p = Problem.of(m, rng.randint(1, 256), k, rng.choice("NT"), residual=rng.random() < 0.5)
        shapes = pipeline.variants(request_for(p, overlap=True))
        assert shapes and all(x.shared_bytes(p) <= 227 << 10 for x in shapes), p


def test_the_first_choice_fills_the_sms_in_one_wave():
    p = Problem.of(5120, 64, 5120, "T")
    assert 100 <= pipeline.variants(request_for(p))[0].blocks(p) <= H100.sm_count


def test_only_hopper_multiplies_by_warpgroups():
    p = Problem.of(64, 64, 64, "T")
    assert not pipeline.applies(p, 75)
    firsts = {x: pipeline.variants(request_for(p, x))[0] for x in (80, 90, 100)}
    assert [x for x, shape in firsts.items() if not shape.tiles] == [90]


@pytest.mark.parametrize(
    ("p", "applies"),
    [
        (Problem.of(61, 64, 64, "T"), True),
        (Problem.of(64, 64, 64, "T", ldb=68), False),
        (Problem.of(64, 64, 61, "T", lda=64, ldb=64), False),
        (Problem.of(64, 64, 61, "N", ldb=64), False),
        (Problem.of(61, 64, 64, "N", lda=64), False),
        (Problem.of(72, 64, 64, "N"), True),
        (Problem.of(72, 64, 64, "N", epilogue=Epilogue.SWIGLU), False),
    ],
    ids=str,
)
def test_no_copy_reaches_past_the_end_of_a_row(p, applies):
    assert pipeline.applies(p, 90) == applies


def test_a_plain_sm_90_build_is_told_what_it_loses(tmp_path):
    generate_awkward(tmp_path)
    source = tmp_path / "model_kernels.cu"
    for architecture in ("90", "90a"):
        target = f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
        cpp.nvcc(target, "-E", source, "-o", tmp_path / "seen")
        told = "plain sm_90 loses tuned kernels" in (tmp_path / "seen").read_text()
        assert told == (architecture == "90")


def test_overlap_has_results_and_launches_of_its_own(
    command, write_config, use_backend, tmp_path, import_file
):
    use_backend(Library(kernel_us=lambda _: 4))
    for name, overlap in (("plain", False), ("early", True)):
        config = write_config(f"overlap: {overlap}\nlayers:\n{LAYER}", f"{name}.yaml")
        assert "measured 1 problem" in command("tune", config).err
        for words in (["tune"], ["verify"], ["explain", "up"], ["report", "--format", "markdown"]):
            done = command(words[0], config, *words[1:])
            assert bool(re.search("takes? part", done.out + done.err)) == overlap
        (row,) = import_file(tmp_path / f"generated/{name}.py").tables[0].rows
        source = (tmp_path / f"generated/{name}_kernels.cu").read_text()
        assert row.steps[0].overlap == overlap == ("overlap = true" in source)
        assert ("/*overlap=*/true" in (tmp_path / f"generated/{name}.hpp").read_text()) == overlap
    stored = Store(tmp_path / "generated").load(TARGET)
    assert {x.conditions.overlap: x.winner.plan.steps[0].overlap for x in stored.values()} == {
        False: False,
        True: True,
    }


def test_a_context_does_not_mix_the_two(command, write_config, tmp_path, standin_cuda):
    for name, overlap in (("plain", False), ("early", True)):
        config = write_config(f"overlap: {overlap}\nlayers:\n{LAYER}", f"{name}.yaml")
        command("render", config, "--allow-untuned", "--out", tmp_path)
    (tmp_path / "main.cpp").write_text(
        '#include "gemm_tuned.hpp"\n#include "plain.hpp"\n#include "early.hpp"\n'
        "int main() { gemm_tuned::Context ctx(nullptr, early::tables);"
        "return ctx.add(plain::tables) || !ctx.add(early::tables); }"
    )
    cuda = cpp.Toolkit(13, cpp.toolkit(13).includes, [standin_cuda])
    cpp.gxx(*cuda.compile_flags, tmp_path / "main.cpp", "-o", tmp_path / "main", *cuda.link_flags)
    cpp.run(tmp_path / "main")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{m: 8, n: 8, k: 8, transb: T, passes: all}", "is for forward passes"),
        ("{hidden_size: 8, heads: 1, batch_size: 1, seq_len: 8}", "taken for weights"),
    ],
)
def test_overlap_is_refused_where_a_is_no_weight(write_config, entry, words):
    with pytest.raises(InputError, match=words):
        load_config(write_config(f"overlap: true\nlayers: [{entry}]"))
