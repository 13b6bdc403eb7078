import random
import re

from tests.support.results import get_itemset_counts, get_rule_counts
from tests.support.samples import TEXTBOOK_BASKETS


def test_top_k_needs_no_threshold_when_low_threshold_exceeds_limit(database):
    baskets = [range(40), range(40), *[[0, 1, 2]] * 3, *[[0, 1]] * 4]
    assert get_itemset_counts(database.mine_itemsets(baskets, top_k=3)) == {(0,): 9, (1,): 9, (0, 1): 9}
    assert len(database.mine_rules(top_k=3).rules) == 12


def test_automatic_threshold_is_reported_and_reproducible(database):
    rng = random.Random(2)
    item_groups = [range(index * 3, index * 3 + 3) for index in range(300)]
    baskets = [[*rng.choices(item_groups, range(1, 301))[0], rng.randrange(10**4, 10**5)] for _ in range(6000)]
    rule_counts = get_rule_counts(database.mine_rules(baskets))
    assert 250 <= len(rule_counts) < 1000
    count, support = re.search(r"min_count => (\d+) \(min_support => ([\d.]+)\)", database.warnings).groups()
    all_rule_counts = get_rule_counts(database.mine_rules(min_count=count))
    assert rule_counts.items() <= all_rule_counts.items()
    assert all_rule_counts == get_rule_counts(database.mine_rules(min_support=support))


def test_empty_result_warning_suggests_thresholds(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=4)
    assert "non-empty with min_count => 2" in single_node_database.warnings
    single_node_database.mine_rules(["ab", "ab", "a", "a", "a", "b", "b", "b"], min_count=2)
    assert "min_confidence => 0.4" in single_node_database.warnings


def test_thresholds_are_exact(database):
    assert ("a", "b") in get_itemset_counts(database.mine_itemsets(["ab"] * 7 + ["c"] * 93, min_support=0.07))
    result = database.mine_rules(["ab"] * 3 + ["a"] + ["c"] * 6, min_count=1, min_confidence=0.75)
    assert (("a",), ("b",)) in get_rule_counts(result)
