"""A follow-up call takes its options from the result table, whatever happened to the table's name or the run log."""

import pytest

import sqlmine
from tests.support.samples import BASKET_COLUMNS, SMALL_TAXONOMY, create_sample_table

SEQUENCE_COLUMNS = {"sequence": "basket", "ordered_by": "line_number", "item": "item"}


def create_points(database):
    database.execute("CREATE TABLE points AS SELECT n AS id, n::float8 AS x FROM generate_series(1, 20) n")
    database.execute("CREATE TABLE new_points AS SELECT 1 AS id, 25::float8 AS x")


def assign_cluster(database, model):
    return next(iter(database.db.assign_clusters(model, "new_points", id="id").labels)).cluster


def call_follow_ups(database):
    db = database.db
    results = [
        db.rule_baskets("o", antecedent="milk", consequent="cheese", replace=True).baskets,
        db.bundles("o_rules", value="line_number"),
        db.pattern_sequences("s", pattern=[["bread"], ["milk"]], replace=True).matches,
        db.compare(None, "c", runs=["o", "p"], max_q_value=1, replace=True).differences,
        db.assign_clusters("d_points", "new_points", "a", id="id", replace=True).labels,
    ]
    return [sorted(map(str, table)) for table in results]


def test_follow_ups_give_the_same_rows_after_the_run_log_is_cleared(database):
    create_sample_table(database)
    create_points(database)
    for output in "op":
        database.mine_rules(output=output, min_count=2, max_basket_size=3, min_confidence=0.1)
    database.mine_rules(min_count=1, max_basket_size=3, label="name")
    database.db.mine_sequences("source", "s", **SEQUENCE_COLUMNS, min_count=1, max_gap=2)
    database.db.dbscan("points", "d", id="id", features="x", eps=10, min_points=3)
    expected = call_follow_ups(database)
    assert [len(rows) for rows in (expected[0], expected[2])] == [2, 1]
    assert all(expected)
    database.execute("DELETE FROM sqlmine.run_log WHERE output LIKE %s", [f"{database.schema}.%"])
    assert call_follow_ups(database) == expected


def test_rule_baskets_rejects_taxonomy_rules_after_the_run_log_is_cleared(single_node_database):
    database = single_node_database
    database.create_table("tree", "child text, parent text", SMALL_TAXONOMY)
    database.mine_rules(["ac", "bc"], min_count=1, taxonomy="tree")
    database.execute("DELETE FROM sqlmine.run_log WHERE output LIKE %s", [f"{database.schema}.%"])
    database.execute("DROP TABLE tree")
    with pytest.raises(sqlmine.InvalidOptionError, match="no taxonomy"):
        database.db.rule_baskets("o", "source", **BASKET_COLUMNS, antecedent="c", consequent="x")


def test_renamed_rules_keep_their_own_source(database):
    create_sample_table(database)
    database.execute("CREATE TABLE other AS SELECT basket, item, item AS name, 100 AS line_number FROM source")
    database.mine_rules(min_count=2)
    expected = list(database.db.bundles("o_rules", value="line_number"))
    database.execute("ALTER TABLE o_rules RENAME TO january")
    database.mine_rules(source="other", min_count=2)
    assert list(database.db.bundles("january", value="line_number")) == expected


def test_a_renamed_cluster_model_keeps_its_own_eps(database):
    create_points(database)
    for output, eps in (("live", 2), ("staging", 10)):
        database.db.dbscan("points", output, id="id", features="x", eps=eps, min_points=3)
    assert (assign_cluster(database, "live_points"), assign_cluster(database, "staging_points")) == (None, 1)
    database.execute("ALTER TABLE live_points RENAME TO retired; ALTER TABLE staging_points RENAME TO live_points")
    assert (assign_cluster(database, "retired"), assign_cluster(database, "live_points")) == (None, 1)


