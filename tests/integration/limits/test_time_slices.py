"""A search can be preempted at any point, and resumes in the next time slice."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.database import create_configured_database
from tests.support.results import get_itemset_counts
from tests.support.samples import SMALL_TAXONOMY, generate_dense_baskets
from tests.support.sequences import assert_patterns_match_oracle, mine_sequences
from tests.support.strategies import counting_methods, small_sequences, time_constraints

SERVER_FIXTURES = {"single_node": "single_node_server", "citus": "citus_server"}


def open_configured_database(request, **settings):
    database = create_configured_database(request.getfixturevalue(SERVER_FIXTURES[request.param]), **settings)
    with database.db:
        yield database


@pytest.fixture(scope="module", params=SERVER_FIXTURES)
def preempted_database(request):
    """Time slices end at random, in several tasks. Apriori probes at level 3. Sequence searches delegate at once."""
    yield from open_configured_database(
        request, preemption_probability=0.12, min_task_rows=0, apriori_probe_level=3, delegation_steps=1
    )


@pytest.fixture(scope="module", params=SERVER_FIXTURES)
def short_time_slice_database(request):
    """Each time slice lasts 1/20 of the run's elapsed time."""
    yield from open_configured_database(request, time_slice_fraction=0.05)


def count_time_slices(database):
    return 1 + sum(notice.message.endswith("so far") for notice in database.notices)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    options=st.fixed_dictionaries(
        {"min_count": st.integers(1, 4)},
        optional={"max_size": st.integers(3, 6), "must_contain": st.just(["a", "e"])},
    ),
    keep=st.sampled_from(["all", "all", "closed", "maximal"]),
    algorithm=st.sampled_from(["auto", "auto", "apriori"]),
    counting=counting_methods,
)
def test_preemption_does_not_change_itemsets(preempted_database, seed, options, keep, algorithm, counting):
    baskets = generate_dense_baskets(seed)
    result = preempted_database.mine_itemsets(baskets, **options, keep=keep, algorithm=algorithm, counting=counting)
    assert get_itemset_counts(result) == oracles.compute_constrained_itemsets(baskets, **options, keep=keep)[1]


def test_preemption_preserves_groups_and_ancestor_pair_exclusion(preempted_database):
    groups = [generate_dense_baskets(seed, item_count=6) for seed in range(3)]
    rows = [
        (store, store * 99 + basket_id, item)
        for store, baskets in enumerate(groups)
        for basket_id, basket in enumerate(baskets)
        for item in basket
    ]
    preempted_database.create_table("source", "store integer, basket integer, item text", rows)
    preempted_database.create_table("tree", "child text, parent text", SMALL_TAXONOMY)
    result = preempted_database.mine_itemsets(min_count=2, group_by="store", taxonomy="tree")
    assert sorted((row.store, tuple(row.items), row.count) for row in result.itemsets) == sorted(
        (store, items, count)
        for store, baskets in enumerate(groups)
        for items, count in oracles.compute_frequent_itemsets(
            [oracles.extend_with_ancestors(basket, SMALL_TAXONOMY) for basket in baskets], min_count=2
        ).items()
        if not oracles.contains_ancestor_pair(items, SMALL_TAXONOMY)
    )


@pytest.mark.parametrize("algorithm", ["data_distribution", "apriori"])
def test_max_results_applies_across_time_slices(preempted_database, algorithm):
    baskets = generate_dense_baskets(1, item_count=11)
    expected_itemsets = oracles.compute_frequent_itemsets(baskets, min_count=2)
    preempted_database.notices.clear()
    assert (
        get_itemset_counts(
            preempted_database.mine_itemsets(
                baskets, min_count=2, max_results=len(expected_itemsets), algorithm=algorithm
            )
        )
        == expected_itemsets
    )
    assert count_time_slices(preempted_database) > 1
    with pytest.raises(sqlmine.TooManyResultsError):
        preempted_database.mine_itemsets(min_count=2, max_results=len(expected_itemsets) - 1, algorithm=algorithm)


