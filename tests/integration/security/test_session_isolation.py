"""Results are independent of the caller's search_path, settings and identifiers."""

import psycopg
import pytest

import sqlmine
from tests.support.results import get_result_rows
from tests.support.samples import call_all_routines, create_sample_table


def test_caller_objects_resolve_in_views_and_do_not_shadow_internal_objects(single_node_database):
    create_sample_table(single_node_database)
    expected = get_result_rows(call_all_routines(single_node_database))
    raising_body = "LANGUAGE plpgsql AS $$ BEGIN RAISE 'a shadowing function was called'; END $$"
    for signature in (
        "format(text, text, text) RETURNS text",
        "cardinality(integer[]) RETURNS integer",
        "array_remove(text[], text) RETURNS text[]",
        "unnest(text[]) RETURNS SETOF text",
        "fail(text, text, text) RETURNS void",
        "to_jsonb(sqlmine.runs) RETURNS jsonb",
        "hashint4(integer) RETURNS integer",
        "raise_error(integer, integer) RETURNS integer",
    ):
        single_node_database.execute(f"CREATE FUNCTION {signature} {raising_body}")
    single_node_database.execute("CREATE OPERATOR % (LEFTARG = integer, RIGHTARG = integer, FUNCTION = raise_error)")
    single_node_database.execute(
        "CREATE TABLE sqlmine_frequent_itemsets (unrelated text); CREATE TEMPORARY TABLE run_log (unrelated text)"
    )
    single_node_database.execute("CREATE FUNCTION return_true() RETURNS boolean RETURN true")
    single_node_database.execute(
        "CREATE FUNCTION is_visible() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN return_true(); END'"
    )
    single_node_database.execute("CREATE VIEW visible AS SELECT * FROM source WHERE is_visible()")
    single_node_database.execute(f"SET search_path = {single_node_database.schema}, pg_catalog")
    assert get_result_rows(call_all_routines(single_node_database, "visible")) == expected


def test_routines_accept_quoted_source_preserve_settings_and_comment_columns(database):
    create_sample_table(database)
    quoted_name = '"a ""b"" 100%s $1 $q$ \'\\; --' + "é" * 18 + '"'
    database.execute(f"ALTER TABLE source RENAME TO {quoted_name}")
    settings_query = "SELECT name, setting FROM pg_settings"
    call_all_routines(database, quoted_name)
    with database.db.session.open_transaction():
        expected_settings = database.execute(settings_query)
        results = call_all_routines(database, quoted_name)
        assert database.execute(settings_query) == expected_settings
    assert not [name for name in database.list_tables() if name.startswith("sqlmine")]
    tables = [table.name for result in results.values() for table in getattr(result, "tables", {}).values()]
    assert not database.execute(
        "SELECT attrelid::regclass, attname FROM pg_attribute WHERE attrelid = ANY (%s::regclass[]) AND attnum > 0 "
        "AND coalesce(col_description(attrelid, attnum), 'The source') LIKE 'The source%%' "
        "AND attname NOT IN ('basket', 'day', 'attribute')",
        [[*tables, "sqlmine.runs"]],
    )
    assert not database.execute(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'sqlmine'::regnamespace "
        "AND obj_description(oid, 'pg_proc') IS NULL"
    )


@pytest.mark.parametrize(
    "item",
    [
        "0.1::float8 * 3 + step",
        "timestamptz '2026-01-01 10:00+00' + step * interval '1 day'",
        "interval '-1 day -1 hour' * (step + 1)",
    ],
    ids=["float", "timestamptz", "interval"],
)
def test_session_output_formats_do_not_change_results(database, item):
    database.execute(
        f"CREATE TABLE source AS SELECT basket, step, {item} AS item "
        "FROM generate_series(1, 3) basket, generate_series(0, 1) step"
    )
    database.execute(
        "SET extra_float_digits = 0; SET DateStyle = 'SQL, DMY'; "
        "SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = sql_standard"
    )
    itemsets = database.mine_itemsets(min_count=3).itemsets
    patterns = database.db.mine_sequences(
        "source", "s", sequence="basket", ordered_by="step", item="item", min_count=3
    ).sequences
    assert (len(itemsets), len(patterns)) == (3, 3)


def test_special_characters_in_column_and_output_names(single_node_database):
    column_a, column_b, column_c = 'a "%s" $1', "b'; $q$ %2$I", "c\\," + "é" * 30
    single_node_database.create_table(
        "wide",
        ", ".join(f"{psycopg.sql.Identifier(name).as_string()} integer" for name in (column_a, column_b, column_c)),
        [(1, 1, 5), (2, 2, 5)],
    )
    db, output = single_node_database.db, '"o ""%s"" \'$q$"'
    assert (
        len(
            db.mine_sequences(
                "wide", output, sequence=column_c, ordered_by=column_a, item=column_b, min_count=1, max_gap=1
            ).sequences
        )
        == 3
    )
    assert len(db.pattern_sequences(output, pattern=[[1], [2]]).matches) == 1
    assert (
        len(
            db.dbscan(
                "wide",
                output,
                id=column_a,
                features=[column_b, column_c],
                eps=1,
                min_points=2,
                algorithm="dbdc",
                site=column_c,
            ).clusters
        )
        == 1
    )
    assert {row.item for row in db.itemize("wide", output, id=column_a, target=column_c).itemized} == {
        f"{column_b}=1",
        f"{column_b}=2",
        f"{column_c}=5",
    }
    assert len(db.make_taxonomy("wide", output, levels=[column_a, column_c]).taxonomy) == 2
    db.mine_itemsets("wide", output, basket=column_a, item=column_b, period=column_c, min_count=1, replace=True)
    assert len(db.refresh(output).itemsets) == 2
    db.drop_run(output)
    assert single_node_database.list_tables() == {"wide"}
    with pytest.raises(sqlmine.InvalidOptionError, match="at most 52 bytes"):
        db.mine_itemsets("wide", "x" * 53, basket=column_a, item=column_b, period=column_c)