def test_sibling_tables_are_found_in_another_schema(single_node_database, open_database):
    database = single_node_database
    create_sample_table(database)
    expected = list(database.db.bundles(database.mine_rules(min_count=2, label="name")))
    archive = open_database(database.dsn).schema
    database.execute(f"ALTER TABLE o_rules SET SCHEMA {archive}")
    assert list(database.db.bundles(f"{archive}.o_rules")) == expected
    assert expected[0].family_names[0].istitle()


@pytest.mark.parametrize(
    "copy_statement",
    [
        "CREATE TABLE picks AS TABLE o_rules",
        "CREATE TABLE picks (LIKE o_rules INCLUDING ALL); INSERT INTO picks TABLE o_rules",
    ],
)
def test_a_copy_gives_bundles_and_needs_its_source_as_arguments(single_node_database, copy_statement):
    database = single_node_database
    create_sample_table(database)
    expected = list(database.db.bundles(database.mine_rules(min_count=2), value="line_number"))
    database.execute(copy_statement)
    assert [bundle.family for bundle in database.db.bundles("picks")] == [bundle.family for bundle in expected]
    with pytest.raises(sqlmine.InvalidOptionError, match="has no mining metadata"):
        database.db.bundles("picks", value="line_number")
    # A copy is not tested against chance, so its names have no mark.
    assert list(database.db.bundles("picks", "source", **BASKET_COLUMNS, value="line_number")) == [
        bundle._replace(name=bundle.name.removesuffix(" (could be chance)")) for bundle in expected
    ]


def test_a_copy_mined_under_unknown_options_is_not_matched_to_other_baskets(single_node_database):
    database = single_node_database
    database.mine_rules(["ab", "ab", "c", "abcd"], min_count=2, max_basket_size=3)
    database.execute("CREATE TABLE copy_rules AS TABLE o_rules")
    with pytest.raises(sqlmine.UnusableResultError, match=r"counts 2 baskets .* the source has 3"):
        database.db.rule_baskets("copy", "source", **BASKET_COLUMNS, antecedent="a", consequent="b")
    with pytest.raises(sqlmine.UnusableResultError, match=r"counts 2 baskets .* the source has 3"):
        database.db.bundles("copy_rules", "source", **BASKET_COLUMNS, customer="basket")


def test_a_temporary_source_of_another_session_is_not_mistaken_for_the_mined_one(single_node_database):
    database = single_node_database
    create_sample_table(database)
    database.execute("CREATE TEMPORARY TABLE lines AS TABLE source")
    database.mine_rules(source="lines", min_count=2)
    assert len(database.db.bundles("o_rules", value="line_number"))
    database.execute("DROP TABLE lines; CREATE TEMPORARY TABLE lines AS TABLE source")
    with pytest.raises(sqlmine.InvalidOptionError, match="source must be specified"):
        database.db.bundles("o_rules", value="line_number")


def test_another_role_gets_the_same_bundles_and_clusters(roles):
    create_points(roles.installer)
    result = roles.installer.mine_rules(min_count=2, label="name")
    roles.installer.db.dbscan("points", "d", id="id", features="x", eps=10, min_points=3)
    roles.installer.execute("GRANT SELECT ON o_rules, o_items, d_points, new_points TO PUBLIC")
    expected = list(roles.installer.db.bundles(result, value="line_number"))
    assert list(roles.guest.db.bundles("o_rules", value="line_number")) == expected
    assert assign_cluster(roles.guest, "d_points") == 1


def test_the_catalog_does_not_reveal_items(roles):
    for output in "op":
        roles.installer.mine_rules(output=output, min_count=2, exclude="sugar", must_contain="coffee")
    assert not roles.guest.execute("SELECT FROM pg_description WHERE description ~ 'sugar|coffee'")
    with pytest.raises(sqlmine.InvalidOptionError, match="exclude must be specified"):
        roles.guest.db.compare(runs=["o", "p"])
    for database, options in ((roles.installer, {}), (roles.guest, {"exclude": "sugar"})):
        differences = database.db.compare(runs=["o", "p"], min_count=1, max_q_value=1, **options).differences
        assert {"sugar", "tea"} & {item for row in differences for item in row.items} == {"tea"}
