"""Transitions, funnels, next events, and comparisons of sequences."""

import random
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.sequences import EVENT_COLUMNS, create_events
from tests.support.strategies import small_sequences

session_gaps = st.none() | st.integers(1, 3)
funnel_limits = st.fixed_dictionaries({}, optional={"max_gap": st.integers(1, 4), "max_span": st.integers(0, 6)})


def list_transactions(events):
    times = sorted({time for time, _ in events})
    return [(time, {item for event_time, item in events if event_time == time}) for time in times]


@given(sequences=small_sequences, session_gap=session_gaps, partitions=st.integers(1, 3))
def test_transitions_match_brute_force(database, sequences, session_gap, partitions):
    create_events(database, sequences)
    gaps, occurrences, followers = defaultdict(list), Counter(), Counter()
    for events in oracles.split_sessions(sequences, session_gap):
        for (time, items), (next_time, next_items) in pairwise([(0, {None}), *list_transactions(events), (0, {None})]):
            occurrences.update(items)
            followers.update(next_items if None not in items else [])
            for item in items:
                for next_item in next_items:
                    gaps[item, next_item].append(next_time - time)
    transaction_count = sum(len(list_transactions(events)) for events in sequences)
    result = database.db.count_transitions("events", **EVENT_COLUMNS, session_gap=session_gap, partitions=partitions)
    assert {row[:2]: row[2:] for row in result.transitions} == {
        (item, next_item): (
            len(pair_gaps),
            pytest.approx(probability := len(pair_gaps) / occurrences[item]),
            pytest.approx(probability * transaction_count / (followers if item else occurrences)[next_item]),
            median(pair_gaps) if item and next_item else None,
        )
        for (item, next_item), pair_gaps in gaps.items()
    }


@given(
    sequences=small_sequences,
    steps=st.lists(st.sampled_from("abc"), min_size=1, max_size=4),
    limits=funnel_limits,
    session_gap=session_gaps,
)
def test_funnel_matches_brute_force(database, sequences, steps, limits, session_gap):
    create_events(database, sequences)
    expected_rows = []
    for step, item in enumerate(steps, 1):
        pattern = [[step_item] for step_item in steps[:step]]
        all_matches = [
            [[start for start, _ in match] for match in oracles.generate_matches(events, pattern, **limits)]
            for events in oracles.split_sessions(sequences, session_gap)
        ]
        first_matches = [min(match[::-1] for match in matches) for matches in all_matches if matches]
        gap = median(match[0] - match[1] for match in first_matches) if step > 1 and first_matches else None
        expected_rows.append((step, item, len(first_matches), gap))
    result = database.db.compute_funnel("events", **EVENT_COLUMNS, steps=steps, session_gap=session_gap, **limits)
    assert [(*row[:3], row.median_gap) for row in result.funnel] == expected_rows


def test_funnel_and_transitions_have_groups_labels_and_intervals(database):
    start = datetime(2026, 1, 1)
    rows = [
        (store, user, start + timedelta(hours=index), item, item.title())
        for store, user, items in (
            ("N", 1, "view cart buy"),
            ("N", 2, "view cart"),
            ("S", 3, "cart"),
            ("S", None, "view"),
        )
        for index, item in enumerate(items.split())
    ]
    database.create_table("events", "store text, customer_id int, event_time timestamp, item text, name text", rows)
    options = {**EVENT_COLUMNS, "group_by": "store", "label": "name"}
    result = database.db.compute_funnel("events", **options, steps=["view", "cart", "buy", "buys"])
    assert list(result.funnel)[1:5] == [
        ("N", 2, "cart", 2, 1, 1, timedelta(hours=1), 0, "Cart"),
        ("N", 3, "buy", 1, 0.5, 0.5, timedelta(hours=1), 1, "Buy"),
        ("N", 4, "buys", 0, 0, 0, None, 1, None),
        ("S", 1, "view", 0, None, None, None, None, "View"),
    ]
    assert 'did you mean "buy"?' in database.warnings
    assert "skipped 1 rows that have no sequence" in database.warnings
    assert "N: Cart" in result.report()
    result = database.db.count_transitions("events", **options, exclude="buy")
    assert {(row.store, row.item_label, row.next_item_label, row.count) for row in result.transitions} == {
        ("N", None, "View", 2),
        ("N", "View", "Cart", 2),
        ("N", "Cart", None, 2),
        ("S", None, "Cart", 1),
        ("S", "Cart", None, 1),
    }
    assert "(start)" in result.report()


