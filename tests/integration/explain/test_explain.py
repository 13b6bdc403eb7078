import random

import pytest

from tests.support.cli import run_cli
from tests.support.samples import TEXTBOOK_BASKETS


def test_explain_creates_no_tables_or_runs(database):
    database.create_baskets(TEXTBOOK_BASKETS)
    properties = database.db.explain(
        "source", basket="basket", item="item", min_support=0.4, min_confidence=0.6, partitions=3
    )
    assert (properties["itemsets"], properties["rules with one consequent"], properties["partitions"]) == (
        "about 11",
        "about 11",
        "3",
    )
    assert database.list_tables() == {"source"}
    assert (
        database.fetch_value("SELECT count(*) FROM sqlmine.runs WHERE starts_with(output, %s)", [database.schema]) == 0
    )


def test_sample_predicts_plan_and_result_size(database):
    rng = random.Random(1)
    database.create_baskets([{int(rng.expovariate(0.05)) for _ in range(8)} for _ in range(40_000)], "integer")
    properties = database.db.explain("source", basket="basket", item="item", min_support=0.01)
    result = database.mine_itemsets(min_support=0.01)
    assert float(properties["sample"].split("%")[0]) < 50
    assert (properties["algorithm"], int(properties["partitions"])) == (
        result.run["algorithm"],
        result.run["partitions"],
    )
    assert int(properties["itemsets"].removeprefix("about ").replace(",", "")) == pytest.approx(
        len(result.itemsets), rel=0.2
    )


def test_explain_command_reports_lower_bound(single_node_database):
    single_node_database.create_baskets([range(40)] * 2, "integer")
    stdout = run_cli(
        "explain", "source", "--basket=basket", "--item=item", "--min-count=2", "--dsn", single_node_database.dsn
    ).stdout
    assert "over 200,000" in stdout
