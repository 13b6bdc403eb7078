"""Hypothesis strategies and settings."""

import re

from hypothesis import assume, settings
from hypothesis import strategies as st

import sqlmine
from tests.support.config import ALGORITHMS

small_baskets = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=6), min_size=1, max_size=24)
counting_methods = st.sampled_from(["bitmaps", "projection"])
small_sequences = st.lists(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), min_size=1, max_size=7), min_size=1, max_size=6
)
time_constraints = st.fixed_dictionaries(
    {},
    optional={
        "min_gap": st.integers(0, 2),
        "max_gap": st.integers(3, 6),
        "window_size": st.integers(0, 3),
        "max_span": st.integers(0, 7),
    },
)
item_lists = st.lists(st.sampled_from("abcdefz"), min_size=1, max_size=4, unique=True)
execution_options = st.fixed_dictionaries(
    {"algorithm": st.sampled_from(["auto", *ALGORITHMS]), "partitions": st.integers(1, 4), "counting": counting_methods}
)
search_options = st.fixed_dictionaries(
    {"min_count": st.integers(1, 3)},
    optional={
        "min_size": st.integers(1, 3),
        "max_size": st.integers(3, 4),
        "max_basket_size": st.integers(3, 5),
        "must_contain": item_lists,
        "exclude": st.sampled_from([["g"], ["a", "g"]]),
        "keep": st.sampled_from(["closed", "maximal"]),
    },
)
top_k_values = st.none() | st.integers(1, 12)
with_double_examples = settings(max_examples=settings().max_examples * 2)


def mine_or_discard_example(miner, *arguments, **options):
    """Call miner, and discard the Hypothesis example if its options conflict."""
    try:
        return miner(*arguments, **options)
    except sqlmine.InvalidOptionError as error:
        assume(not re.search("exclude contains|no item of|same single", error.message))
        raise
