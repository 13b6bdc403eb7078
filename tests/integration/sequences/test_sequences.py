import json
import random
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.database import create_configured_database
from tests.support.samples import SMALL_TAXONOMY
from tests.support.sequences import assert_patterns_match_oracle, create_events, mine_sequences
from tests.support.strategies import small_sequences, time_constraints


def mine_pattern_texts(database, **options):
    return {row.text for row in mine_sequences(database, **options)[0].sequences if row.size > 1}


@settings(max_examples=60)
@given(
    small_sequences,
    time_constraints,
    st.integers(1, 3),
    st.sampled_from([None, None, 3]),
    st.sampled_from([False, False, True]),
)
def test_patterns_match_brute_force(single_node_database, sequences, constraints, min_count, partitions, has_taxonomy):
    assert_patterns_match_oracle(single_node_database, sequences, constraints, min_count, partitions, has_taxonomy)


@settings(max_examples=8)
@given(small_sequences, time_constraints, st.integers(1, 3), st.sampled_from([None, 3]), st.booleans())
def test_pattern_sequences_returns_matching_sequences(
    database, sequences, constraints, min_count, partitions, has_taxonomy
):
    patterns = assert_patterns_match_oracle(database, sequences, constraints, min_count, partitions, has_taxonomy)
    pattern = max(patterns, key=lambda candidate: (sum(map(len, candidate)), candidate), default=(("a",), ("z",)))
    matches = database.db.pattern_sequences("o", pattern=list(map(list, pattern)), replace=True).matches
    extended_sequences = [
        [
            (time, node)
            for time, item in sequence
            for node in oracles.extend_with_ancestors([item], SMALL_TAXONOMY * has_taxonomy)
        ]
        for sequence in sequences
    ]
    assert sorted(row.customer_id for row in matches) == [
        customer_id
        for customer_id, sequence in enumerate(extended_sequences)
        if oracles.contains_pattern(sequence, pattern, **constraints)
    ]


@pytest.mark.parametrize("constraints", [{}, {"max_gap": 9, "window_size": 1}], ids=str)
def test_long_sequences_of_many_lengths_match_brute_force(single_node_database, constraints):
    rng = random.Random(2)
    sequences = [[(time, rng.choice("abcdefghijkl")) for time in range(length)] for length in range(1, 40, 3)]
    create_events(single_node_database, sequences)
    assert mine_sequences(single_node_database, min_count=9, max_size=2, **constraints)[
        1
    ] == oracles.compute_sequential_patterns(sequences, 9, 2, **constraints)


@pytest.fixture(scope="module")
def eager_delegation_database(single_node_server):
    """Searches delegate as early as possible, and emit a notice when they delegate or skip an equivalent pattern."""
    database = create_configured_database(single_node_server, delegation_steps=1, trace_delay=0)
    with database.db:
        yield database


@settings(max_examples=25)
@given(small_sequences, time_constraints, st.integers(1, 2), st.booleans())
def test_delegation_does_not_change_patterns(
    eager_delegation_database, sequences, constraints, min_count, has_taxonomy
):
    assert_patterns_match_oracle(
        eager_delegation_database, sequences + [[(0, "z")]] * 80, constraints, min_count, None, has_taxonomy
    )


@pytest.mark.parametrize(
    "constraints", [{}, {"max_gap": 2}, {"max_gap": 3, "max_span": 7}, {"max_gap": 3, "min_gap": 1}], ids=str
)
def test_equivalent_patterns_are_fully_expanded(eager_delegation_database, constraints):
    common_events = [*enumerate("abcdabef"), (4, "i")]
    eager_delegation_database.notices.clear()
    patterns = assert_patterns_match_oracle(
        eager_delegation_database,
        [common_events, common_events, common_events[1:6], *[[(0, "z")]] * 70],
        constraints,
        2,
        None,
        False,
    )
    assert {"delegation", "equivalent_pattern"} <= {
        notice.message.split()[1] for notice in eager_delegation_database.notices
    }
    assert (
        mine_sequences(
            eager_delegation_database, min_count=2, max_results=len(patterns), min_confidence=1, **constraints
        )[1]
        == patterns
    )
    with pytest.raises(sqlmine.TooManyResultsError):
        mine_sequences(eager_delegation_database, min_count=2, max_results=len(patterns) - 1, **constraints)
    assert mine_sequences(eager_delegation_database, min_count=2, max_size=5, **constraints)[1] == {
        pattern: count for pattern, count in patterns.items() if sum(map(len, pattern)) <= 5
    }