@pytest.mark.parametrize("routine", ["count_transitions", "mine_sequences"])
def test_next_event_is_recommended_and_evaluated(database, routine):
    create_events(database, [list(enumerate("abcab"))] * 6 + [list(enumerate("ad"))] * 2)
    options = {"min_count": 2, "min_confidence": 0, "contiguous": True} if routine == "mine_sequences" else {}
    model = getattr(database.db, routine)("events", **EVENT_COLUMNS, **options)
    assert [row.item for row in database.db.recommend(model, ["x", "a"])] == ["b", "d"]
    assert [(row.item, row.because[-1]) for row in database.db.recommend(model, ["a", "b"])] == [("c", "b")]
    assert [row[:3] for row in database.db.evaluate(model, "events")] == [
        ("model", 26, pytest.approx(24 / 26)),
        ("most frequent next event", 26, pytest.approx(12 / 26)),
    ]
    assert next(iter(database.db.evaluate(model, holdout_fraction=0.4)))[:3] == ("model", 6, 1)


def test_compare_finds_the_path_that_separates_two_outcomes(database):
    rng = random.Random(3)

    def compare_outcomes(has_signal):
        sequences = [rng.sample("abcde", 5) for _ in range(300)]
        for items in sequences[::2] if has_signal else []:
            first, second = sorted((items.index("a"), items.index("b")))
            items[first], items[second] = "a", "b"
        create_events(database, [list(enumerate(items)) for items in sequences])
        database.execute("CREATE VIEW outcomes AS SELECT *, customer_id % 2 = 0 AS converted FROM events")
        options = {"group_by": "converted", "groups": [True, False], "max_size": 2, "min_count": 5}
        return list(database.db.compare("outcomes", **EVENT_COLUMNS, **options).differences), sequences

    differences, sequences = compare_outcomes(has_signal=True)
    other_count = sum(items.index("a") < items.index("b") for items in sequences[1::2])
    assert {(row.text, row.count_a, row.count_b) for row in differences[:2]} == {
        ("a → b", 150, other_count),
        ("b → a", 0, 150 - other_count),
    }
    assert compare_outcomes(has_signal=False)[0] == []


def test_cli_reads_an_event_log(single_node_database, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Case ID,Activity,Timestamp\n1,open,2026-01-01 09:00\n1,close,2026-01-01 09:30\n")
    dsn_option = ["--dsn", single_node_database.dsn]
    assert "30 min" in run_cli("funnel", path, "--steps", "open", "--steps", "close", *dsn_option).stdout
    assert "(end)" in run_cli("transitions", path, *dsn_option).stdout
    assert "close" in run_cli("recommend", "last_run_transitions", "--items", "open", *dsn_option).stdout
    assert "100%" in run_cli("evaluate", "last_run_transitions", path, *dsn_option).stdout


@pytest.mark.parametrize("count", [9000, 9001])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_median_of_many_gaps_is_exact(single_node_database, count, is_sorted):
    gaps = random.Random(count).sample(range(1, 10**6), count)
    gaps = sorted(gaps) if is_sorted else gaps
    create_events(single_node_database, [[(0, "a"), (gap, "b")] for gap in gaps])
    funnel = single_node_database.db.compute_funnel("events", **EVENT_COLUMNS, steps=["a", "b"]).funnel
    assert [row.median_gap for row in funnel] == [None, median(gaps)]


@pytest.mark.parametrize("steps", ["Paris, TX", ["Paris, TX"]])
def test_step_with_a_comma_is_one_item(database, steps):
    create_events(database, [[(1, "Paris, TX"), (2, "Paris"), (3, "TX")], [(1, "Paris, TX")]])
    funnel = database.db.compute_funnel("events", **EVENT_COLUMNS, steps=steps).funnel
    assert [(row.item, row.count) for row in funnel] == [("Paris, TX", 2)]
