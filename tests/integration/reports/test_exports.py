import csv
import json

import pandas
import polars
import pytest
from mlxtend.frequent_patterns import association_rules
from python_calamine import CalamineWorkbook

import sqlmine
from tests.support.cli import run_cli
from tests.support.samples import MARKUP_AND_FORMULA_ITEMS, TEXTBOOK_BASKETS, TEXTBOOK_CSV


def test_exports_preserve_text_and_infinity(single_node_database, tmp_path):
    result = single_node_database.mine_rules([MARKUP_AND_FORMULA_ITEMS[1::2], ["x"]], min_count=1)
    for suffix in ("csv", "json", "parquet", "xlsx"):
        result.rules.export(tmp_path / f"rules.{suffix}")
        result.items.export(tmp_path / f"items.{suffix}")
    assert {
        rule["conviction"] for rule in json.loads((tmp_path / "rules.json").read_text(), parse_constant=pytest.fail)
    } == {"Infinity"}
    assert polars.read_parquet(tmp_path / "rules.parquet").rows() == [tuple(rule) for rule in result.rules]
    assert {row["item"] for row in csv.DictReader((tmp_path / "items.csv").open())} == {"'=1+1", "{=A1}", "x"}
    rows = (
        CalamineWorkbook.from_path(tmp_path / "rules.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert sorted((row[0], row[2], row[7]) for row in rows[1:]) == [("=1+1", 1, "Infinity"), ("{=A1}", 1, "Infinity")]
    with pytest.raises(sqlmine.InvalidOptionError, match="unsupported suffix"):
        result.rules.export(tmp_path / "rules.doc")


def test_to_mlxtend_matches_mlxtend_output(single_node_database):
    result = single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2, min_confidence=0.6)

    def sort_rules(data_frame):
        return data_frame.sort_values(
            ["antecedents", "consequents"], key=lambda column: column.map(sorted).map(str), ignore_index=True
        )

    expected = association_rules(result.itemsets.to_mlxtend(), len(TEXTBOOK_BASKETS), min_threshold=0.6)
    pandas.testing.assert_frame_equal(sort_rules(result.rules.to_mlxtend()), sort_rules(expected))


def test_cli_exports_files_and_does_not_overwrite_source(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text(TEXTBOOK_CSV)
    command = [
        "rules",
        tmp_path / "a.csv",
        "--item=Code",
        "--label=Name",
        "--min-count=2",
        "--dsn",
        single_node_database.dsn,
    ]
    run_cli(*command, "--report", tmp_path / "a.html", "--export", tmp_path / "a.parquet")
    assert "<b>Cheese</b>" in (tmp_path / "a.html").read_text()
    assert "antecedent_labels" in polars.read_parquet(tmp_path / "a.parquet").columns
    assert run_cli(*command, "--export", tmp_path / "a.csv", check=False).returncode == 1
    assert (tmp_path / "a.csv").read_text() == TEXTBOOK_CSV
