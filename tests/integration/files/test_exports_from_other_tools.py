"""Files as other tools save them give the right baskets, or an error that names the cause."""

import io
import re
from collections import Counter

import numpy
import pandas
import pytest

import sqlmine

EXPECTED_COUNTS = {"oat": 3, "fig": 3, "rye": 2}
ITEM_ROWS = "1,oat\n1,fig\n1,rye\n2,fig\n2,oat\n3,fig\n4,rye\n4,oat\n"
PADDED_ROWS = "oat,fig,rye\nfig,oat,\nfig,,\nrye,oat,\n"


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding=encoding)
        return tmp_path / name

    return write


@pytest.fixture
def count_items(single_node_database):
    def count(source, **options):
        result = single_node_database.db.mine_itemsets(source, min_count=1, max_size=1, **options)
        return {row.label or row.item: row.count for row in result.items}, result.run["input"]["baskets"]

    return count


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("numbered_header.csv", "0,1,2\n" + PADDED_ROWS, {}),
        ("numbered_header.csv", "0,1,2\n" + PADDED_ROWS, {"shape": "lines"}),
        ("quoted.csv", '"oat,fig,rye"\n"fig,oat"\nfig\n"rye,oat"\n', {}),
        ("quoted.csv", '"oat,fig,rye"\n"fig,oat"\nfig\n"rye,oat"\n', {"shape": "lines"}),
        ("sizes.csv", "Item(s),Item 1,Item 2,Item 3\n3,oat,fig,rye\n2,fig,oat,\n1,fig,,\n2,rye,oat,\n", {}),
        (
            "metadata.csv",
            "order_id,hour,oat,fig,rye\n1,0,1,2,1\n2,14,1,1,0\n3,17,0,3,0\n4,8,1,0,1\n",
            {"shape": "one_hot"},
        ),
        (
            "chosen.csv",
            "paid,oat,fig,rye\n1,1,2,1\n0,1,5,0\n1,0,3,0\n1,1,0,1\n",
            {"item_columns": ["oat", "fig", "rye"]},
        ),
        ("return.csv", "invoice,oat,fig,rye\nA,1,0.5,1\nB,1,1,0\nC,0,2,0\nD,1,-1,1\n", {}),
        ("pivot.csv", "invoice,oat,fig,rye\nA,1,1,1\nB,1,1,0\nC,0,1,0\nD,1,0,1\nGrand Total,3,3,2\n", {}),
        (
            "shop.arff",
            "% Weka\n@relation shop\n@attribute oat {t}\n@attribute fig {t}\n@attribute rye {t}\n@data\n"
            "t,t,t\nt,t,?\n?,t,?\nt,?,t\n",
            {},
        ),
        ("spmf.txt", "@CONVERTED_FROM_TEXT\n@ITEM=1=oat\n@ITEM=2=fig\n@ITEM=3=rye\n1 2 3\n1 2\n2\n1 3\n", {}),
        ("line_breaks.csv", '"Sales\nby order"\n\nInvoice,"Product\nname"\n' + ITEM_ROWS, {}),
        ("bars.csv", "Invoice|Product|Qty\n" + ITEM_ROWS.replace(",", "|").replace("\n", "|1\n") + "Total|all|8\n", {}),
        ("concatenated.csv", "Invoice,Product\n" + ITEM_ROWS + "\ufeffInvoice,Product\n", {}),
        ("short_header.csv", "id,item\n" + ITEM_ROWS, {"basket": "id"}),
        ("short_header.csv", "item,id\n" + re.sub(r"(\d),(\w+)", r"\2,\1", ITEM_ROWS), {"basket": "id"}),
        ("lists.txt", '[["oat","fig","rye"],\n["fig","oat"],["fig"],["rye","oat"]]', {}),
        ("orders.export", PADDED_ROWS, {}),
    ],
)
def test_basket_file_gives_the_right_counts(write_file, count_items, monkeypatch, name, content, options):
    monkeypatch.chdir(write_file(content, name).parent)
    assert count_items(name, **options) == (EXPECTED_COUNTS, 4)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.basket", "oat, fig\nfig=2, oat\n", {}, "Orange's basket format"),
        ("a.tab", "oat\tfig\nd\td\n\t\n1\t1\n", {}, "Orange's tab format"),
        ("a.txt", "1 10 2 oat fig\n1 20 1 rye\n", {}, "cSPADE"),
        ("a.txt", "1 2 3:12:4 5 3\n2:5:5\n", {}, "SPMF's utility format"),
        ("a.csv", "Name,Product,Receipt Number\n#1,Oat,\n#1,Fig,\n", {}, "cannot infer basket"),
        ("a.csv", "Name,Product,Receipt Number\n#1,Oat,\n", {"basket": "Receipt Number"}, "no rows with a value"),
        ("a.csv", "basket,item\n", {}, "no rows"),
        ("a.csv", 'oat,fig\n"rye,oat\nfig\n', {"shape": "lines", "separator": ","}, "cannot be read"),
        ("a.csv", "Size,Item 1,Item 2\n2,oat,fig\n", {"shape": "lines"}, "without a header"),
        ("a.csv", "basket,item\n1,oat\n", {"encoding": "cp9"}, "unknown encoding"),
    ],
)
def test_unreadable_file_is_rejected_with_its_cause(write_file, count_items, name, content, options, message):
    with pytest.raises(sqlmine.Error, match=message):
        count_items(write_file(content, name), **options)


