from collections import Counter, defaultdict
from datetime import date
from fractions import Fraction
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqlmine

PEOPLE_ROWS = [
    (1, 25, "BA", True, 1, "low"),
    (2, 35, "MA", False, 0, "high"),
    (3, 40, None, None, 1, "high"),
    (4, None, "MA", True, 0, None),
    (5, None, None, False, 0, None),
]


@pytest.fixture
def people_database(database):
    database.create_table(
        "people", "id integer, age integer, degree text, member boolean, car integer, income text", PEOPLE_ROWS
    )
    return database


def get_items_by_basket(result):
    items_by_basket = defaultdict(set)
    for basket, item in result.itemized:
        items_by_basket[basket] |= {item} - {None}
    return items_by_basket


def group_values_by_bin(single_node_database, values, column_type="numeric", **options):
    """Itemize values, and map each item to the sorted values in its bin."""
    single_node_database.create_table("wide", f"id integer, x {column_type}", enumerate(values))
    values_by_item = defaultdict(list)
    for row_id, items in sorted(
        get_items_by_basket(single_node_database.db.itemize("wide", id="id", **options)).items(),
        key=lambda row: values[row[0]],
    ):
        (item,) = items
        values_by_item[item].append(values[row_id])
    return values_by_item


def test_each_column_type_is_itemized(people_database):
    assert get_items_by_basket(people_database.db.itemize("people", "p", id="id", cuts={"age": [30, 40]})) == {
        1: {"age=(-inf,30)", "degree=BA", "member", "car", "income=low"},
        2: {"age=[30,40)", "degree=MA", "income=high"},
        3: {"age=[40,inf)", "car", "income=high"},
        4: {"degree=MA", "member"},
        5: set(),
    }
    assert people_database.list_tables() == {"people", "p", "p_bins"}
    assert people_database.db.mine_itemsets("p", basket="basket", item="item", min_count=1).run["input"]["baskets"] == 5


def test_target_column_restricts_consequents(people_database):
    result = people_database.db.itemize("people", "p", attributes=["degree", "car"], target="income")
    assert result.run["input"] == {"rows": 5, "baskets": 3, "rows_without_target": 2}
    rules = people_database.db.mine_rules("p", basket="basket", item="item", min_count=1).rules
    assert {tuple(rule.consequent) for rule in rules} == {("income=high",), ("income=low",)}


def test_bins_from_applies_stored_bins(people_database):
    people_database.db.itemize("people", "p", id="id", bins=2, method="equal_width")
    people_database.create_table(
        "new_people", "id integer, age integer, car integer, degree text", [(8, 99, 1, "PhD"), (9, 1, 0, None)]
    )
    assert get_items_by_basket(people_database.db.itemize("new_people", id="id", bins_from="p_bins")) == {
        8: {"age=[32.5,inf)", "car", "degree=PhD"},
        9: {"age=(-inf,32.5)"},
    }


def test_join_with_adds_columns_from_other_tables(people_database):
    people_database.create_table(
        "homes", "id bigint, town text, car integer", [(2, "Ely", 1), (4, "Rye", 0), (9, "Rye", 0)]
    )
    if people_database.fetch_value("SELECT count(*) FROM pg_extension WHERE extname = 'citus'"):
        people_database.execute("SELECT create_distributed_table('homes', 'town', shard_count => 2)")
    result = people_database.db.itemize("people", id="id", join_with="homes", attributes="town,car", target="income")
    assert get_items_by_basket(result) == {
        1: {"people.car", "income=low"},
        2: {"town=Ely", "homes.car", "income=high"},
        3: {"people.car", "income=high"},
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "car"}, "rows whose car is"),
        ({"id": "age"}, "a row whose age is NULL"),
        ({"attributes": "agee"}, 'Did you mean "age"'),
        ({"cuts": {"degree": [1]}}, "only for numeric columns"),
        ({"cuts": {"age": 1}}, "a list of numbers"),
        ({"bins": 0}, "from 1 to 100"),
        ({"output": "wide"}, "sqlmine did not create it"),
    ],
)
def test_invalid_options_are_rejected(single_node_database, options, message):
    single_node_database.create_table(
        "wide", "id integer, age integer, degree text, member boolean, car integer, income text", PEOPLE_ROWS
    )
    with pytest.raises(sqlmine.Error, match=message):
        single_node_database.db.itemize("wide", **options)


