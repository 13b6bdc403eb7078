"""Joins Citus nodes into a cluster, installs sqlmine and loads the example. It is idempotent.

Usage: set_up.py DSN COORDINATOR:PORT WORKER:PORT...
"""

import sys
import tempfile
from pathlib import Path

import psycopg

import sqlmine
from sqlmine.example import write_example


def join_nodes(dsn: str, node_addresses: list[str]) -> None:
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(Path(__file__).with_name("join_nodes.sql").read_bytes(), {"nodes": node_addresses})


def install_with_example(dsn: str) -> None:
    with sqlmine.connect(dsn) as db, tempfile.TemporaryDirectory() as temporary_directory:
        db.install()
        if db.execute("SELECT to_regclass('orders') IS NULL AS is_missing")[0].is_missing:
            orders_path = Path(temporary_directory) / "orders.csv"
            write_example(orders_path)
            db.load(orders_path, "orders", basket="order_id", distribute=True)


if __name__ == "__main__":
    join_nodes(sys.argv[1], sys.argv[2:])
    install_with_example(sys.argv[1])
    print("sqlmine is installed, and the table orders contains the synthetic example")