@pytest.mark.parametrize(
    ("items", "encoding", "is_detected"),
    [
        (["молоко", "хлеб", "сыр"], "cp1251", True),
        (["全脂牛奶", "面包", "鸡蛋"], "gbk", True),
        (["牛乳", "食パン", "たまご"], "cp932", True),
        (["süt", "ekmek", "şeker"], "cp1254", False),
    ],
)
def test_legacy_encoding_is_read(single_node_database, write_file, count_items, items, encoding, is_detected):
    cells = [*items, *items, *items[:2]]
    path = write_file("order,item\n" + "".join(f"{n // 3},{item}\n" for n, item in enumerate(cells)), "a.csv", encoding)
    assert count_items(path, encoding=None if is_detected else encoding) == (Counter(cells), 3)
    assert ("if letters are wrong" in single_node_database.warnings) == is_detected


def test_ambiguous_one_hot_columns_are_named(single_node_database, write_file, count_items):
    count_items(write_file("order_id,hour,oat\n1,0,1\n2,14,1\n3,17,0\n"), shape="one_hot")
    assert "are not read as items: hour; item_columns" in single_node_database.warnings


def test_return_after_the_sample_is_not_a_purchase(write_file, count_items):
    path = write_file("invoice,oat,fig\n" + "".join(f"A{n},{n % 2},1\n" for n in range(2500)) + "B,-2,0.5\n")
    assert count_items(path) == ({"oat": 1250, "fig": 2501}, 2501)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "view,cart\n1,1\n1,0\n0,0\n", ({"view": 2, "cart": 1}, 3)),
        ("a.dat", "# two baskets\n1 2\n1\n", ({"1": 2, "2": 1}, 2)),
        ("a.csv", "order,items\n1,{'a'}\n2,set()\n", ({"a": 1}, 2)),
    ],
)
def test_names_comments_and_empty_sets_are_not_misread(write_file, count_items, name, content, expected):
    assert count_items(write_file(content, name)) == expected


def test_total_of_the_target_is_not_a_case(single_node_database, write_file):
    path = write_file("region,sales\nN,10\nN,20\nS,3\nS,3\nTotal,36\n")
    segments = single_node_database.db.find_segments(path, target="sales", holdout_fraction=0).segments
    assert [(segment.predicate, segment.baseline) for segment in segments] == [("region = 'N'", 9)]