@pytest.mark.parametrize("options", [{"keep": "closed"}, {"keep": "maximal"}, {"min_size": 4}], ids=str)
@pytest.mark.parametrize("counting", ["bitmaps", "projection"])
def test_max_results_applies_to_filtered_itemsets_during_search(preempted_database, options, counting):
    baskets = generate_dense_baskets(2, item_count=9, basket_count=20)
    expected_itemsets = oracles.compute_constrained_itemsets(baskets, min_count=4, **options)[1]
    options = options | {"counting": counting}
    assert (
        get_itemset_counts(
            preempted_database.mine_itemsets(baskets, min_count=4, max_results=len(expected_itemsets), **options)
        )
        == expected_itemsets
    )
    with pytest.raises(
        sqlmine.TooManyResultsError, match=f"more than {len(expected_itemsets) - 1} itemsets"
    ) as exc_info:
        preempted_database.mine_itemsets(min_count=4, max_results=len(expected_itemsets) - 1, **options)
    # An interrupted iteration of the threshold search is inconclusive, so the hint may contain no min_count.
    for suggested_count in re.findall(r"min_count => (\d+)", exc_info.value.hint):
        assert len(preempted_database.mine_itemsets(min_count=int(suggested_count), **options).itemsets) < len(
            expected_itemsets
        )


def test_low_max_results_aborts_closed_itemset_search(short_time_slice_database):
    short_time_slice_database.create_baskets([set(range(40)) - {missing_item} for missing_item in range(40)], "integer")
    short_time_slice_database.execute("SET statement_timeout = '100s'")
    with pytest.raises(sqlmine.TooManyResultsError, match="more than 1,000 itemsets"):
        short_time_slice_database.mine_itemsets(min_count=2, keep="closed", max_results=1000)


@settings(max_examples=10)
@given(small_sequences, time_constraints, st.sampled_from([None, None, 2]), st.sampled_from([0, 60]))
def test_preemption_does_not_change_sequential_patterns(
    preempted_database, sequences, constraints, partitions, padding_count
):
    padded_sequences = sequences + [[(0, f"z{index % 20}")] for index in range(padding_count)]
    assert_patterns_match_oracle(preempted_database, padded_sequences, constraints, 1, partitions, False)


@pytest.mark.parametrize("constraints", [{}, {"max_gap": 3}], ids=str)
def test_max_results_counts_equivalent_patterns_across_time_slices(preempted_database, constraints):
    common_events = [*enumerate("abcdabe"), (4, "i")]
    preempted_database.notices.clear()
    patterns = assert_patterns_match_oracle(
        preempted_database, [common_events, common_events, *[[(0, "z")]] * 60], constraints, 2, None, False
    )
    assert count_time_slices(preempted_database) > 1
    assert mine_sequences(preempted_database, min_count=2, max_results=len(patterns), **constraints)[1] == patterns
    with pytest.raises(sqlmine.TooManyResultsError):
        mine_sequences(preempted_database, min_count=2, max_results=len(patterns) - 1, **constraints)


def test_limit_error_does_not_wait_for_slowest_task(short_time_slice_database):
    # The first prefix class has 2^39 itemsets. The other task's classes have few duplicate baskets, and would take
    # hours to exceed max_results.
    rng = random.Random(1)
    random_baskets = [[item for item in range(100, 180) if rng.random() < 0.8] for _ in range(1200)]
    short_time_slice_database.create_baskets([range(40)] * 20 + random_baskets, "integer")
    short_time_slice_database.execute("ANALYZE source; SET statement_timeout = '100s'")
    with pytest.raises(sqlmine.TooManyResultsError):
        short_time_slice_database.mine_itemsets(min_count=20, max_results=2_000_000_000, must_contain=[0, 100, 101])
