"""Limits on the items of `n`."""

import pytest

import bvmbench as bb
from bvmbench.parsing.values import parse_sample_sizes


def test_repeated_sizes_are_merged_up_to_the_item_limit():
    assert parse_sample_sizes((100, 10) * 5000) == (10, 100)


@pytest.mark.parametrize("sizes", [(100,) * 10_001, "100," * 10_001], ids=["tuple", "string"])
def test_repeated_sizes_past_the_item_limit_are_refused(sizes):
    with pytest.raises(bb.InputError, match="limited to 10000 items"):
        bb.rates("exponential", n=sizes)
