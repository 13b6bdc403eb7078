"""Helpers for the tests of mine_sequences."""

import random
from fractions import Fraction

import pytest

from tests.support import oracles
from tests.support.samples import SMALL_TAXONOMY

EVENT_COLUMNS = {"sequence": "customer_id", "ordered_by": "event_time", "item": "item"}


def to_tuples(pattern):
    return tuple(map(tuple, pattern))


def create_events(database, sequences, time_type="integer"):
    rows = [(customer_id, time, item) for customer_id, sequence in enumerate(sequences) for time, item in sequence]
    random.Random(1).shuffle(rows)
    database.create_table("events", f"customer_id integer, event_time {time_type}, item text", rows)


def mine_sequences(database, **options):
    result = database.db.mine_sequences("events", "o", **EVENT_COLUMNS | {"replace": True} | options)
    rows = list(result.sequences)
    patterns = {to_tuples(row.pattern): row.count for row in rows}
    assert len(patterns) == len(rows)
    assert all(row.size == sum(map(len, row.pattern)) for row in rows)
    return result, patterns


def assert_patterns_match_oracle(database, sequences, constraints, min_count, partitions, has_taxonomy):
    create_events(database, sequences)
    database.create_table("tree", "child text, parent text", SMALL_TAXONOMY)
    size_options = {"max_size": 4} if has_taxonomy or constraints.get("window_size") else {}
    result, patterns = mine_sequences(
        database,
        min_count=min_count,
        partitions=partitions,
        taxonomy="tree" if has_taxonomy else None,
        **constraints,
        **size_options,
    )
    assert patterns == oracles.compute_sequential_patterns(
        sequences, min_count, taxonomy=SMALL_TAXONOMY * has_taxonomy, **constraints, **size_options
    )
    rules = {to_tuples(rule.antecedent + rule.consequent): rule for rule in result.rules}
    assert {pattern: (rule.antecedent_count, rule.consequent_count) for pattern, rule in rules.items()} == {
        pattern: (patterns[pattern[:-1]], patterns[pattern[-1:]])
        for pattern, count in patterns.items()
        if len(pattern) > 1 and Fraction(count, patterns[pattern[:-1]]) >= 0.5
    }
    if "max_gap" not in constraints:
        for rule in rules.values():
            assert rule.lift == pytest.approx(rule.confidence / rule.consequent_count * len(sequences))
    return patterns