@pytest.mark.parametrize("lengths", [(40, 4), (100, 30, 9, 3)], ids=str)
def test_skewed_sequence_lengths_match_brute_force(single_node_database, lengths):
    sequences = [[(time, "abc"[time % 3]) for time in range(length)] for length in [*lengths, *[1] * 60]]
    create_events(single_node_database, sequences)
    assert mine_sequences(single_node_database, min_count=2, max_size=2)[1] == oracles.compute_sequential_patterns(
        sequences, 2, 2
    )


def test_gap_and_window_boundaries(database):
    create_events(database, [[(1, "a"), (2, "b"), (3, "c")]])
    assert mine_pattern_texts(database, min_count=1, max_gap=1) == {"a → b", "b → c", "a → b → c"}
    create_events(database, [[(1, "a"), (9, "a"), (10, "b")]])
    assert mine_pattern_texts(database, min_count=1, max_gap=2) == {"a → b"}
    create_events(database, [[(1, "a"), (2, "b"), (5, "c"), (6, "d")]])
    for constraint, is_expected in (
        ({"max_gap": 5}, True),
        ({"max_gap": 4}, False),
        ({"min_gap": 2}, True),
        ({"min_gap": 3}, False),
    ):
        assert (
            "a + b → c + d" in mine_pattern_texts(database, min_count=1, window_size=1, **constraint)
        ) == is_expected


def test_time_constraints_on_two_sequences(database):
    create_events(database, [[(1, "R"), (2, "F"), (15, "E"), (15, "S")], [(1, "F"), (1, "R"), (20, "M"), (50, "E")]])
    unconstrained_patterns = {"R → E", "F → E"}
    for options, expected_patterns in (
        ({}, unconstrained_patterns),
        ({"max_gap": 49}, unconstrained_patterns),
        ({"min_gap": 12}, unconstrained_patterns),
        ({"window_size": 7}, unconstrained_patterns | {"F + R", "F + R → E"}),
        ({"window_size": 7, "max_gap": 30}, {"F + R"}),
        ({"min_gap": 13}, {"R → E"}),
        ({"max_gap": 48}, set()),
        ({"min_gap": 14}, set()),
    ):
        assert mine_pattern_texts(database, min_count=2, **options) == expected_patterns, options


@pytest.mark.parametrize(
    ("time_type", "times", "sufficient_gap", "insufficient_gap"),
    [
        # Daylight saving time in Europe/London ends between these two timestamps.
        ("timestamptz", ["2026-10-24 12:00+01", "2026-10-25 12:00+00"], "25 hours", "1 day"),
        ("timestamp", ["2026-10-24 12:00", "2026-10-25 12:00"], timedelta(days=1), "23:59:59.999999"),
        ("date", ["2026-01-01", "2026-01-15"], "2 weeks", 13),
        ("float8", [0.1, 0.3], "0.2", "0.19999999999999999"),
        ("bigint", [2**62, 2**62 + 2], 2, 1),
    ],
)
def test_max_gap_is_exact_for_each_time_type(single_node_database, time_type, times, sufficient_gap, insufficient_gap):
    single_node_database.execute("SET TimeZone = 'Europe/London'")
    create_events(single_node_database, [list(zip(times, "ab", strict=True))], time_type)
    assert mine_pattern_texts(single_node_database, min_count=1, max_gap=sufficient_gap) == {"a → b"}
    assert not mine_pattern_texts(single_node_database, min_count=1, max_gap=insufficient_gap)


@pytest.mark.parametrize(
    ("time_type", "options", "message"),
    [
        ("integer", {"min_gap": -1}, "0 or more"),
        ("integer", {"min_gap": 2, "max_gap": 2}, "greater than min_gap"),
        ("integer", {"max_gap": "3 days"}, "a number without a unit"),
        ("timestamp", {"max_span": 3}, "with a unit"),
        ("timestamp", {"window_size": "-1 hour"}, "0 or more"),
        ("date", {"max_gap": "1 month"}, "months and years"),
        ("date", {"max_gap": "invalid"}, "an interval, such as"),
        ("text", {}, "timestamps, dates or numbers"),
    ],
)
def test_invalid_time_constraints_are_rejected(single_node_database, time_type, options, message):
    create_events(single_node_database, [], time_type)
    with pytest.raises(sqlmine.Error, match=message):
        mine_sequences(single_node_database, min_count=1, **options)


def test_rows_with_null_time_or_sequence_are_counted(database):
    rows = [
        ("B", 1, ["b", "a"]),
        ("B", None, ["c"]),
        ("a", None, ["c"]),
        (None, 1, ["c"]),
        ("c", 1, []),
        ("B", 2, ["a"]),
    ]
    database.create_table("events", "customer_id text, event_time integer, item text[]", rows)
    result, patterns = mine_sequences(database, min_support=0.5, max_size=2)
    assert patterns.keys() == {(("a",),), (("b",),), (("a", "b"),), (("a",), ("a",)), (("b",), ("a",))}
    assert {"sequences": 2, "rows_without_time": 2, "rows_without_sequence": 1}.items() <= result.run["input"].items()
    database.execute("DELETE FROM events")
    assert not mine_sequences(database)[1]


