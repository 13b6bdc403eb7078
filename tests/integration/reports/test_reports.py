import shutil

import pytest
from playwright.sync_api import sync_playwright

import sqlmine
from tests.support.config import require_tool
from tests.support.samples import MARKUP_AND_FORMULA_ITEMS, TEXTBOOK_BASKETS, create_store_baskets


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require_tool(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Any script error, dialog or request fails the test."""
    unexpected_events = []

    def open_page(result, width=1200):
        result.report(tmp_path / "report.html")
        page = browser.new_page(viewport={"width": width, "height": 800})
        for event in ("pageerror", "dialog", "console"):
            page.on(event, unexpected_events.append)
        page.on("request", lambda request: request.url.startswith("file:") or unexpected_events.append(request))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_page
    assert not unexpected_events


def get_first_column_texts(page):
    return page.locator("section.table").first.locator("tbody td:first-child").all_inner_texts()


def test_rules_report_supports_search_sort_and_filter(single_node_database, open_report):
    page = open_report(single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2, min_confidence=0.6), width=390)
    assert "14 rules from the 5 baskets of" in page.inner_text(".summary")
    assert "Of 3 baskets with cheese, 100% also hold coffee, 1.7 times the usual rate" in page.inner_text(".findings")
    assert page.locator(".charts svg").count() == 3
    page.fill("[name=search]", "BREAD")
    assert get_first_column_texts(page) == ["bread"]
    page.fill("[name=search]", "")
    page.click("th:has-text('confidence')")
    assert get_first_column_texts(page)[-1] == "bread"
    page.fill("[name=confidence]", "80")
    assert len(get_first_column_texts(page)) == 10


def test_large_report_states_truncation(single_node_database, open_report):
    page = open_report(single_node_database.mine_rules([list("abcdefgh")], min_count=1))
    assert "The other 4,050 are left out" in page.inner_text("section.table")
    assert "An even sample of 3,000 of 6,050 rules" in page.inner_text(".charts")


def test_items_are_html_escaped(single_node_database, open_report):
    single_node_database.create_table(
        "events",
        "customer_id integer, event_time integer, item text",
        [(1, index, item) for index, item in enumerate(MARKUP_AND_FORMULA_ITEMS)],
    )
    columns = {"sequence": "customer_id", "ordered_by": "event_time", "item": "item"}
    sequences_page = open_report(single_node_database.db.mine_sequences("events", "s", **columns, min_count=1))
    assert set(sequences_page.locator(".pattern li").all_inner_texts()) == set(MARKUP_AND_FORMULA_ITEMS)
    result = single_node_database.mine_rules([MARKUP_AND_FORMULA_ITEMS, ["x"]], min_count=1)
    page = open_report(result)
    assert MARKUP_AND_FORMULA_ITEMS[0] in get_first_column_texts(page)
    assert {"<b>&amp;", "=1+1"} <= set(page.locator(".charts text").all_text_contents())
    assert page.locator("img").count() == 0
    for displayable in (result, result.rules):
        assert "&lt;b&gt;&amp;amp;" in displayable._repr_html_()
        assert "<img" not in displayable._repr_html_()


def test_summary_and_main_chart_of_each_result_type(single_node_database, open_report):
    single_node_database.create_table("points", "x float8, y float8", [(0, 0), (0, 1), (9, 9)])
    single_node_database.create_baskets([*TEXTBOOK_BASKETS, ["tea"], ["tea"]])
    columns = {"basket": "basket", "item": "item"}
    for result, expected_summary, expected_marker_count in (
        (single_node_database.db.dbscan("points", "a", features="x,y", eps=1, min_points=2), "of which 1 are noise", 3),
        (
            single_node_database.db.dbscan("points", "b", features="x,y", eps=1, min_points=2, algorithm="dbdc"),
            "approximate",
            1,
        ),
        (single_node_database.db.mine_itemsets("source", "c", **columns, min_count=3), "9 itemsets", 9),
        (
            single_node_database.db.mine_negative_rules(
                "source", "d", **columns, min_count=3, max_size=1, min_confidence=1, max_lift=0.5
            ),
            "6 rules from",
            3,
        ),
        (single_node_database.db.mine_rules("source", "e", **columns, min_count=9), "0 rules", 0),
    ):
        assert expected_summary in open_report(result).inner_text(".summary")
        (axes, *_) = result.plot().axes
        assert len(axes.patches or axes.collections[0].get_offsets()) == expected_marker_count


@pytest.mark.parametrize("name", ["rank", "pattern", "kind", "order_value", "support_team"])
def test_group_column_is_displayed_under_any_name(single_node_database, name):
    single_node_database.create_table(
        "orders", f"{name} integer, basket integer, item text", [(731, 1, "a"), (731, 1, "b")]
    )
    result = single_node_database.db.mine_rules("orders", basket="basket", item="item", group_by=name, min_count=1)
    for displayable in (result, result.rules):
        assert f"<th>{name}</th>" in displayable._repr_html_()
        assert ">731</td>" in displayable._repr_html_()
    assert list(result.rules.to_mlxtend()[name]) == [731, 731]


@pytest.mark.parametrize("name", ["jaccard", "antecedent_labels"])
def test_group_column_with_reserved_name_is_rejected(single_node_database, name):
    single_node_database.create_table("orders", f"{name} integer, basket integer, item text", [(1, 1, "a")])
    with pytest.raises(sqlmine.InvalidOptionError, match="rename it"):
        single_node_database.db.mine_rules("orders", basket="basket", item="item", group_by=name, min_count=1)


def test_reader_can_choose_a_store_and_a_product(single_node_database, open_report):
    create_store_baskets(single_node_database, ["ab"] * 6 + ["c"] * 6, ["ac"] * 6 + ["b"] * 6)
    page = open_report(single_node_database.mine_rules(group_by="store", min_count=5))
    assert "All 4 frequent items" in page.inner_text(".charts")
    page.select_option("#group", "S")
    assert get_first_column_texts(page) == ["S", "S"]
    assert [text[:2] for text in page.locator(".findings li:visible").all_inner_texts()] == ["S:"]
    assert page.locator("#product option").all_inner_texts() == ["a", "c"]
    page.select_option("#product", "c")
    assert page.inner_text("#item-rules li").startswith("S: 100% of the baskets with c also hold a: 2.0 times")


def test_comparison_names_its_sides_and_the_direction(single_node_database, open_report):
    create_store_baskets(single_node_database, ["a"] * 30 + ["b"] * 10, ["a"] * 10 + ["b"] * 30)
    page = open_report(
        single_node_database.db.compare(
            "source", basket="basket", item="item", group_by="store", groups=["N", "S"], min_count=5
        )
    )
    assert "comparing N with S" in page.inner_text(".summary")
    assert "b is more frequent in S: 75.00% of the baskets, against 25.00% in N." in page.inner_text(".findings")
    assert "support (S)" in page.inner_text("thead")
    assert {"N", "S"} <= set(page.locator(".charts text").all_text_contents())


def test_segments_are_described_in_words(single_node_database, open_report):
    single_node_database.execute(
        """CREATE TABLE cases AS SELECT CASE n % 4 WHEN 0 THEN 'it''s <b> AND {x}' ELSE 'y' END AS "a *b*", n % 3 AS c,
                                        n % 4 = 0 AND n % 3 = 2 AS late, n % 5 AS day FROM generate_series(1, 1200) n"""
    )
    page = open_report(single_node_database.db.find_segments("cases", target="late"))
    assert page.inner_text(".findings").strip() == (
        "Where a *b* is it's <b> AND {x} and c is at least 2 (100 rows, 8.3%), the rate of late is 100%, "
        "against 0% in the rest."
    )
    result = single_node_database.db.compare_segments(
        "cases", target="c", group_by="late", groups=[False, True], holdout_fraction=0, top_k=1
    )
    assert "the sum of c" in open_report(result).inner_text(".findings")


def test_numeric_item_is_displayed_without_separators(single_node_database):
    rules = single_node_database.mine_rules([[1058997, 7]], min_count=1)
    assert "<td>1058997</td>" in single_node_database.db.recommend(rules, [7])._repr_html_()
