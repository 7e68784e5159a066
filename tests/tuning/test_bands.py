"""The default's bands, as picked and as the tuner races them, and how far a winner reaches."""

import json
import random
from dataclasses import replace

import pytest

from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tests.standins.results import beaten
from tuner import backends
from tuner.config import read_layer
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.core.target import Conditions
from tuner.kernels import bands
from tuner.kernels.cards import ANY_CARD, HOPPER
from tuner.kernels.linear import small_batch
from tuner.results.store import Store
from tuner.runtime.tables import load
from tuner.tuning.families import BREADTH, FamilyBreadth
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.reach import lacks_reach

pytestmark = pytest.mark.usefixtures("with_bands")
LAYER = {"in_features": 128, "out_features": 32, "quantization": "int4", "dtype": "fp16"}
EXPERTS = {"experts": 4, "top_k": 2, "hidden_size": 128, "intermediate_size": 128, "dtype": "bf16"}
WORKSPACE = 256 << 10
SPEEDS = {}


def microseconds(launch):
    """The first band takes 5 and the rest 10. Any other kernel takes what a test has set."""
    p = read_layer(LAYER).problem(1)
    own = [x.steps.launches[0].kernel for x in bands.bands_of(p, WORKSPACE, HOPPER)]
    return SPEEDS["others"] if launch.kernel not in own else 5 if launch.kernel == own[0] else 10


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"), microseconds=microseconds)


@pytest.fixture
def tune(emulator, use_backend, monkeypatch, command, write_config, tmp_path, import_file):
    use_backend()
    monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    for effort in BREADTH:
        monkeypatch.setitem(BREADTH, effort, FamilyBreadth(shortlist=1, reserves=0, neighbours=0))

    def run(tokens, others_us, *words, code=0):
        SPEEDS["others"], layer = others_us, LAYER | {"name": "up", "tokens": tokens}
        config = write_config(
            json.dumps({"workspace": WORKSPACE, "cache": "warm", "layers": [layer]})
        )
        done = command("tune", config, "--effort", "quick", *words)
        assert done.code == code, done.err
        results = [*Store(tmp_path / "generated").load(emulator.target).values()]
        return results, load(import_file(tmp_path / "generated/model.py")), done.err

    return run


def test_a_winner_reaches_down_to_where_the_default_is_as_fast(tune, emulator):
    (result,), tables, _ = tune(20, 7)
    assert (result.reach, result.default.microseconds) == (9, 10)
    (row,) = tables.neighbours[emulator.target]
    assert (row.first_tokens, row.last_tokens) == (9, 20)
    assert kernels_of(row.steps) == kernels_of(result.winner.plan)


def test_a_stored_winner_gains_its_reach_with_no_new_search(tune):
    (before,), _, _ = tune(20, 7, "--budget", "1000")
    (after,), _, said = tune(20, 7)
    assert before.reach is None and replace(before, reach=9) == after
    assert "measured 1 problem" in said and "measured 0" in tune(20, 7)[2]


@pytest.mark.parametrize("tokens", [20, "5..20"])
def test_a_band_that_wins_is_stored_with_its_source(tune, emulator, tokens):
    (result,), tables, _ = tune(tokens, 12)
    assert all(bands.is_band(x.winner.plan) for x in result.outcomes)
    times = {x.winner.microseconds for x in result.outcomes}
    assert times == ({10} if tokens == 20 else {5, 10})
    assert not tables.neighbours[emulator.target]


def test_a_stored_range_serves_the_rest_of_an_interval(tune, emulator):
    tune("5..20", 4)
    _, tables, said = tune(12, 4)
    (row,) = tables.neighbours[emulator.target]
    assert "measured 0" in said and row.first_tokens < 12 < row.last_tokens