def test_item_named_total_is_data(write_file, count_items):
    assert count_items(write_file("item,basket\nmilk,1\nTotal,1\n"), basket="basket", item="item") == (
        {"milk": 1, "Total": 1},
        1,
    )


def test_cell_in_unnamed_column_and_long_cell_are_read(write_file, count_items):
    path = write_file(f"user,film,note,,\n1,10,{'x' * 200_000},,\n1,20,,,4.5\n2,10,,,\n")
    assert count_items(path, basket="user", item="film") == ({"10": 2, "20": 1}, 2)


@pytest.mark.parametrize("options", [{}, {"shape": "lines"}])
def test_padded_frame_has_a_basket_in_each_row(count_items, options):
    assert count_items(pandas.read_csv(io.StringIO(PADDED_ROWS), header=None), **options) == (EXPECTED_COUNTS, 4)


def count_patterns(database, source):
    result = database.db.mine_sequences(source, min_count=1)
    return {row.text: row.count for row in result.sequences}, result.run["input"]["sequences"]


@pytest.mark.parametrize(("other_id", "expected_count"), [("7", 1), ("G7", 2)])
def test_na_is_missing_only_among_numeric_ids(single_node_database, write_file, other_id, expected_count):
    rows = "".join(f"{user},oat,2021-03-01\n{user},fig,2021-03-02\n" for user in ("NA", other_id))
    counts, _ = count_patterns(single_node_database, write_file("user_id,item,date\n" + rows))
    assert counts["oat → fig"] == expected_count


@pytest.mark.parametrize(
    "times",
    [
        ("2021/03/22 11:15:41.050", "2021/03/22 11:15:41.1"),
        ("22/03/2021 09:15:00.000", "01/04/2021 09:00:00.000"),
        ("22-Mar-21", "01-Apr-21"),
    ],
)
def test_time_formats_order_the_events(single_node_database, write_file, times):
    path = write_file(f"case,activity,time\nA,close,{times[1]}\nA,open,{times[0]}\n")
    assert count_patterns(single_node_database, path)[0]["open → close"] == 1


def test_sequences_from_lists_and_spmf(single_node_database, write_file):
    sequences = [[1, 2, 3], [1, 3], [2, 1, 3]]
    for source in (
        sequences,
        pandas.DataFrame({"events": sequences}),
        write_file("events,converted\n" + "".join(f'"{sequence}",1\n' for sequence in sequences)),
    ):
        counts, sequence_count = count_patterns(single_node_database, source)
        assert (counts["1 → 3"], counts["2 → 1"], sequence_count) == (3, 1, 3)
    assert "a + b → c" in count_patterns(single_node_database, [[["a", "b"], "c"]])[0]
    spmf_path = write_file("@CONVERTED_FROM_TEXT\n@ITEM=1=oat\n@ITEM=2=fig\n@ITEM=-1=|\n1 -1 2 -1 -2\n", "a.txt")
    assert "oat → fig" in count_patterns(single_node_database, spmf_path)[0]


@pytest.mark.parametrize("options", [{}, {"features": "lon,lat", "metric": "haversine"}])
def test_longitude_may_precede_latitude(single_node_database, write_file, options):
    path = write_file("id,lon,lat\nA,10,60\nB,10.0015,60\nC,10,60.0015\n")
    points = single_node_database.db.dbscan(path, id="id", eps=100, min_points=2, **options).points
    assert {point.id: point.cluster for point in points} == {"A": 1, "B": 1, "C": None}


def test_numpy_points_keep_their_order(single_node_database):
    result = single_node_database.db.dbscan(numpy.array([[9, 9], [0, 0], [0, 0.5]]), eps=1, min_points=2)
    assert [point.cluster for point in result.points] == [None, 1, 1]
    labels = single_node_database.db.assign_clusters(result, numpy.array([[0, 0.2], [5, 5]])).labels
    assert [label.cluster for label in labels] == [1, None]


