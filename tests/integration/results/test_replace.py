"""A replace keeps the table and all that is attached to it, or fails and names the user's data."""

import pandas
import pytest

import sqlmine
from tests.support.results import get_rule_counts
from tests.support.samples import BASKET_COLUMNS, create_sample_table

ATTACHED_OBJECTS = """
    SELECT oid, relacl::text, relrowsecurity, relforcerowsecurity, obj_description(oid, 'pg_class'),
           ARRAY(SELECT pg_describe_object(classid, objid, 0) FROM pg_depend WHERE refobjid = c.oid AND deptype <> 'i'
                 ORDER BY 1)
    FROM pg_class c WHERE oid = %s::regclass
"""


def run_related_items(database, **options):
    return database.db.related_items("source", "o", **BASKET_COLUMNS, min_count=1, replace=True, **options)


def test_a_users_column_with_values_fails_the_run_and_nothing_changes(database):
    create_sample_table(database)
    expected = get_rule_counts(database.mine_rules(min_count=2, period="day"))
    database.execute("ALTER TABLE o_rules ADD review_status text; UPDATE o_rules SET review_status = 'approved'")
    for call in (
        lambda: database.db.refresh("o"),
        lambda: database.mine_rules(min_count=3),
        lambda: database.mine_itemsets(min_count=3),
        lambda: database.db.derive_rules("o", replace=True),
    ):
        with pytest.raises(sqlmine.OutputConflictError, match='column "review_status"'):
            call()
    assert database.fetch_value("SELECT count(review_status) FROM o_rules") == len(expected)


def test_empty_and_generated_columns_of_the_user_stay(single_node_database):
    database = single_node_database
    database.mine_rules(["ab", "ab", "a"], min_count=1)
    database.execute("ALTER TABLE o_rules ADD note text, ADD doubled bigint GENERATED ALWAYS AS (count * 2) STORED")
    database.mine_rules(["ab"] * 3, min_count=1)
    assert database.execute("SELECT DISTINCT note, doubled FROM o_rules") == [(None, 6)]


def test_attached_objects_stay_when_columns_are_added_and_dropped(database):
    create_sample_table(database)
    expected = get_rule_counts(database.mine_rules(min_count=2))
    for statement in (
        "CREATE TABLE audit (operation text)",
        "CREATE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO audit VALUES (TG_OP); RETURN NULL; END'",
        "CREATE TRIGGER audit AFTER INSERT OR DELETE ON o_rules EXECUTE FUNCTION log_change()",
        "CREATE INDEX ON o_rules (lift)",
        "CREATE VIEW strong AS SELECT antecedent, lift FROM o_rules",
        "CREATE POLICY strong_only ON o_rules USING (lift > 1.3)",
        "ALTER TABLE o_rules ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        "GRANT SELECT ON o_rules TO PUBLIC",
        "COMMENT ON TABLE o_rules IS 'for the dashboard'",
    ):
        database.execute(statement)
    attached = database.execute(ATTACHED_OBJECTS, ["o_rules"])

    grouped = database.mine_rules(min_count=2, group_by="day")
    assert database.execute(ATTACHED_OBJECTS, ["o_rules"]) == attached
    assert list(grouped.rules.columns)[:2] == ["day", "antecedent"]
    with pytest.raises(sqlmine.UnusableResultError, match="several groups"):
        list(database.db.recommend("o_rules", ["milk"]))

    result = database.mine_rules(min_count=2)
    assert database.execute(ATTACHED_OBJECTS, ["o_rules"]) == attached
    database.execute("ALTER TABLE o_rules NO FORCE ROW LEVEL SECURITY")
    assert get_rule_counts(result) == expected
    assert database.fetch_value("SELECT array_agg(operation) FROM audit") == ["DELETE", "INSERT"] * 2


def test_rules_are_derived_from_itemsets_whose_group_column_was_added_in_place(single_node_database):
    database = single_node_database
    create_sample_table(database)
    database.mine_itemsets(min_count=2)
    database.execute("CREATE INDEX ON o_itemsets (size)")
    database.mine_itemsets(min_count=1, group_by="day")
    expected = database.mine_rules(output="fresh", min_count=1, group_by="day").rules
    assert sorted(database.db.derive_rules("o").rules) == sorted(expected)


def test_an_index_on_a_column_that_must_go_is_named(single_node_database):
    database = single_node_database
    create_sample_table(database)
    database.mine_rules(min_count=2, group_by="day")
    database.execute("CREATE INDEX by_day ON o_rules (day)")
    with pytest.raises(sqlmine.OutputConflictError, match=r'by_day depends on column "day"'):
        database.mine_rules(min_count=2)


