"""The options that narrow mine_sequences, and the measures of its rules."""

import random
from datetime import date, timedelta
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.sequences import EVENT_COLUMNS, create_events, mine_sequences, to_tuples
from tests.support.strategies import small_sequences, time_constraints

item_lists = st.lists(st.sampled_from("abc"), min_size=1, max_size=2, unique=True)
filters = st.fixed_dictionaries(
    {"min_count": st.integers(1, 2), "max_size": st.just(4), "partitions": st.integers(1, 3)},
    optional={
        "keep": st.sampled_from(["closed", "maximal"]),
        "top_k": st.integers(1, 9),
        "min_size": st.just(2),
        "must_contain": item_lists,
        "starts_with": item_lists,
        "ends_with": item_lists,
        "session_gap": st.integers(1, 3),
    },
)
match_options = st.builds(lambda limits, is_set: limits | {"contiguous": is_set}, time_constraints, st.booleans())


def compute_selected_patterns(sequences, options, constraints):
    sessions = oracles.split_sessions(sequences, options.get("session_gap"))
    patterns = {
        pattern: count
        for pattern, count in oracles.compute_sequential_patterns(
            sessions, options["min_count"], 4, **constraints
        ).items()
        if sum(map(len, pattern)) >= options.get("min_size", 1)
        and set(options.get("must_contain", "abc")) & set().union(*pattern)
        and set(options.get("starts_with", "abc")) & set(pattern[0])
        and set(options.get("ends_with", "abc")) & set(pattern[-1])
    }
    dominated_patterns = {
        subpattern
        for pattern, count in patterns.items()
        for subpattern in oracles.list_all_subpatterns(pattern, constraints["contiguous"] or "max_gap" in constraints)
        if options.get("keep") == "maximal" or (options.get("keep") and patterns.get(subpattern) == count)
    }
    return oracles.select_top_k(
        {pattern: patterns[pattern] for pattern in patterns.keys() - dominated_patterns}, options.get("top_k")
    )


@settings(max_examples=settings().max_examples * 2)
@given(sequences=small_sequences, other_sequences=small_sequences, options=filters, constraints=match_options)
def test_option_mixes_match_brute_force_in_each_group(database, sequences, other_sequences, options, constraints):
    create_events(database, sequences + other_sequences)
    database.execute(f"CREATE VIEW grouped AS SELECT *, customer_id < {len(sequences)} AS is_first FROM events")
    result = database.db.mine_sequences("grouped", **EVENT_COLUMNS, group_by="is_first", **options, **constraints)
    for is_first, group in ((True, sequences), (False, other_sequences)):
        patterns = compute_selected_patterns(group, options, constraints)
        assert {to_tuples(row.pattern): row.count for row in result.sequences if row.is_first == is_first} == patterns
        sessions = oracles.split_sessions(group, options.get("session_gap"))
        assert {to_tuples(row.antecedent + row.consequent) for row in result.rules if row.is_first == is_first} == {
            pattern
            for pattern, count in patterns.items()
            if len(pattern) > 1
            and 2 * count >= sum(oracles.contains_pattern(events, pattern[:-1], **constraints) for events in sessions)
        }


@given(sequences=small_sequences, constraints=match_options, delegation_steps=st.sampled_from(["", "0"]))
def test_lift_gap_and_match_times_match_brute_force(database, sequences, constraints, delegation_steps):
    constraints.pop("window_size", None)
    create_events(database, [*sequences, *[[(time, "z") for time in range(9)]] * 9])
    database.execute("SELECT set_config('sqlmine.delegation_steps', %s, false)", [delegation_steps])
    result, _ = mine_sequences(database, min_count=1, max_size=3, min_confidence=0, partitions=2, **constraints)
    sequences = [*sequences, *[[(time, "z") for time in range(9)]] * 9]

    def list_matches(pattern):
        """List each sequence's matches as times. The item "any" is in every transaction."""
        all_matches = (
            oracles.generate_matches([*events, *((time, "any") for time, _ in events)], pattern, **constraints)
            for events in sequences
        )
        return [[[start for start, _ in match] for match in matches] for matches in all_matches]

    def compute_followed_share(pattern):
        followed_count = sum(len({match[-2] for match in matches}) for matches in list_matches(pattern))
        return followed_count / sum(len({match[-1] for match in matches}) for matches in list_matches(pattern[:-1]))

    for rule in result.rules:
        pattern = rule.antecedent + rule.consequent
        last_pairs = [min(match[-2:] for match in matches) for matches in list_matches(pattern) if matches]
        assert rule.median_gap == median(end - start for start, end in last_pairs)
        if constraints["contiguous"] or "max_gap" in constraints:
            assert rule.lift == pytest.approx(
                compute_followed_share(pattern) / compute_followed_share([["any"], *rule.consequent])
            )
    pattern = max((row.pattern for row in result.sequences if "z" not in row.text), key=len)
    assert sorted(database.db.pattern_sequences("o", pattern=pattern, replace=True).matches) == [
        (index, min(matches, key=lambda match: match[::-1]))
        for index, matches in enumerate(list_matches(pattern))
        if matches
    ]


def test_lift_is_near_one_for_shuffled_events_and_two_for_a_planted_step(single_node_database):
    rng = random.Random(1)
    sequences = [rng.choices("abcdefgh", k=30) for _ in range(400)]
    create_events(single_node_database, [list(enumerate(items)) for items in sequences])
    result, _ = mine_sequences(single_node_database, min_count=20, max_gap=2, max_size=3, min_confidence=0)
    assert median(rule.lift for rule in result.rules) == pytest.approx(1, abs=0.06)
    for items in sequences:
        for index in range(29):
            if items[index] == "a" and rng.random() < 0.19:
                items[index + 1] = "b"
    create_events(single_node_database, [list(enumerate(items)) for items in sequences])
    result, _ = mine_sequences(
        single_node_database, min_count=20, max_gap=1, max_size=2, min_confidence=0, min_lift=1.5
    )
    assert [(rule.text, rule.lift) for rule in result.rules] == [("a → b", pytest.approx(2, abs=0.2))]


def test_default_is_a_short_list_that_starts_with_the_planted_path(single_node_database):
    rng = random.Random(2)
    sequences = [[item for step in "pqrst" for item in (step, rng.choice("abcdefgh"))] for _ in range(200)]
    create_events(single_node_database, [list(enumerate(items)) for items in sequences])
    result, patterns = mine_sequences(single_node_database)
    assert next(iter(result.sequences)).text == "p → q → r → s → t"
    assert len(patterns) <= 30
    assert (("p",), ("q",), ("r",), ("t",)) not in patterns


def test_excluded_events_do_not_break_a_contiguous_pattern(database):
    days = [date(2026, 1, 1) + timedelta(offset) for offset in range(3)]
    create_events(database, [list(zip(days, items, strict=True)) for items in ("axb", "axb", "ayb")], "date")
    result, patterns = mine_sequences(database, min_count=2, contiguous=True, exclude="x", min_size=2)
    assert patterns == {(("a",), ("b",)): 2}
    assert [rule.median_gap for rule in result.rules] == [timedelta(2)]
    matches = database.db.pattern_sequences("o", pattern=[["a"], ["b"]]).matches
    assert sorted(matches) == [(0, days[::2]), (1, days[::2])]
