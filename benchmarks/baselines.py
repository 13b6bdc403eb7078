"""Baseline implementations that read a table and write the tables bench_itemsets and bench_rules."""

import math
import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import psycopg

from benchmarks.workloads import Workload

Connection = psycopg.Connection[Any]


def _export_baskets(connection: Connection, workload: Workload) -> list[list[Any]]:
    query = f"SELECT array_agg(item) FROM {workload.table} GROUP BY basket"
    return [row[0] for row in connection.cursor(binary=True).execute(query.encode()).fetchall()]


def _compute_min_count(basket_count: int, workload: Workload) -> int:
    return math.ceil(round(workload.support * basket_count, 6))


def _write_results(
    connection: Connection,
    workload: Workload,
    basket_count: int,
    itemsets: Iterable[tuple[Any, int]],
    rules: Iterable[tuple[Any, Any, int, int, int]],
) -> None:
    """Write each table with one text-format COPY, with the same columns as sqlmine's result tables."""
    item_type = "text" if workload.has_labels else "integer"
    join = ",".join
    format_array = (
        (lambda items: '"' + '","'.join(sorted(items)) + '"')
        if workload.has_labels
        else (lambda items: join(map(str, sorted(items))))
    )
    with connection.transaction():
        connection.execute(
            f"""CREATE TABLE bench_itemsets (items {item_type}[], size int, count bigint, support float8);
                CREATE TABLE bench_rules (antecedent {item_type}[], consequent {item_type}[], count bigint,
                    support float8, confidence float8, lift float8, leverage float8, conviction float8,
                    antecedent_count bigint, consequent_count bigint)""".encode()
        )
        with connection.cursor().copy("COPY bench_itemsets FROM STDIN") as copy:
            copy.write(
                "".join(
                    [
                        f"{{{format_array(items)}}}\t{len(items)}\t{count}\t{count / basket_count}\n"
                        for items, count in itemsets
                    ]
                )
            )
        with connection.cursor().copy("COPY bench_rules FROM STDIN") as copy:
            copy.write(
                "".join(
                    [
                        f"{{{format_array(antecedent)}}}\t{{{format_array((consequent,))}}}\t"
                        f"{count}\t{count / basket_count}\t{count / lhs_count}\t"
                        f"{count * basket_count / lhs_count / rhs_count}\t"
                        f"{(count - lhs_count * rhs_count / basket_count) / basket_count}\t"
                        f"""{
                            (1 - rhs_count / basket_count) * lhs_count / (lhs_count - count)
                            if lhs_count > count
                            else "Infinity"
                        }\t"""
                        f"{lhs_count}\t{rhs_count}\n"
                        for consequent, antecedent, count, lhs_count, rhs_count in rules
                    ]
                )
            )
        if workload.has_labels:
            connection.execute(
                f"""CREATE TABLE bench_items AS SELECT DISTINCT ON (item) item, label FROM {workload.table}
                    WHERE label IS NOT NULL GROUP BY item, label ORDER BY item, count(*) DESC""".encode()
            )


def run_pyfim(connection: Connection, workload: Workload, writes_itemsets: bool = True) -> None:
    import fim

    baskets = _export_baskets(connection, workload)
    # pyfim interprets a negative supp as an absolute count.
    support_argument = -_compute_min_count(len(baskets), workload)
    itemsets = fim.fpgrowth(baskets, target="s", supp=support_argument, report="a") if writes_itemsets else []
    rules = fim.fpgrowth(
        baskets, target="r", supp=support_argument, conf=workload.confidence * 100, zmin=2, mode="o", report="abh"
    )
    _write_results(connection, workload, len(baskets), itemsets, rules)


def run_pyfim_rules(connection: Connection, workload: Workload) -> None:
    """Mine once, and write only the rules."""
    run_pyfim(connection, workload, writes_itemsets=False)


