import pytest

from tuner.config import load_config, read_layer
from tuner.core.target import Conditions
from tuner.importers.misses import draft_misses


@pytest.mark.parametrize(
    ("counts", "calls"),
    [(range(1, 13), 12), (range(1, 14), 1), ([*range(1, 13), 100_000], 13), (range(1, 131_073), 2)],
    ids=["few", "many", "too far apart for a range", "too many for one"],
)
def test_many_counts_become_a_range_where_one_can_hold_them(write_config, counts, calls):
    shape = read_layer({"in_features": 64, "out_features": 64}).problem(1)
    config = write_config(draft_misses({shape: {*counts}}, Conditions()).text())
    assert len(load_config(config).calls) == calls
