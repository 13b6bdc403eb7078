import subprocess

import pytest

from tests.support.database import DatabaseFixture
from tests.support.results import get_itemset_counts


@pytest.mark.parametrize(
    ("role_index", "flags"),
    [(0, []), (1, ["--schema=guest_schema"]), (1, ["--enable-row-security"]), (0, ["--no-comments"])],
    ids=str,
)
def test_dump_preserves_results_and_refresh_state(single_node_server, role_databases, role_index, flags):
    database, bin_directory = role_databases[role_index], single_node_server.nodes[0].binaries
    database.execute("CREATE TABLE orders AS TABLE source")
    expected_itemsets = get_itemset_counts(database.mine_rules(source="orders", period="day", min_count=2))
    dump = subprocess.run(
        [bin_directory / "pg_dump", "--no-owner", "--no-acl", *flags, database.dsn], capture_output=True, check=True
    )
    dsn, _ = single_node_server.create_database()
    subprocess.run(
        [bin_directory / "psql", "-qv", "ON_ERROR_STOP=1", dsn], input=dump.stdout, capture_output=True, check=True
    )
    restored_database = DatabaseFixture(dsn, database.schema)
    with restored_database.db:
        restored_database.db.install()
        assert restored_database.fetch_value("SELECT count(*) FROM o_itemsets") == len(expected_itemsets)
        restored_database.execute("INSERT INTO orders (basket, item, day) VALUES (9, 'tea', 9)")
        result = restored_database.db.refresh("o")
        assert (result.run["plan"]["periods_read"], get_itemset_counts(result)) == (
            1,
            expected_itemsets | {("tea",): 2},
        )

        restored_database.db.drop_run("o")
        assert restored_database.fetch_value(r"SELECT count(*) FROM pg_class WHERE relname LIKE 'o\_%'") == 0
