import csv
import shutil
import subprocess

from python_calamine import CalamineWorkbook

from tests.support.cli import run_cli
from tests.support.config import require_tool
from tests.support.samples import MARKUP_AND_FORMULA_ITEMS, ROUTINE_CALLS, TEXTBOOK_CSV, create_sample_table


def read_sheets(path):
    workbook = CalamineWorkbook.from_path(path)
    return {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in workbook.sheet_names
    }


def test_workbook_has_summary_findings_and_every_table(single_node_database, tmp_path):
    (tmp_path / "a.csv").write_text(TEXTBOOK_CSV)
    options = ["--item=Code", "--label=Name", "--value=Price", "--min-count=2", "--dsn", single_node_database.dsn]
    run_cli("rules", tmp_path / "a.csv", *options, "--export", tmp_path / "a.xlsx")
    sheets = read_sheets(tmp_path / "a.xlsx")
    assert list(sheets) == ["Summary", "Findings", "Bundles", "Rules", "Items", "Itemsets"]
    assert {("Source", "a.csv"), ("min_count", "2")} <= set(map(tuple, sheets["Summary"]))
    assert "baskets with Cheese, 100% also hold Coffee" in sheets["Findings"][0][1]
    assert "revenue" in sheets["Bundles"][0]
    assert ["Cheese", "Coffee"] in [row[:2] for row in sheets["Rules"]]

    run_cli(
        "bundles", "last_run_rules", *options[-2:], "--export", tmp_path / "b.xlsx", "--report", tmp_path / "b.html"
    )
    assert read_sheets(tmp_path / "b.xlsx")["Rows"][1][1] == sheets["Bundles"][1][1]
    assert "<h1>Bundles</h1>" in (tmp_path / "b.html").read_text()


def test_every_result_has_a_workbook_and_a_report(single_node_database, tmp_path):
    create_sample_table(single_node_database)
    for name, call in ROUTINE_CALLS.items():
        result = call(single_node_database.db, "source")
        if hasattr(result, "report"):
            result.export(tmp_path / "a.xlsx")
            assert read_sheets(tmp_path / "a.xlsx")["Summary"][0][0] in result.report(), name


def test_libreoffice_shows_text_as_text_and_formats_numbers(single_node_database, tmp_path):
    require_tool(shutil.which("soffice"), "LibreOffice")
    single_node_database.mine_rules([MARKUP_AND_FORMULA_ITEMS, ["x"]], min_count=1, max_size=2).export(
        tmp_path / "a.xlsx"
    )
    # The last filter option writes each sheet to a file, with the cells as they are displayed.
    csv_filter = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
    subprocess.run(
        ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--convert-to", csv_filter, "a.xlsx"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    with (tmp_path / "a-Rules.csv").open() as lines:
        rules = list(csv.DictReader(lines))
    assert {rule["antecedent"] for rule in rules} == set(MARKUP_AND_FORMULA_ITEMS)
    assert {(rule["support"], rule["lift"]) for rule in rules} == {("50.00%", "2.00")}
