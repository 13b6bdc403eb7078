"""A run touches only the tables that it created, or that its own role created earlier."""

import json

import pytest

import sqlmine
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_ITEMSET_COUNTS


def test_a_table_with_a_work_table_name_is_not_used(roles):
    roles.installer.mine_rules(min_count=2)
    next_run_id = roles.guest.fetch_value("SELECT last_value + 1 FROM sqlmine.run_log_id_seq")
    names = [f"sqlmine_{next_run_id}_{suffix}" for suffix in ("postings", "partitions", "items", "itemsets")]
    for name in names:
        roles.guest.execute(f"CREATE TABLE {name} (note text); GRANT ALL ON {name} TO PUBLIC")
    assert get_itemset_counts(roles.installer.mine_rules(min_count=2)) == TEXTBOOK_ITEMSET_COUNTS
    assert [roles.guest.fetch_value(f"SELECT count(*) FROM {name}") for name in names] == [0] * 4


def test_the_callers_temporary_table_with_a_work_table_name_is_not_dropped(single_node_database):
    single_node_database.execute("CREATE TEMPORARY TABLE sqlmine_models AS SELECT 7")
    single_node_database.mine_rules(["ab"], min_count=1)
    assert single_node_database.fetch_value("TABLE sqlmine_models") == 7


def test_a_log_row_of_another_role_does_not_make_a_table_replaceable(roles):
    roles.installer.execute("CREATE TABLE sales_items AS SELECT 7 AS amount")
    entry = {
        "name": f"{roles.installer.schema}.sales_items",
        "oid": roles.guest.fetch_value("SELECT 'sales_items'::regclass::oid"),
    }
    roles.guest.mine_itemsets(min_count=2)
    roles.guest.execute("UPDATE sqlmine.run_log SET tables = %s", [json.dumps({"items": entry})])
    with pytest.raises(sqlmine.OutputConflictError, match="did not create it"):
        roles.installer.mine_itemsets(output="sales", min_count=2)
    with pytest.raises(sqlmine.UnusableResultError):
        roles.installer.db.drop_run("sales")
    assert roles.installer.fetch_value("TABLE sales_items") == 7


@pytest.mark.parametrize("role", ["installer", "superuser"])
def test_another_roles_result_is_not_replaced_or_refreshed(roles, role):
    roles.guest.mine_rules(min_count=2, period="day")
    roles.guest.execute("GRANT ALL ON o_items, o_itemsets, o_rules, o_refresh TO PUBLIC")
    database = getattr(roles, role)
    for call in (lambda: database.mine_rules(min_count=3), lambda: database.db.refresh("o")):
        with pytest.raises(sqlmine.OutputConflictError, match=f"is owned by the role {roles.guest_name}"):
            call()
    roles.superuser.execute(f"SET ROLE {roles.guest_name}")
    assert len(roles.superuser.db.refresh("o").itemsets) == len(TEXTBOOK_ITEMSET_COUNTS)


def test_load_does_not_replace_another_roles_table(roles):
    roles.guest.db.load([["a"]], "lines")
    with pytest.raises(sqlmine.OutputConflictError, match="another role"):
        roles.installer.db.load([["b"]], "lines", replace=True)


def test_load_replaces_only_the_table_in_the_first_schema(database, open_database):
    database.db.load([["a"]], "orders")
    scratch = open_database(database.dsn).schema
    database.execute(f"SET search_path = {scratch}, {database.schema}")
    for replace in (False, True):
        database.db.load([["b", "c"]], "orders", replace=replace)
    assert database.execute(f"SELECT item FROM {database.schema}.orders") == [("a",)]
    assert database.fetch_value(f"SELECT count(*) FROM {scratch}.orders") == 2


def test_text_that_resembles_the_task_filter_stays_text(database):
    text = "task, $1) task_id, $1) {{item}}"
    database.create_table("source", f'basket int, "{text}" text', [(n, item) for n in (1, 2) for item in (text, "b")])
    for algorithm in ("apriori", "partition", "data_distribution"):
        result = database.mine_itemsets(item=text, must_contain=text, min_count=2, algorithm=algorithm)
        assert get_itemset_counts(result) == {(text,): 2, ("b", text): 2}
    result = database.db.mine_sequences("source", "s", sequence="basket", ordered_by="basket", item=text, min_count=2)
    assert len(result.sequences) == 3
