import gzip
import json
from datetime import date, datetime

import pandas
import polars
import pytest
import xlsxwriter

import sqlmine
from tests.support import oracles
from tests.support.cli import run_cli
from tests.support.results import get_itemset_counts
from tests.support.samples import (
    TEXTBOOK_BASKETS,
    TEXTBOOK_CSV,
    TEXTBOOK_ITEMS,
    TEXTBOOK_ITEMSET_COUNTS,
    TEXTBOOK_LONG_COLUMNS,
    TEXTBOOK_ONE_HOT_COLUMNS,
)


def format_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def write_workbook(path, *sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TEXTBOOK_CSV.replace(",", ";").replace("1.5", "1,5").encode()),
        ("a.tsv", TEXTBOOK_CSV.replace(",", "\t").encode("utf-16")),
        ("a.csv", TEXTBOOK_CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", TEXTBOOK_CSV.replace("Tea", "Thé").encode("cp1252")),
        ("a.csv", f"Sales,,,\n\n{TEXTBOOK_CSV},,,\n\n".encode()),
        ("a.csv", TEXTBOOK_CSV.replace("Order,Code", "ORDER, code ").replace(",milk", ", milk").encode()),
        ("a.csv", f"# Exported today\nsep=,\n{TEXTBOOK_CSV}".encode()),
        ("a.csv.gz", gzip.compress(TEXTBOOK_CSV.encode())),
    ],
    ids=["semicolons", "utf-16", "bom", "windows", "title", "case and spaces", "short rows on top", "gzip"],
)
def test_csv_dialects_and_encodings_are_detected(single_node_database, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    result = single_node_database.mine_itemsets(
        source=tmp_path / name, basket="Order", item="Code", min_count=2, where="Price < 2"
    )
    assert (len(result.itemsets), result.run["input"]["baskets"]) == (11, 5)


def test_ids_and_items_are_read_as_text(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("basket,item\n007,007\n7,7\n7,NA\n7,null\n")
    result = single_node_database.mine_itemsets(source=tmp_path / "a.csv", min_count=1)
    assert ({row.item for row in result.items}, result.run["input"]["baskets"]) == ({"007", "7", "NA", "null"}, 2)


def test_row_with_extra_separator_is_rejected(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("basket,item\n1,tea\n2,bread, white\n3,tea\n")
    process = run_cli("itemsets", tmp_path / "a.csv", "--dsn", single_node_database.dsn, check=False)
    assert "line 3 of" in process.stderr
    assert "2 | bread | white" in process.stderr


def test_ambiguous_date_format_is_rejected(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("basket,item,day\n1,a,01/02/2026\n")
    process = run_cli(
        "itemsets", tmp_path / "a.csv", "--where=day > '2026-01-15'", "--dsn", single_node_database.dsn, check=False
    )
    assert "day first or month first" in process.stderr
    assert process.returncode == 1


def test_load_does_not_replace_unmanaged_table(single_node_database, tmp_path):
    orders_csv = tmp_path / "orders.csv"
    orders_csv.write_text(TEXTBOOK_CSV)
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    assert (
        "did not load it"
        in run_cli("load", orders_csv, "source", "--replace", "--dsn", single_node_database.dsn, check=False).stderr
    )
    assert (
        single_node_database.db.load(orders_csv, "loaded")
        == single_node_database.db.load(orders_csv, "loaded", replace=True)
        == 17
    )


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_warning"),
    [
        (
            "a.csv",
            format_rows([TEXTBOOK_LONG_COLUMNS, *zip(*TEXTBOOK_LONG_COLUMNS.values(), strict=True)]),
            {},
            "basket => 'Order ID', item => 'Product'",
        ),
        ("a.csv", format_rows(TEXTBOOK_BASKETS), {}, "one basket per line"),
        (
            "a.csv",
            format_rows([[*basket, "", ""][:4] for basket in TEXTBOOK_BASKETS], "; ") + ";;;\n",
            {},
            "one basket per line",
        ),
        ("a.dat", format_rows(TEXTBOOK_BASKETS, " "), {}, ""),
        ("a.csv", "receipt,items\n" + format_rows(enumerate(map("|".join, TEXTBOOK_BASKETS))), {}, 'split at "|"'),
        ("a.csv", "items\n" + "".join(f'"{", ".join(basket)}"\n' for basket in TEXTBOOK_BASKETS), {}, 'split at ","'),
        (
            "a.csv",
            "n,cart\n" + format_rows(enumerate(map(" / ".join, TEXTBOOK_BASKETS))),
            {"item": "cart", "separator": "/"},
            "",
        ),
        ("a.csv", format_rows([TEXTBOOK_ITEMS, *zip(*TEXTBOOK_ONE_HOT_COLUMNS.values(), strict=True)]), {}, "one-hot"),
        (
            "a.tsv",
            format_rows(
                [
                    ["", *TEXTBOOK_ITEMS],
                    *(
                        [index, *(int(name in basket) for name in TEXTBOOK_ITEMS)]
                        for index, basket in enumerate(TEXTBOOK_BASKETS)
                    ),
                ],
                "\t",
            ),
            {},
            "one-hot",
        ),
        (
            "a.jsonl",
            "".join(
                json.dumps(dict(zip(TEXTBOOK_LONG_COLUMNS, row, strict=True))) + "\n"
                for row in zip(*TEXTBOOK_LONG_COLUMNS.values(), strict=True)
            ),
            {},
            "Product",
        ),
        (
            "a.jsonl",
            "".join(json.dumps({"bought": basket}) + "\n" for basket in TEXTBOOK_BASKETS),
            {},
            "item => 'bought'",
        ),
        ("a.jsonl", "".join(json.dumps(basket) + "\n" for basket in TEXTBOOK_BASKETS), {}, ""),
    ],
    ids=range(12),
)
def test_input_format_is_inferred(single_node_database, tmp_path, name, content, options, expected_warning):
    (tmp_path / name).write_text(content)
    result = single_node_database.db.mine_itemsets(tmp_path / name, min_count=2, **options)
    assert (get_itemset_counts(result), result.run["input"]["baskets"]) == (TEXTBOOK_ITEMSET_COUNTS, 5)
    assert expected_warning in single_node_database.warnings


def test_one_hot_table_with_many_columns(single_node_database, tmp_path):
    data_frame = pandas.DataFrame({f"i{index}": [index % 3 == row for row in range(3)] for index in range(600)})
    data_frame.astype(int).to_csv(tmp_path / "a.csv", index=False)
    for source in (data_frame, tmp_path / "a.csv"):
        assert {
            row.item for row in single_node_database.db.mine_itemsets(source, min_count=1, max_size=1).items
        } == set(data_frame)


def test_missing_one_hot_cell_is_false(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\nNaN,1,0\nn/a,1,0\n1,0,0\n")
    assert get_itemset_counts(single_node_database.db.mine_itemsets(tmp_path / "a.csv", min_count=1)) == {
        ("a",): 1,
        ("b",): 2,
    }


@pytest.mark.parametrize(
    ("header", "message"), [("xmin,y", "a system column"), (f"{'q' * 63}1,{'q' * 63}2", "63 bytes")]
)
def test_invalid_postgresql_column_name_is_rejected(single_node_database, tmp_path, header, message):
    (tmp_path / "a.csv").write_text(f"{header}\n5,6\n7,8\n")
    with pytest.raises(sqlmine.InvalidSourceError, match=message):
        single_node_database.db.itemize(tmp_path / "a.csv")


def test_timestamps_accept_utc_suffix(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("user,time,item\n1,2026-10-26 14:00:00 UTC,a\n1,2026-10-26 09:00:00 UTC,b\n")
    assert "b → a" in [
        row.text for row in single_node_database.db.mine_sequences(tmp_path / "a.csv", min_count=1).sequences
    ]
    with pytest.raises(sqlmine.InvalidOptionError, match="months"):
        single_node_database.db.mine_sequences(tmp_path / "a.csv", max_gap="1M")


def test_bins_from_determines_column_types(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("zip,age,town\n01234,30,x\n10001,40,y\n")
    (tmp_path / "b.csv").write_text("zip,age,town\n10001,,y\n")
    single_node_database.db.itemize(tmp_path / "a.csv", "old")
    itemized = single_node_database.db.itemize(tmp_path / "b.csv", bins_from="old_bins").itemized
    assert sorted(row.item for row in itemized) == ["town=y", "zip=10001"]


def test_all_formats_preserve_ids_and_infer_column_types(single_node_database, tmp_path):
    rows = [
        ["basket", "item", "quantity", "price", "day"],
        ["007", "NA", 2, 1.5, date(2026, 2, 1)],
        ["7", "7", 3, None, None],
    ]
    data_frame = polars.DataFrame(rows[1:], schema=rows[0], orient="row")
    data_frame.write_parquet(tmp_path / "a[1].parquet")
    data_frame.write_ndjson(tmp_path / "a.jsonl")
    data_frame.write_csv(tmp_path / "a.csv")
    write_workbook(tmp_path / "a.xlsx", [], [["Sales"], [], *rows], [["other"]])
    for source in (*sorted(tmp_path.iterdir()), data_frame, data_frame.to_pandas().astype({"day": "date32[pyarrow]"})):
        assert single_node_database.db.load(source, "loaded", replace=True) == 2
        assert [list(row) for row in single_node_database.execute("SELECT * FROM loaded ORDER BY quantity")] == rows[
            1:
        ], source
    assert 'the sheet "Sheet2"' in single_node_database.warnings


def test_excel_numbers_and_timestamps(single_node_database, tmp_path):
    write_workbook(
        tmp_path / "a.xlsx",
        [["order", "sku", "ordered_at"], [1, 85123, datetime(2026, 1, 2, 3, 4)], [1, "85123A", datetime(2026, 1, 2)]],
    )
    result = single_node_database.db.mine_itemsets(
        tmp_path / "a.xlsx", where="ordered_at >= '2026-01-02'", min_count=1, min_size=2
    )
    assert get_itemset_counts(result) == {("85123", "85123A"): 1}


def test_excel_merged_cell_applies_to_all_its_rows(single_node_database, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("C2", ["item", "a", "b"])
        sheet.write("B2", "basket")
        sheet.merge_range("B3:B4", 7)
    assert get_itemset_counts(single_node_database.db.mine_itemsets(tmp_path / "a.xlsx", min_count=1, min_size=2)) == {
        ("a", "b"): 1
    }


def test_cli_reads_standard_input(single_node_database):
    process = run_cli(
        "rules",
        "-",
        "--basket=Order",
        "--item=Code",
        "--min-count=2",
        "--value=Price",
        "--dsn",
        single_node_database.dsn,
        input=TEXTBOOK_CSV,
    )
    assert "revenue" in process.stdout
    assert (
        "loaded 17 rows"
        in run_cli("load", "-", "piped", "--dsn", single_node_database.dsn, input=format_rows(TEXTBOOK_BASKETS)).stderr
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\n\nbasket,item\n1,"two\nlines"\n\n2\n', "line 7 of"),
        ("basket,item\n" + "1,a\n" * 3000 + "2,b,c,d,e\n", "line 3002 of"),
        ('basket,item\n1,a\n2,"open\n3,c\n', "(?i)line:? 3"),
        ('basket,item,note\n1,5" pipe,\n1,a,"open\n2,b,\n', "line 3 of"),
        ("left,right\n1,a\n1,b\n", "The columns are left, right"),
        ("a,b\n" + "0,1\n" * 3000 + "maybe,0\n", "one-hot column a contains maybe"),
        ("a,b,c\n" + "0,1,1\n" * 20 + "#REF!,0,1\n", "one-hot column a contains #REF!"),
        ("\n,,\n", "is empty"),
    ],
    ids=range(8),
)
def test_parse_errors_identify_line_or_column(single_node_database, tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(sqlmine.Error, match=message):
        single_node_database.db.mine_itemsets(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("item", "encoding"), [("邯登久畅", "utf-8"), ("茶", "utf-16"), ("Ã©", "utf-8"), ("£5 façade", "cp1252")]
)
def test_non_ascii_text_round_trips(single_node_database, tmp_path, item, encoding):
    (tmp_path / "a.csv").write_text("basket,item\n" + f"1,Café\n1,{item}\n2,milk\n" * 15, encoding=encoding)
    assert {row.item for row in single_node_database.db.mine_itemsets(tmp_path / "a.csv", min_count=1).items} == {
        "Café",
        item,
        "milk",
    }


@pytest.mark.parametrize(
    ("cells", "expected_prices"),
    [
        (["$1,200.50", "-$3", "0"], [1200.5, -3, 0]),
        (["1.200,50 €", "-3 €", "n/a"], [1200.5, -3, None]),
        (["$1", "€1", "$2"], ["$1", "€1", "$2"]),
        (["$", "$$", "$"], ["$", "$$", "$"]),
    ],
)
def test_single_currency_prices_are_parsed_as_numbers(single_node_database, tmp_path, cells, expected_prices):
    (tmp_path / "a.tsv").write_text(
        format_rows([("basket", "item", "price"), *zip("123", "abc", cells, strict=True)], "\t")
    )
    single_node_database.db.load(tmp_path / "a.tsv", "loaded")
    assert [
        row.price for row in single_node_database.execute("SELECT price FROM loaded ORDER BY basket")
    ] == expected_prices


@pytest.mark.parametrize(
    ("rows", "message"), [("", "no rows"), ("1,a,3 kg\n", "text unless all its cells are numbers")]
)
def test_where_type_error_reports_cause(single_node_database, tmp_path, rows, message):
    (tmp_path / "a.csv").write_text("basket,item,weight\n" + rows)
    with pytest.raises(sqlmine.InvalidSourceError, match=message):
        single_node_database.db.mine_itemsets(tmp_path / "a.csv", where="weight > 2")


def test_bundle_value_multiplies_file_columns(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text("basket,item,quantity,price\n1,a,2,3\n1,b,1,4\n2,a,1,3\n2,b,3,4\n3,c,1,1\n")
    rules = single_node_database.db.mine_rules(tmp_path / "a.csv", min_count=2).rules
    bundles = single_node_database.db.bundles(
        rules, tmp_path / "a.csv", basket="basket", item="item", value=["quantity", "price"]
    )
    assert [bundle.revenue for bundle in bundles] == [25]


def test_total_rows_case_variants_and_unparsable_cells_are_reported(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text(
        "basket;item;price;day\n1;Tea;1 234,5;2026-01-02\n2;tea;\u22123;soon\n2;a;n/a;2026-01-03\nTotal;;9;\n;;;\n"
    )
    result = single_node_database.db.mine_itemsets(tmp_path / "a.csv", min_count=1, where="price IN (1234.5, -3)")
    assert (get_itemset_counts(result), result.run["input"]["baskets"]) == ({("Tea",): 1, ("tea",): 1}, 2)
    assert "which is a total" in single_node_database.warnings
    assert '"Tea" and "tea"' in single_node_database.warnings
    with pytest.raises(sqlmine.InvalidSourceError, match='"soon" in column "day"'):
        single_node_database.db.mine_itemsets(tmp_path / "a.csv", where="day > '2026-01-02'")


def test_cp1252_is_detected_at_end_of_large_file(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_bytes(("basket,item\n" + "1,tea\n" * 300_000 + "2,thé\n").encode("cp1252"))
    assert get_itemset_counts(single_node_database.db.mine_itemsets(tmp_path / "a.csv", min_count=1)) == {
        ("tea",): 1,
        ("thé",): 1,
    }


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b,c\n1,0,2\n1,1,0\n", {"shape": "one_hot"}),
        ("order,a,b,c\n1,1,0,2\n2,1,1,0\n", {}),
        ("order,items\n1,\"['a', 'c']\"\n2,\"frozenset({'a', 'b'})\"\n", {}),
        ('order,items\n1,"{a,c}"\n2,"[""a"",""b""]"\n', {}),
        ("order,item1,item2,item3\n1,a,c\n2,a,b,\n", {}),
        ("a c\na b\n", {"shape": "lines", "separator": " "}),
        ("order,item\n1,a\n1,c\norder,item\n2,a\n2,b\n", {}),
    ],
)
def test_alternative_basket_formats_yield_same_itemsets(single_node_database, tmp_path, content, options):
    (tmp_path / "a.csv").write_text(content)
    result = single_node_database.db.mine_itemsets(tmp_path / "a.csv", min_count=1, **options)
    assert get_itemset_counts(result) == oracles.compute_frequent_itemsets([["a", "c"], ["a", "b"]], min_count=1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,milk\n1,bread\n", {"basket": "1", "item": "milk"}, "looks like data"),
        ('{"orders": [{"order": 1, "item": "a"}]}\n', {}, "nested objects: orders"),
    ],
)
def test_missing_header_and_nested_json_are_rejected(single_node_database, tmp_path, content, options, message):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(sqlmine.Error, match=message):
        single_node_database.db.mine_itemsets(tmp_path / "a.txt", **options)