@pytest.mark.parametrize(("ids", "expected"), [(["1.0", "12.0", "NA"], [1, 12, None]), (["1.0", "1"], ["1.0", "1"])])
def test_ids_saved_as_floats_are_integers_unless_two_would_merge(single_node_database, write_file, ids, expected):
    single_node_database.db.load(write_file("basket,item\n" + "".join(f"{id},oat\n" for id in ids)), "loaded")
    assert [row.basket for row in single_node_database.execute("TABLE loaded")] == expected


def test_second_file_may_have_another_letter_case(single_node_database, write_file):
    db, path = single_node_database.db, write_file("Invoice,Product\n" + ITEM_ROWS)
    other_path = write_file("INVOICE,PRODUCT\n1.0,oat\n2.0,rye\n", "b.csv")
    differences = db.compare(path, other_source=other_path, min_count=1, max_size=1, max_q_value=1).differences
    assert {row.items[0]: (row.count_a, row.count_b) for row in differences} == {
        "oat": (3, 1),
        "fig": (3, 0),
        "rye": (2, 1),
    }
    model = db.dbscan(write_file("X,Y\n0,0\n0,1\n"), features="X,Y", eps=1, min_points=2)
    assert [row.cluster for row in db.assign_clusters(model, write_file("y,x\n2,0\n0,2\n")).labels] == [1, None]
    joined = db.itemize(write_file("Id,a\n1,x\n"), id="Id", join_with=write_file("ID,b\n1,y\n", "b.csv"))
    assert {row.item for row in joined.itemized} == {"a=x", "b=y"}


def test_file_without_rows_is_rejected(single_node_database, write_file):
    db, path = single_node_database.db, write_file("child,parent\n")
    with pytest.raises(sqlmine.InvalidSourceError, match="a header and no rows"):
        db.mine_itemsets([["oat"]], taxonomy=path, min_count=1)
    with pytest.raises(sqlmine.InvalidSourceError, match="a header and no rows"):
        db.itemize(path)


def test_case_variants_of_a_category_are_reported(single_node_database, write_file):
    single_node_database.db.make_taxonomy(write_file("item,aisle\noat,food\nfig,FOOD\n"), levels="item,aisle")
    assert '"FOOD" and "food"' in single_node_database.warnings


@pytest.mark.parametrize("last_item", ["rye, dark", "rye\ndark"])
def test_large_file_with_short_rows_and_a_late_quoted_cell(write_file, count_items, last_item):
    rows = "".join(f'{n},oat\n{n},"fig",x\n' for n in range(80_000))
    path = write_file(f'basket,item,note\n{rows}0,"{last_item}"\n')
    assert count_items(path) == ({"oat": 80_000, "fig": 80_000, last_item: 1}, 80_000)


def test_column_named_features_is_not_geographic(single_node_database, write_file):
    result = single_node_database.db.dbscan(write_file("features\n0\n1\n9\n"), eps=1, min_points=2)
    assert [cluster.size for cluster in result.clusters] == [2]


def test_empty_column_list_is_rejected(single_node_database, write_file):
    with pytest.raises(sqlmine.InvalidOptionError, match="attributes cannot be"):
        single_node_database.db.itemize(write_file("a,b\nx,y\n"), attributes="{}")


@pytest.mark.parametrize(
    ("rows", "expected_count"),
    [
        ("a,N,10\nb,N,20\nc,S,6\n,Total,36\n", 3),
        (",N,10\n,N,20\nc,S,6\nTotal,all,36\n", 3),
        ("a,N,10\nb,N,20\nc,S,6\n,Total,18\n", 4),
    ],
)
def test_rows_with_an_empty_first_cell_count_towards_a_total(single_node_database, write_file, rows, expected_count):
    assert single_node_database.db.load(write_file("note,region,sales\n" + rows), "loaded") == expected_count