def test_a_band_that_was_wrong_is_not_rendered(tune, monkeypatch):
    right = bands.bands_of

    def spoilt(*arguments):
        (counts, steps), *rest = right(*arguments)
        launch = mutated(steps.launches[0], "alpha * sum[half]", "-alpha * sum[half]")
        return [bands.Band(counts, replace(steps, steps=(launch,))), *rest]

    monkeypatch.setattr(bands, "bands_of", spoilt)
    results, tables, said = tune(4, 12, code=1)
    assert "a band of up's default was found wrong" in said and not results
    assert not tables.hopper_bands
    (result,), tables, _ = tune(4, 12)
    assert "widen" in result.default.kernels[0].name and not tables.hopper_bands
    monkeypatch.setattr(bands, "bands_of", right)  # as a release that mends it would
    assert tune(4, 12)[1].hopper_bands


def test_the_library_alone_is_raced_with_the_default_that_it_will_run(tune):
    (result,), tables, _ = tune(4, 12, "--library-only")
    assert (result.winner.plan, result.reach, tables.hopper_bands) == (DEFAULT, None, [])
    assert "widen" in result.default.kernels[0].name


def test_a_kernel_for_one_count_is_never_tried_on_another():
    p = read_layer(LAYER).problem(4)
    for ragged in (False, True):
        request = request_for(p, ragged=ragged)
        plan = small_batch.plan(request, small_batch.variants(request)[0])
        assert lacks_reach(beaten(p, plan)) == ragged


def test_a_layer_with_few_bands_is_named(command, write_config):
    layers = [LAYER | {"name": "even"}, LAYER | {"name": "odd", "ldx": 129}]
    config = write_config(json.dumps({"tokens": 1, "layers": layers}))
    said = command("render", config, "--allow-untuned").err
    assert "odd is slow at untuned counts above 32" in said and "even is" not in said


def test_an_x_in_fp8_has_rings_from_sm_89_on():
    p = read_layer(LAYER | {"quantization": "fp8_block", "dtype": "fp8_e4m3"}).problem(100)
    assert [x for x in (80, 89, 90, 120) if bands.band_plan(p, WORKSPACE, x)] == [89, 90, 120]
    assert bands.band_plan(replace(p, n=32), WORKSPACE, 80)


@pytest.mark.parametrize(("architecture", "kind"), [(HOPPER, "fp8_block"), (ANY_CARD, "mxfp4")])
def test_each_band_of_experts_is_right(emulator, architecture, kind):
    shape = read_layer(EXPERTS | {"quantization": kind}).problem(1)
    own = bands.bands_of(shape, WORKSPACE, architecture)
    emulator.compiler.start(x for band in own for x in kernels_of(band.steps))
    conditions = Conditions(workspace_bytes=WORKSPACE, cache="warm")
    assert len(own) == 4
    for counts, steps in own:
        with open_bench(emulator, replace(shape, n=counts.first), conditions) as bench:
            assert bench.check.exact(steps if architecture == ANY_CARD else DEFAULT) is None


@pytest.mark.parametrize("architecture", [HOPPER, ANY_CARD])
def test_every_layer_has_a_few_that_fit_its_workspace(architecture):
    rng = random.Random(architecture)
    for kind in ("fp8_block", "fp8_channel", "int4", "mxfp4") * 2:
        one, other = (128 * rng.choice([1, 3, 23, 112]) for _ in range(2))
        sizes = {"in_features": one, "out_features": other}
        if rng.random() < 0.5:
            count = rng.choice([2, 8, 256])
            sizes = {"experts": count, "top_k": 2, "hidden_size": one, "intermediate_size": other}
        p, size = read_layer(sizes | {"quantization": kind}).problem(1), rng.choice([4, 32]) << 20
        own = bands.bands_of(p, size, architecture)
        assert 2 <= len(own) <= 8 and own[-1].counts.last >= 512, p
        assert all(x.steps.scratch_bytes <= size for x in own), p
        assert all(x.counts.last <= x.steps.most_tokens for x in own), p