def run_mlxtend(connection: Connection, workload: Workload) -> None:
    import pandas
    from mlxtend.frequent_patterns import association_rules, fpgrowth
    from mlxtend.preprocessing import TransactionEncoder

    baskets = _export_baskets(connection, workload)
    basket_count, encoder = len(baskets), TransactionEncoder()
    # A dense data frame is faster, so use a sparse one only to limit memory use.
    is_sparse = basket_count * len(encoder.fit(baskets).columns_) > 2e8
    encoded = encoder.transform(baskets, sparse=is_sparse)
    data_frame = (
        pandas.DataFrame.sparse.from_spmatrix(encoded.astype("int8")).astype(pandas.SparseDtype(bool, False))
        if is_sparse
        else pandas.DataFrame(encoded)
    )
    frequent_itemsets = fpgrowth(data_frame, (_compute_min_count(basket_count, workload) - 0.5) / basket_count)
    measures = ["antecedent support", "consequent support", "support", "confidence"]
    rules = association_rules(
        frequent_itemsets, basket_count, min_threshold=workload.confidence - 1e-9, return_metrics=measures
    )
    rules = rules[rules.consequents.map(len) == 1]

    def decode_items(item_ids: Iterable[int]) -> list[Any]:
        return [encoder.columns_[item_id] for item_id in item_ids]

    _write_results(
        connection,
        workload,
        basket_count,
        (
            (decode_items(items), round(support * basket_count))
            for support, items in frequent_itemsets.itertuples(index=False)
        ),
        (
            (
                decode_items(consequent)[0],
                decode_items(antecedent),
                round(rule_support * basket_count),
                round(antecedent_support * basket_count),
                round(consequent_support * basket_count),
            )
            for antecedent, consequent, antecedent_support, consequent_support, rule_support, _ in rules[
                ["antecedents", "consequents", *measures]
            ].itertuples(index=False)
        ),
    )


@cache
def get_spark_session() -> Any:
    from pyspark.ml.fpm import FPGrowth
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-Xss64m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    warm_up_data = session.createDataFrame([(list(range(index % 7, 12)),) for index in range(5000)], "items array<int>")
    FPGrowth(minSupport=0.1).fit(warm_up_data).associationRules.toArrow()
    return session


def run_spark(connection: Connection, workload: Workload) -> None:
    import pyarrow
    from pyspark.ml.fpm import FPGrowth

    baskets = [list(set(basket)) for basket in _export_baskets(connection, workload)]
    basket_count = len(baskets)
    data_frame = get_spark_session().createDataFrame(pyarrow.table({"items": baskets})).repartition(2).cache()
    model = FPGrowth(
        minSupport=(_compute_min_count(basket_count, workload) - 0.5) / basket_count, minConfidence=workload.confidence
    ).fit(data_frame)
    itemsets = zip(*model.freqItemsets.cache().toArrow().to_pydict().values(), strict=True)
    rules = (
        (
            consequent[0],
            antecedent,
            round(support * basket_count),
            round(support * basket_count / confidence),
            round(confidence / lift * basket_count),
        )
        for antecedent, consequent, confidence, lift, support in zip(
            *model.associationRules.toArrow().to_pydict().values(), strict=True
        )
    )
    _write_results(connection, workload, basket_count, itemsets, rules)
    get_spark_session().catalog.clearCache()


def run_madlib(connection: Connection, workload: Workload) -> None:
    """MADlib writes only a rule table, whose columns differ from sqlmine's."""
    connection.execute(
        "SELECT madlib.assoc_rules(%s, %s, 'basket', 'item', %s, NULL, false, 100, NULL, 1)",
        [workload.support, workload.confidence, workload.table],
    )
    connection.execute("ALTER TABLE assoc_rules RENAME TO bench_rules")