def test_a_plain_table_gets_the_documented_column_order_and_keeps_its_comments(single_node_database):
    database = single_node_database
    create_sample_table(database)
    database.mine_rules(min_count=2)
    database.execute("COMMENT ON COLUMN o_rules.lift IS 'see the wiki'")
    database.mine_rules(min_count=2, group_by="day")
    assert database.execute("TABLE o_rules")[0]._fields[:2] == ("day", "antecedent")
    assert database.fetch_value("SELECT col_description('o_rules'::regclass, 7)") == "see the wiki"


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "NO ACTION"])
def test_rows_that_reference_a_result_stay(database, action):
    create_sample_table(database)
    run_related_items(database)
    database.execute(
        f"CREATE TABLE notes (item text, rank int, FOREIGN KEY (item, rank) REFERENCES o_related ON DELETE {action})"
    )
    database.execute("INSERT INTO notes VALUES ('tea', 1), ('milk', 2)")
    database.execute("DELETE FROM source WHERE item = 'sugar'")
    expected = database.db.related_items("source", **BASKET_COLUMNS, min_count=1, label="name").related
    assert sorted(run_related_items(database, label="name").related, key=str) == sorted(expected, key=str)
    with pytest.raises(sqlmine.OutputConflictError, match=r"foreign key notes_item_rank_fkey of .*notes"):
        run_related_items(database, exclude="tea")
    assert sorted(database.execute("TABLE notes")) == [("milk", 2), ("tea", 1)]


def test_a_revoked_default_privilege_stays_revoked(database):
    create_sample_table(database)
    database.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {database.schema} GRANT SELECT ON TABLES TO PUBLIC")
    database.mine_rules(min_count=2, period="day")
    database.db.load([["a"]], "lines")
    database.execute("REVOKE ALL ON o_rules, o_partitions, lines FROM PUBLIC")
    is_readable = "SELECT has_table_privilege('public', %s, 'SELECT')"
    database.mine_rules(min_count=1, period="day", item="line_number")
    assert not database.fetch_value(is_readable, ["o_partitions"])
    database.mine_rules(min_count=2, group_by="day")
    database.db.load([[1]], "lines", replace=True)
    assert [database.fetch_value(is_readable, [name]) for name in ("o_rules", "lines", "o_items")] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("scope", ["ALL TABLES", "TABLE o_rules, o_periods"])
def test_replace_and_refresh_work_under_a_publication(roles, scope):
    database = roles.installer
    expected = get_rule_counts(database.mine_rules(min_count=2, period="day"))
    roles.superuser.execute(f"CREATE PUBLICATION warehouse FOR {scope}")
    try:
        assert get_rule_counts(database.db.refresh("o")) == expected
        for output in ("o", "new", "new"):
            database.mine_rules(output=output, min_count=2, period="day")
            database.db.derive_rules(output, replace=True)
            assert get_rule_counts(database.db.refresh(output)) == expected
        database.mine_rules(min_count=2, item="line_number", period="day")
        published = "SELECT count(*) FROM pg_publication_tables WHERE schemaname = %s AND tablename = 'o_rules'"
        assert database.fetch_value(published, [database.schema]) == 1
    finally:
        roles.superuser.execute("DROP PUBLICATION warehouse")


def test_load_keeps_attached_objects_and_names_a_users_column(database):
    database.db.load(pandas.DataFrame({"basket": [1], "item": ["a"], "old": [1]}), "lines")
    database.execute("CREATE INDEX ON lines (item); GRANT SELECT ON lines TO PUBLIC")
    attached = database.execute(ATTACHED_OBJECTS, ["lines"])
    frame = pandas.DataFrame({"basket": [2], "item": ["b"], "price": [3]})
    assert database.db.load(frame, "lines", replace=True) == 1
    assert database.execute(ATTACHED_OBJECTS, ["lines"]) == attached
    database.execute("ALTER TABLE lines ADD note text DEFAULT 'checked'")
    for column in frame.columns:
        database.execute(f"COMMENT ON COLUMN lines.{column} IS 'described by the user'")
    for new_frame in (frame, frame.assign(note="from the file")):
        with pytest.raises(sqlmine.OutputConflictError, match='column "note"'):
            database.db.load(new_frame, "lines", replace=True)
    assert database.execute("TABLE lines") == [(2, "b", 3, "checked")]


def test_load_distributes_a_table_that_it_replaces_in_place(citus_database):
    citus_database.db.load([["a"]], "lines")
    citus_database.execute("CREATE INDEX ON lines (item)")
    for _ in range(2):
        citus_database.db.load([["b"], ["c"]], "lines", basket="basket", distribute=True, replace=True)
    assert citus_database.fetch_value("SELECT count(*) FROM pg_dist_partition WHERE logicalrelid = 'lines'::regclass")
    assert sorted(citus_database.execute("SELECT item FROM lines")) == [("b",), ("c",)]