def test_equal_frequency_bins(single_node_database):
    assert [
        len(values) for values in group_values_by_bin(single_node_database, list(range(100, 200)), bins=4).values()
    ] == [25] * 4
    skewed_bins = group_values_by_bin(
        single_node_database, [0] * 92 + [114, 594, 914, 1055, 2000, 3000, 7000, 99999], bins=3
    )
    assert {item: len(values) for item, values in skewed_bins.items()} == {
        "x=0": 92,
        "x=(0,2000)": 4,
        "x=[2000,inf)": 4,
    }
    assert list(group_values_by_bin(single_node_database, [-0.31, -0.2999, 0.1 + 0.2, 7.77], "float8", bins=4)) == [
        "x=-0.31",
        "x=-0.2999",
        "x=0.3",
        "x=7.77",
    ]
    days = [date(2026, 1, day) for day in (1, 2, 3, 4, 5, 6)]
    assert list(group_values_by_bin(single_node_database, days, "date", bins=2)) == [
        "x=(-inf,2026-01-04)",
        "x=[2026-01-04,inf)",
    ]


@given(
    values=st.lists(st.integers(-20, 60), min_size=1, max_size=40).filter(lambda values: max(values) > 1),
    bins=st.integers(1, 5),
)
def test_frequent_value_gets_singleton_bin(single_node_database, values, bins):
    for bin_values in group_values_by_bin(single_node_database, values, bins=bins).values():
        assert len(set(bin_values)) == 1 or max(Counter(bin_values).values()) * bins < len(values)


@given(
    values=st.lists(st.integers(-50, 300), min_size=1, max_size=22).filter(lambda values: max(values) > 1),
    bins=st.integers(1, 4),
)
def test_kmeans_is_optimal(single_node_database, values, bins):
    def compute_squared_error(clusters):
        return sum((value - Fraction(sum(cluster), len(cluster))) ** 2 for cluster in clusters for value in cluster)

    values.sort()
    splits = combinations(range(1, len(values)), min(bins, len(values)) - 1)
    min_error = min(
        compute_squared_error([values[start:end] for start, end in pairwise((0, *cuts, len(values)))])
        for cuts in splits
    )
    assert (
        compute_squared_error(group_values_by_bin(single_node_database, values, bins=bins, method="kmeans").values())
        == min_error
    )


def test_itemized_table_is_not_managed_by_output_with_same_prefix(single_node_database):
    single_node_database.create_table("wide", "id int, a text", [(1, "x"), (2, "y")])
    single_node_database.db.itemize("wide", "sales_baskets", id="id")
    single_node_database.mine_rules(source="sales_baskets", output="sales", min_count=1)
    single_node_database.db.drop_run("sales")
    single_node_database.db.itemize("wide", "sales_items", id="id")
    with pytest.raises(sqlmine.Error, match="did not create it for this output"):
        single_node_database.mine_rules(source="sales_baskets", output="sales", min_count=1)
    assert (
        single_node_database.fetch_value(
            "SELECT count(*) FROM (TABLE sales_baskets UNION ALL TABLE sales_items) combined"
        )
        == 4
    )


def test_real_values_retain_precision(single_node_database):
    single_node_database.create_table("wide", "id int, v real", [(row_id, 1000000 + row_id) for row_id in range(1, 5)])
    single_node_database.db.itemize("wide", "o", id="id", bins=4)
    assert single_node_database.fetch_value("SELECT count(DISTINCT item) FROM o") == 4


def test_file_sources_get_stable_item_prefixes_and_warnings(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("id,a,age\n1,x,20\n2,x,30\n3,x,unknown\n")
    (tmp_path / "b.csv").write_text("id,a\n1,p\n")
    single_node_database.db.itemize(tmp_path / "a.csv", "o", id="id", join_with=[tmp_path / "b.csv"])
    assert {"table1.a=x", "table2.a=p"} <= {row.item for row in single_node_database.execute("TABLE o")}
    assert '"unknown" in column "age"' in single_node_database.warnings
    single_node_database.db.itemize(
        tmp_path / "b.csv", "new", id="id", bins_from="o_bins", join_with=[tmp_path / "b.csv"]
    )
    assert 'has "age", which produces no items' in single_node_database.warnings
