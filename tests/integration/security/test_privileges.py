"""Privileges and row-level security, for every routine."""

import pytest

import sqlmine
from tests.support.results import get_result_rows
from tests.support.samples import call_all_routines


def test_only_installer_can_reinstall_or_uninstall(role_databases):
    installer, guest = role_databases
    for operation in (guest.db.install, guest.db.uninstall):
        with pytest.raises(
            sqlmine.InstallError, match=f"installed by the role {installer.fetch_value('SELECT current_user')}"
        ):
            operation()


def test_guest_can_mine_and_runs_are_isolated_by_role(role_databases):
    installer, guest = role_databases
    installer.mine_itemsets(min_count=2, exclude="secret")
    results = call_all_routines(guest)
    empty_tables = {name for name, rows in get_result_rows(results).items() if not rows}
    assert empty_tables <= {("substitutes", "substitutes")}
    assert {row.output.split(".")[0] for row in guest.execute("SELECT output FROM sqlmine.run_log")} == {"guest_schema"}
    assert installer.execute("SELECT output FROM sqlmine.runs") == [("public.o",)]
    guest.execute("UPDATE sqlmine.run_log SET source = 'x'; DELETE FROM sqlmine.run_log")
    assert installer.fetch_value("SELECT source FROM sqlmine.runs") == "public.source"
    for operation in (
        lambda: guest.execute("TABLE public.o_itemsets"),
        lambda: installer.execute("TABLE guest_schema.periodic_partitions"),
        lambda: guest.mine_itemsets(output="public.o", min_count=1),
        lambda: guest.db.drop_run("public.o"),
        lambda: guest.execute(
            "INSERT INTO sqlmine.run_log (id, routine, output, options) "
            "OVERRIDING SYSTEM VALUE VALUES (999, '', '', '{}')"
        ),
    ):
        with pytest.raises(sqlmine.Error, match=r"permission denied|cannot create tables"):
            operation()


def test_row_level_security_on_source_is_enforced(role_databases):
    installer, guest = role_databases
    installer.execute(
        "CREATE TABLE visible AS SELECT * FROM source WHERE basket < 3; GRANT SELECT ON visible TO PUBLIC"
    )
    installer.execute(
        "ALTER TABLE source ENABLE ROW LEVEL SECURITY; CREATE POLICY first_baskets ON source USING (basket < 3)"
    )
    assert get_result_rows(call_all_routines(guest)) == get_result_rows(call_all_routines(guest, "visible"))
