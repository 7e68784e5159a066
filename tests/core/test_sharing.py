import pytest

from tuner.core.plans.sharing import GRAIN, Sharing


@pytest.mark.parametrize(
    "sharing",
    [Sharing(16), Sharing(304), Sharing(256, 4), Sharing(640, 4, 256, 3), Sharing(96, 4, 48, 3)],
)
def test_shares_cover_each_count_once_and_only_a_tail_is_padded(sharing):
    for count in range(1, 1500):
        shares = [*sharing.shares(count)]
        ends = [x.first + x.tokens for x in shares]
        assert [x.first for x in shares] == [0, *ends[:-1]] and ends[-1] == count
        for first, tokens, is_tail in shares:
            assert 0 < tokens <= (sharing.tail_tokens if is_tail else sharing.tokens)
            assert first % GRAIN == 0
            assert not sharing.tail_steps or is_tail == (tokens % sharing.multiple != 0)


def test_enough_spare_rows_take_the_place_of_a_tail():
    sharing = Sharing(640, 4, 256, 3)
    assert [*sharing.shares(301, spare_rows=3)] == [(0, 301, False)]
    assert [*sharing.shares(301, spare_rows=2)] == [(0, 128, False), (128, 173, True)]


def test_shares_are_even():
    assert [x.tokens for x in Sharing(1920).shares(4096)] == [1408, 1408, 1280]
