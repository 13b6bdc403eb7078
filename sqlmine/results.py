"""The public result classes: a run and its tables, with export, data frames, charts and the report."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sqlmine.errors import UnusableResultError
from sqlmine.private_outputs import PrivateOutput
from sqlmine.session import Session
from sqlmine.tables import FrameOrder, Origin, Relation, RunDescription

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas
    import polars
    import sqlalchemy


class ResultTable(Relation):
    def __repr__(self) -> str:
        return f"<ResultTable {self.name}>"

    def _repr_html_(self) -> str:
        from sqlmine.output.report import render_notebook_table

        with self.open_read_transaction():
            return render_notebook_table(self, len(self))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write every row to a .csv, .json, .parquet or .xlsx file."""
        from sqlmine.output.export import export_relation

        export_relation(self, Path(path))

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the rows as a data frame. Labels for an input data frame have its row order and index."""
        from sqlmine.output.data_frames import to_pandas

        return to_pandas(self)

    def to_polars(self) -> "polars.DataFrame":
        from sqlmine.output.data_frames import to_polars

        return to_polars(self)

    @cached_property
    def table(self) -> "sqlalchemy.Table | sqlalchemy.Subquery":
        """A SQLAlchemy table, to query through `db.execute` or another engine."""
        from sqlmine.output.sqlalchemy_table import build_sqlalchemy_table

        return build_sqlalchemy_table(self)

    def to_mlxtend(self) -> "pandas.DataFrame":
        """Itemsets or rules, with the columns of mlxtend's `fpgrowth` or `association_rules`."""
        from sqlmine.output.data_frames import to_mlxtend

        return to_mlxtend(self)


class Result(RunDescription):
    tables: dict[str, ResultTable]

    def __init__(
        self,
        session: Session,
        run: dict[str, Any],
        private_output: PrivateOutput | None,
        frame_order: FrameOrder | None,
    ) -> None:
        self.session = session
        self.output: str = run["output"]
        self.private_output = private_output
        self.run_uuid: str = next(iter(run["tables"].values()))["run"]
        tables = {
            kind: ResultTable(
                session,
                table["name"],
                Origin(table["name"], self.run_uuid, private_output),
                frame_order if kind in ("points", "labels") else None,
            )
            for kind, table in run["tables"].items()
        }
        super().__init__(run, tables)

    @classmethod
    def fetch_last_run(
        cls,
        session: Session,
        source_name: str | None,
        private_output: PrivateOutput | None,
        frame_order: FrameOrder | None,
    ) -> Self:
        run = session.fetch_value("SELECT sqlmine_internal.get_last_run(%s)", [source_name])
        return cls(session, run, private_output, frame_order)

    def __repr__(self) -> str:
        table_descriptions = ", ".join(
            f"{table['name']} ({table['rows']:,} rows)" for table in self.run["tables"].values()
        )
        return f"<Result of {self.run['routine']}: {table_descriptions}>"

    def _repr_html_(self) -> str:
        from sqlmine.output import layouts
        from sqlmine.output.report import render_notebook_table

        layout = layouts.get_main_layout(self)
        table_info, display_table = (
            self.run["tables"][layout.kind],
            layouts.select_display_columns(layouts.sort_rows(self, layout, 10), layout),
        )
        return render_notebook_table(
            display_table, table_info["rows"], f" of {table_info['name']}, {layout.order_description}"
        )

    def plot(self) -> "matplotlib.figure.Figure":
        """Return the main chart."""
        from sqlmine.output.charts import draw_charts

        with self.open_read_transaction():
            result_charts = draw_charts(self)
        for chart in result_charts:
            chart.figure.suptitle(f"{chart.title}. {chart.note}", fontsize=9.5, wrap=True)
            return chart.figure
        raise UnusableResultError(
            f"{self.run['routine']} has no chart",
            "Rules, itemsets, sequences, segments, comparisons and clusters have one.",
        )

    def report(self, path: str | os.PathLike[str] | None = None, bundles: ResultTable | None = None) -> str:
        """Return a self-contained HTML report, and write it to `path` if that is set.

        `bundles`, from `db.bundles`, replaces the default list of the ten strongest bundles.
        """
        from sqlmine.output.export import open_atomic_writer
        from sqlmine.output.report import render_report

        with self.open_read_transaction():
            html = render_report(self, bundles)
        if path is not None:
            with open_atomic_writer(Path(path)) as file:
                file.write(html.encode())
        return html

    def export(
        self, path: str | os.PathLike[str], bundles: ResultTable | None = None, table: ResultTable | None = None
    ) -> None:
        """Write a workbook (.xlsx) with a summary, the findings and every table, or else the main table's rows.

        `bundles` is as for `report`, and `table`, such as `measures`, replaces the main table.
        """
        from sqlmine.output import export, layouts
        from sqlmine.output.workbook import write_run_workbook

        if Path(path).suffix.lower() != ".xlsx":
            export.export_relation(layouts.sort_all_rows(self, layouts.get_main_layout(self), table), Path(path))
            return
        with export.open_atomic_writer(Path(path)) as file, self.open_read_transaction():
            write_run_workbook(self, file, table, bundles)

    def _get_table(self, kind: str) -> ResultTable:
        if kind not in self.tables:
            raise UnusableResultError(
                f"{self.run['routine']} creates no {kind} table", f"Its tables are {', '.join(self.tables)}."
            )
        return self.tables[kind]

    @property
    def prepared(self) -> ResultTable:
        return self._get_table("prepared")

    @property
    def items(self) -> ResultTable:
        return self._get_table("items")

    @property
    def itemsets(self) -> ResultTable:
        return self._get_table("itemsets")

    @property
    def rules(self) -> ResultTable:
        return self._get_table("rules")

    @property
    def sequences(self) -> ResultTable:
        return self._get_table("sequences")

    @property
    def transitions(self) -> ResultTable:
        return self._get_table("transitions")

    @property
    def funnel(self) -> ResultTable:
        return self._get_table("funnel")

    @property
    def segments(self) -> ResultTable:
        return self._get_table("segments")

    @property
    def matches(self) -> ResultTable:
        return self._get_table("matches")

    @property
    def points(self) -> ResultTable:
        return self._get_table("points")

    @property
    def clusters(self) -> ResultTable:
        return self._get_table("clusters")

    @property
    def models(self) -> ResultTable:
        return self._get_table("models")

    @property
    def labels(self) -> ResultTable:
        return self._get_table("labels")

    @property
    def itemized(self) -> ResultTable:
        return self._get_table("itemized")

    @property
    def bins(self) -> ResultTable:
        return self._get_table("bins")

    @property
    def taxonomy(self) -> ResultTable:
        return self._get_table("taxonomy")

    @property
    def related(self) -> ResultTable:
        return self._get_table("related")

    @property
    def substitutes(self) -> ResultTable:
        return self._get_table("substitutes")

    @property
    def differences(self) -> ResultTable:
        return self._get_table("differences")

    @property
    def baskets(self) -> ResultTable:
        return self._get_table("baskets")

    @property
    def recommendations(self) -> ResultTable:
        return self._get_table("recommendations")

    @property
    def measures(self) -> ResultTable:
        """The rules, extended with the columns of sqlmine.measures."""
        counts = "r.count, r.antecedent_count, r.consequent_count, r.count / r.support"
        return self.rules.derive_relation(
            f"SELECT * FROM (SELECT {self.rules.column_list} FROM {self.rules.name}) r, sqlmine.measures({counts})"
        )