def run_join_apriori(connection: Connection, workload: Workload) -> None:
    """The textbook SQL Apriori: each level joins the baskets that contain each itemset with the input rows."""
    with connection.transaction():
        connection.execute("SET LOCAL work_mem = '128MB'")
        count_query = f"SELECT count(DISTINCT basket) FROM {workload.table}"
        basket_count = connection.execute(count_query.encode()).fetchall()[0][0]
        min_count = _compute_min_count(basket_count, workload)
        connection.execute(
            f"""CREATE UNLOGGED TABLE lines AS SELECT DISTINCT basket, item FROM {workload.table};
                CREATE TABLE bench_itemsets AS
                SELECT ARRAY[item] AS items, count(*) FROM lines GROUP BY item HAVING count(*) >= {min_count};
                DELETE FROM lines WHERE ARRAY[item] NOT IN (SELECT items FROM bench_itemsets);
                CREATE UNLOGGED TABLE level_1 AS SELECT basket, ARRAY[item] AS items, item FROM lines;
                ANALYZE lines, level_1""".encode()
        )
        size = 1
        while connection.execute(
            f"""INSERT INTO bench_itemsets SELECT items || l.item, count(*)
                FROM level_{size} p JOIN lines l ON l.basket = p.basket AND l.item > p.item
                GROUP BY items, l.item HAVING count(*) >= {min_count}""".encode()
        ).rowcount:
            connection.execute(
                f"""CREATE UNLOGGED TABLE level_{size + 1} AS SELECT p.basket, f.items, l.item
                    FROM level_{size} p JOIN lines l ON l.basket = p.basket AND l.item > p.item
                    JOIN bench_itemsets f ON f.items = p.items || l.item;
                    ANALYZE level_{size + 1}; DROP TABLE level_{size}""".encode()
            )
            size += 1
        connection.execute(f"DROP TABLE lines, level_{size}".encode())


def export_columns(connection: Connection, table: str, columns: list[str], send_function: str, dtype: str) -> list[Any]:
    """Export fixed-width columns as NumPy arrays, each through one aggregate."""
    import numpy

    select_list = ", ".join(f"string_agg({send_function}({column}), '')" for column in columns)
    values = connection.cursor(binary=True).execute(f"SELECT {select_list} FROM {table}".encode()).fetchall()[0]
    return [numpy.frombuffer(value, f">{dtype}").astype(dtype) for value in values]


def run_sparse_dot_topn(connection: Connection, table: str, thread_count: int) -> None:
    """Write each item's ten most frequent co-occurring items, with a count of 3 or more. Short lists stay short."""
    import numpy
    from scipy import sparse
    from sparse_dot_topn import sp_matmul_topn

    baskets, items = export_columns(connection, table, ["basket", "item"], "int4send", "i4")
    matrix = sparse.csr_matrix((numpy.ones(len(items), "i4"), (baskets, items)))
    matrix.data[:] = 1
    counts = sp_matmul_topn(matrix.T.tocsr(), matrix, top_n=11, threshold=2, sort=True, n_threads=thread_count).tocoo()
    is_pair = counts.row != counts.col
    item, related, count = counts.row[is_pair], counts.col[is_pair], counts.data[is_pair]
    rank = numpy.arange(len(item)) - numpy.searchsorted(item, item) + 1
    item_counts = numpy.bincount(matrix.indices)
    confidence = count / item_counts[item]
    columns = (item, related, rank, count, confidence, confidence * matrix.shape[0] / item_counts[related])
    rows = zip(*(column[rank <= 10].tolist() for column in columns), strict=True)
    with connection.transaction():
        connection.execute(
            "CREATE TABLE bench_related (item int, related int, rank int, count bigint, confidence float8, lift float8)"
        )
        with connection.cursor().copy("COPY bench_related FROM STDIN") as copy:
            copy.write("".join(["%d\t%d\t%d\t%d\t%r\t%r\n" % row for row in rows]))  # noqa: UP031
        connection.execute("ALTER TABLE bench_related ADD PRIMARY KEY (item, rank)")
