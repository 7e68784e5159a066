"""Under expert parallelism, plans are chosen for a GPU's share of the pairs, and hold them all."""

from dataclasses import replace

import pytest

from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.kernels.bands import bands_of
from tuner.kernels.cards import ANY_CARD, HOPPER
from tuner.kernels.experts import pairs, rounded, tiles
from tuner.kernels.experts.ranking import fillings
from tuner.kernels.workspace import size_for

SIZES = {"top_k": 8, "hidden_size": 2048, "intermediate_size": 768}
WHOLE = read_layer(SIZES | {"experts": 128, "dtype": "bf16", "quantization": "fp8_block"})
ALONE = replace(WHOLE, experts=16)
EIGHTH = replace(ALONE, total_experts=128)


@pytest.mark.parametrize("family", [pairs, rounded])
def test_a_family_applies_at_the_counts_that_it_would_on_one_gpu(family):
    whole, eighth, alone = (
        [n for n in range(1, 200) if family.applies(x.problem(n), HOPPER)]
        for x in (WHOLE, EIGHTH, ALONE)
    )
    assert whole == eighth != alone


def test_tiles_are_as_wide_as_on_one_gpu_and_fewer():
    whole, eighth = (fillings(x.problem(512)) for x in (WHOLE, EIGHTH))
    assert min(whole) == min(eighth) and max(eighth) <= max(whole)
    assert eighth[32].tiles == pytest.approx(whole[32].tiles / 8, rel=0.15)
    assert {x.width for x in rounded.variants(request_for(EIGHTH.problem(256)))} == {64, 128}


@pytest.mark.parametrize("architecture", [HOPPER, ANY_CARD])
def test_bands_end_where_they_would_on_one_gpu(architecture):
    whole, eighth, alone = (
        [band.counts for band in bands_of(x.problem(1), 256 << 20, architecture)]
        for x in (WHOLE, EIGHTH, ALONE)
    )
    assert whole == eighth != alone


@pytest.mark.parametrize("tokens", [1, 3, 300])
def test_a_share_of_less_than_one_pair_still_has_plans(tokens):
    p = replace(WHOLE, experts=1, total_experts=2048).problem(tokens)
    assert tiles.variants(request_for(p)) and (tokens > 3 or pairs.variants(request_for(p)))
    assert bands_of(replace(p, n=1), 32 << 20, HOPPER)[0].counts.first == 1


def test_workspaces_and_grids_hold_every_pair():
    def room(layer):
        plan = tiles.default_plan(p := layer.problem(4096), size_for([p]))
        return size_for([p]), plan.scratch_bytes, plan.sharing, [x.blocks for x in plan.launches]

    assert room(EIGHTH) == room(ALONE)
