"""Times mining by value against SPMF's EFIM, and compares each store's related items on a holdout set."""

import argparse
import subprocess
import tempfile
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import sqlmine
from benchmarks import common
from benchmarks.sequences import find_spmf_jar
from harness.journey import ensure_journey_tables
from harness.servers import run_sql

COLUMNS: dict[str, Any] = {"basket": "basket", "item": "item"}
CREATE_LINES = """
    CREATE TABLE lines AS
    SELECT basket_id AS basket, dense_rank() OVER (ORDER BY product_type)::integer AS item, store_id, household_id,
           round(sales_value * 100)::integer AS cents, transaction_timestamp AS time
    FROM journey_lines JOIN journey_products USING (product_id) WHERE product_type IS NOT NULL ORDER BY basket
"""
EXPORT_BASKETS = """
    COPY (SELECT concat_ws(':', string_agg(item::text, ' '), sum(cents), string_agg(cents::text, ' '))
          FROM (SELECT basket, item, sum(cents) AS cents FROM lines GROUP BY 1, 2) items GROUP BY basket) TO STDOUT
"""


def run_efim(db: sqlmine.Database, min_value: Decimal) -> None:
    with tempfile.TemporaryDirectory() as directory, db.session.open_transaction():
        input_path, output_path = Path(directory, "baskets.txt"), Path(directory, "itemsets.txt")
        with db.session.cursor().copy(EXPORT_BASKETS) as copy:
            input_path.write_bytes(b"".join(copy))
        command = ["java", "-jar", find_spmf_jar(), "run", "EFIM", input_path, output_path, min_value]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        db.execute("CREATE TABLE bench_itemsets (items integer[], value numeric)")
        with db.session.cursor().copy("COPY bench_itemsets FROM STDIN") as copy:
            for line in output_path.read_text().splitlines():
                items, value = line.split("#UTIL:")
                copy.write_row(([int(item) for item in items.split()], value))


def measure_times(db: sqlmine.Database, dsn: str) -> list[list[Any]]:
    mine_top_itemsets = partial(db.mine_itemsets, "lines", "bench", **COLUMNS, top_k=100)
    checksum_query = "SELECT min(value), count(*), sum(value) FROM bench_itemsets"
    mine_top_itemsets(value="cents", rank_by="value")
    checksum = db.execute(checksum_query)[0]
    operations: dict[str, Any] = {
        "The top 100 itemsets by count": mine_top_itemsets,
        "The top 100 by value": partial(mine_top_itemsets, value="cents", rank_by="value"),
        "`find_substitutes`": partial(db.find_substitutes, "lines", **COLUMNS, customer="household_id"),
        "The same 100 by the EFIM pipeline": partial(run_efim, db, checksum[0]),
    }
    times = common.measure_interleaved(operations, partial(common.drop_results, dsn), round_count=1)
    if db.execute(checksum_query)[0] != checksum:
        raise SystemExit("the itemsets of EFIM differ from those of sqlmine")
    return [list(row) for row in times.items()]


def measure_hit_rates(db: sqlmine.Database) -> list[list[Any]]:
    cut = db.execute("SELECT percentile_disc(0.8) WITHIN GROUP (ORDER BY time) FROM lines")[0][0]
    stores = [row[0] for row in db.execute("SELECT store_id FROM lines GROUP BY 1 ORDER BY count(*) DESC LIMIT 3")]
    is_training = f"time <= '{cut}'"
    grouped_model = db.related_items("lines", **COLUMNS, where=is_training, group_by="store_id")
    whole_model = db.related_items("lines", **COLUMNS, where=is_training)
    rows = []
    for store in stores:
        own_model = db.related_items("lines", **COLUMNS, where=f"{is_training} AND store_id = {store}")
        (grouped, bestsellers), (own, _), (whole, _) = (
            db.evaluate(model, "lines", where=f"NOT {is_training} AND store_id = {store}")
            for model in (grouped_model, own_model, whole_model)
        )
        rows.append([str(store), *(f"{row.hit_rate:.1%}" for row in (grouped, own, bestsellers, whole))])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the tables in the docs")
    arguments = parser.parse_args()
    with common.start_single_node() as (dsn, _), sqlmine.connect(dsn) as db:
        ensure_journey_tables(dsn)
        run_sql(dsn, CREATE_LINES, "VACUUM ANALYZE lines")
        common.publish_table("merchandising", ["Job", "Seconds"], measure_times(db, dsn), arguments.write)
        header = ["Store", "With `group_by`", "Its own rows alone", "Its bestsellers", "All stores together"]
        common.publish_table("store holdout", header, measure_hit_rates(db), arguments.write)


if __name__ == "__main__":
    main()
