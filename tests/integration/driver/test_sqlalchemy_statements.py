import pytest
import sqlalchemy
from sqlalchemy import Column, Integer, MetaData, Table, bindparam, select, text
from sqlalchemy.dialects.postgresql import JSONB

import sqlmine
from tests.support.results import get_itemset_counts
from tests.support.samples import TEXTBOOK_BASKETS, TEXTBOOK_ITEMSET_COUNTS

NOTES_TABLE = Table("notes", MetaData(), Column("id", Integer, default=5), Column("my note", JSONB))


def test_select_is_accepted_as_source(single_node_database):
    single_node_database.create_baskets([*TEXTBOOK_BASKETS, ["5%\\:x"]])
    source = sqlalchemy.table("source", sqlalchemy.column("basket"), sqlalchemy.column("item"))
    statement = source.select().where(source.c.item != "5%\\:x")
    result = single_node_database.mine_itemsets(source=statement, min_count=2)
    assert (get_itemset_counts(result), result.run["input"]["baskets"]) == (TEXTBOOK_ITEMSET_COUNTS, 5)
    assert single_node_database.db.load(statement, "copied") == 17


def test_values_are_bound_and_converted(single_node_database):
    single_node_database.create_table("notes", 'id int, "my note" jsonb', [])
    single_node_database.execute(NOTES_TABLE.insert().values({"id": 1, "my note": {"a": 1}}))
    assert (
        single_node_database.fetch_value(
            select(NOTES_TABLE.c.id).where(NOTES_TABLE.c["my note"].contains({"a": 1}), NOTES_TABLE.c.id.in_([1, 2]))
        )
        == 1
    )
    assert single_node_database.fetch_value(text("SELECT :x + 1"), {"x": 1}) == 2


def test_unbound_parameter_is_rejected(single_node_database):
    with pytest.raises(sqlmine.Error, match="set in Python"):
        single_node_database.execute(NOTES_TABLE.insert().values({"my note": {}}))
    with pytest.raises(sqlmine.Error, match="cannot be compiled"):
        single_node_database.db.load(select(bindparam("x")), "loaded")


def test_keyword_and_duplicate_column_names_are_fetched(single_node_database):
    assert single_node_database.execute("SELECT 1 AS class, 2 AS count, 3 AS count") == [(1, 2, 3)]
