import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine
from tests.support.samples import BASKET_COLUMNS, create_store_baskets
from tests.support.strategies import small_baskets


@given(baskets=small_baskets, basket=st.sets(st.sampled_from("abcdefgz")), is_indexed=st.booleans())
def test_recommendations_match_brute_force(single_node_database, baskets, basket, is_indexed):
    rules = single_node_database.mine_rules(baskets, min_count=1, min_confidence=0.3).rules
    if is_indexed:
        single_node_database.db.index_rules(rules)
    best_scores = {}
    for rule in rules:
        for item in set(rule.consequent) - basket if set(rule.antecedent) <= basket and not rule.consequent[1:] else ():
            best_scores[item] = max(best_scores.get(item, (0, 0)), (rule.confidence, rule.lift))
    recommendations = list(single_node_database.db.recommend(rules, sorted(basket), per_basket=3))
    assert [row.item for row in recommendations] == sorted(
        best_scores, key=lambda item: (-best_scores[item][0], -best_scores[item][1], item)
    )[:3]
    assert all(set(row.because) <= basket for row in recommendations)


def test_recommendation_reports_per_item_measures(single_node_database):
    result = single_node_database.mine_rules([["sugar", "flour", "bread"]] * 2 + [["bread"]] * 8, min_count=2)
    assert [(row.item, row.lift) for row in single_node_database.db.recommend(result, "sugar")] == [
        ("flour", 5),
        ("bread", 1),
    ]
    closed_result = single_node_database.mine_rules(min_count=2, keep="closed")
    assert [row[:4] for row in single_node_database.db.recommend(closed_result, "sugar")] == [
        ("bread", 1, 1, None),
        ("flour", 2, 1, None),
    ]


def test_follow_up_calls_read_file_with_mined_columns(single_node_database, tmp_path):
    csv_path = tmp_path / "a.csv"
    csv_path.write_text("order,product,name,day\n" + "".join(f"{n},P1,gin,1\n{n},P2,tonic,2\n" for n in range(3)))
    result = single_node_database.db.mine_rules(csv_path, "o", item="name", min_count=2)
    assert next(iter(single_node_database.db.evaluate(result, csv_path))).hit_rate == 1
    assert len(single_node_database.db.rule_baskets("o", csv_path, antecedent="gin", consequent="tonic").baskets) == 3
    single_node_database.db.mine_sequences(csv_path, "s", sequence="order", item="name", min_count=2)
    assert len(single_node_database.db.pattern_sequences("s", csv_path, pattern=[["gin"], ["tonic"]]).matches) == 3
    single_node_database.db.pattern_sequences("s", csv_path, pattern=[["P1"]], replace=True)
    assert 'pattern names "P1", which the source does not contain' in single_node_database.warnings


def test_recommend_baskets_accepts_rules_and_related_items(database):
    rules = database.mine_rules([[1, 3], [2, 3]], min_count=1, min_confidence=1).rules
    related = database.db.related_items("source", "o", **BASKET_COLUMNS, min_count=1).related
    assert database.execute("SELECT item, rank FROM sqlmine.recommend('o_rules', ARRAY[1, 2])") == [(3, 1)]
    database.create_baskets([[1, 2], [3], [1, 2, 3]], "integer", name="carts")
    if database.fetch_value("SELECT count(*) FROM pg_extension WHERE extname = 'citus'"):
        database.execute("SELECT create_distributed_table('carts', 'basket', shard_count => 4)")
    recommendations = database.db.recommend_baskets(rules, "carts", **BASKET_COLUMNS).recommendations
    assert [(row.basket, row.item, row.because) for row in recommendations] == [(0, 3, [1])]
    recommendations = database.db.recommend_baskets(related, "carts", **BASKET_COLUMNS).recommendations
    assert sorted((row.basket, row.rank, row.item) for row in recommendations) == [(0, 1, 3), (1, 1, 1), (1, 2, 2)]


def test_evaluate_scores_model_and_baseline_on_holdout(database):
    database.mine_rules(["ab"] * 3 + ["z"] * 9 + ["y"] * 5, min_count=3)
    database.create_baskets(["ab", "cz", "a"], name="holdout")
    model, baseline = database.db.evaluate("o_rules", "holdout", **BASKET_COLUMNS, per_basket=1)
    assert (model, baseline) == (("model", 4, 0.5, 0.5, 2, 0.5, 0.5), ("bestsellers", 4, 0.25, 1, 2, 0, 0))


def test_incompatible_inputs_are_rejected(single_node_database):
    create_store_baskets(single_node_database, ["ab"], ["ab"])
    single_node_database.mine_rules(group_by="store", min_count=1, output="grouped")
    with pytest.raises(sqlmine.UnusableResultError, match="several groups"):
        single_node_database.db.rule_baskets("grouped", antecedent="a", consequent="b")

    single_node_database.mine_itemsets(min_count=1, output="items")
    single_node_database.mine_itemsets(min_count=1, output="stores", item="store")
    with pytest.raises(sqlmine.InvalidOptionError, match="identical in basket, item"):
        single_node_database.db.compare(runs=["items", "stores"])

    single_node_database.mine_rules([[1, 2]], min_count=1)
    with pytest.raises(sqlmine.InvalidOptionError, match="the model's type, integer"):
        single_node_database.execute("SELECT * FROM sqlmine.recommend('o_rules', ARRAY[1.4])")
    with pytest.raises(sqlmine.InvalidOptionError, match="items of type integer"):
        single_node_database.db.rule_baskets("o", antecedent="1", consequent="milk")
    with pytest.raises(sqlmine.InvalidOptionError, match="rename it"):
        single_node_database.db.recommend_baskets(
            "o_rules", query="SELECT basket AS rank, item FROM source", basket="rank", item="item"
        )


def test_recommend_uses_citext_equality(single_node_database):
    single_node_database.execute("CREATE EXTENSION citext")
    single_node_database.create_baskets([["Gin", "tonic"], ["GIN", "Tonic"]], "citext")
    for model in (
        single_node_database.mine_rules(min_count=2).rules,
        single_node_database.db.related_items("source", **BASKET_COLUMNS, min_count=2).related,
    ):
        assert [row.item.lower() for row in single_node_database.db.recommend(model, ["gin"])] == ["tonic"]