@pytest.mark.parametrize("constraints", [{}, {"max_gap": 50_000}, {"window_size": 30_000, "max_span": 60_000}], ids=str)
def test_one_very_long_sequence_among_short_sequences(single_node_database, constraints):
    create_events(single_node_database, [[(1, "a"), (40_000, "b")]] * 3)
    single_node_database.execute("INSERT INTO events SELECT 9, n, chr(97 + n % 20) FROM generate_series(1, 100000) n")
    assert mine_sequences(single_node_database, min_count=2, **constraints)[1] == {
        (("a",),): 4,
        (("b",),): 4,
        (("a",), ("b",)): 4,
    }


@pytest.mark.parametrize("times", [range(40), [1] * 40])
def test_limit_error_suggests_max_size(single_node_database, times):
    items = random.Random(3).sample(range(100), 40)
    create_events(single_node_database, [list(zip(times, map(str, items), strict=True))] * 2)
    with pytest.raises(sqlmine.TooManyResultsError, match="max_size => 3"):
        mine_sequences(single_node_database, min_count=2)
    assert len(mine_sequences(single_node_database, min_count=2, max_size=2)[1]) == 40 + 780


@pytest.mark.parametrize("constraints", [{"max_gap": 2}, {"max_gap": 3, "window_size": 1, "max_size": 40}], ids=str)
def test_max_results_applies_when_no_single_pattern_exceeds_it(database, constraints):
    create_events(database, [[(time, str(time)) for time in range(70)]] * 2)
    database.execute("INSERT INTO events SELECT id, 0, 'z' FROM generate_series(2, 25000) id; ANALYZE events")
    with pytest.raises(sqlmine.TooManyResultsError, match="would fit"):
        mine_sequences(database, min_count=2, **constraints)
    assert database.list_tables() == {"events"}


def test_cli_reads_event_logs_and_spmf_files(single_node_database, tmp_path):
    (tmp_path / "log.csv").write_text("Customer;Date;Code;Name\n1;13/01/2026;7;Tent\n1;20/01/2026;8;Gas\n2;;7;Tent\n")
    flags = ["--sequence=customer", "--ordered-by=date", "--item=code", "--dsn", single_node_database.dsn]
    process = run_cli("sequences", tmp_path / "log.csv", *flags, "--label=name", "--max-gap", "7 days", "--rules")
    assert "Tent → Gas" in process.stdout
    assert "chose min_count => 1" in process.stderr.replace("--min-count", "min_count =>")
    process = run_cli("matches", "last_run", tmp_path / "log.csv", *flags, '--pattern=[["7"], ["8"]]', "--format=json")
    assert json.loads(process.stdout) == [{"Customer": 1, "times": ["2026-01-13", "2026-01-20"]}]

    (tmp_path / "a.txt").write_text("@CONVERTED_FROM_TEXT\n1 2 -1 3 -1 -2\n\n<0> 1 2 -1 <9> 3 -1 -2\n")
    process = run_cli(
        "sequences",
        tmp_path / "a.txt",
        "--min-count=2",
        "--max-gap=9",
        "--format=json",
        "--dsn",
        single_node_database.dsn,
    )
    assert [["1", "2"], ["3"]] in [row["pattern"] for row in json.loads(process.stdout)]


def test_small_partitions_do_not_cause_false_limit_error(single_node_database):
    rows = [(sequence_id, time, item) for sequence_id in range(1, 9) for time, item in ((1, 0), (2, 100))]
    rows += [row for item in range(3, 31) for row in ((1, item, item), (2, 40 - item, item))]
    single_node_database.create_table("source", "sequence int, time int, item int", rows)
    options = {"sequence": "sequence", "ordered_by": "time", "item": "item", "min_count": 2, "partitions": 4}
    assert len(single_node_database.db.mine_sequences("source", **options).sequences) == 115


@pytest.mark.parametrize("time_type", ["real", "float8", "numeric"])
def test_nan_time_is_treated_as_missing(database, time_type):
    database.create_table(
        "events", f"customer_id integer, event_time {time_type}, item text", [(1, 1, "a"), (1, 2, "b"), (1, "NaN", "c")]
    )
    result, patterns = mine_sequences(database, min_count=1)
    assert patterns.keys() == {(("a",),), (("b",),), (("a",), ("b",))}
    assert result.run["input"]["rows_without_time"] == 1
