"""The parameters that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sqlmine.errors import InvalidOptionError, OutputConflictError
from sqlmine.options import describe_option

Format = Literal["table", "csv", "json"]

SourceArgument = Annotated[
    str | None,
    describe_option("A file, - for standard input, or a table or view in the database."),
]
DsnOption = Annotated[
    str | None, describe_option("The database. Without it: SQLMINE_DSN, or else the embedded server.", "DSN")
]
OutputOption = Annotated[
    str | None, describe_option("The prefix of the result table names (last_run, always replaced).", "NAME")
]
FormatOption = Annotated[
    Format, describe_option("A readable table of the strongest results, or all rows as CSV or JSON.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Destination:
    """The database of a run, and the format and files of its output."""

    dsn: DsnOption = None
    format: FormatOption = "table"
    limit: Annotated[
        int | None, describe_option("The number of rows in the readable table (20, or 10 bundles).", "N")
    ] = None
    export: Annotated[
        Path | None,
        describe_option("Also write every row to a .csv, .json or .parquet file, or a workbook to .xlsx.", "FILE"),
    ] = None
    report: Annotated[
        Path | None, describe_option("Also write an HTML page, with charts and a table to search.", "FILE")
    ] = None

    def validate_paths(self, source: str | None) -> None:
        """Reject invalid --export and --report paths before the run starts."""
        from sqlmine.output.export import get_writer

        if self.export:
            get_writer(self.export)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InvalidOptionError(f'--report "{self.report}" is not an HTML file name', "Use the suffix .html.")
        for output_path in filter(None, (self.export, self.report)):
            if not output_path.parent.is_dir():
                raise OutputConflictError(
                    f'output directory "{output_path.parent}" does not exist',
                    "Create it, or change --export or --report.",
                )
            if source and output_path.resolve() == Path(source).resolve():
                raise OutputConflictError(f'output file "{output_path}" is the source', "Change --export or --report.")


DEFAULT_DESTINATION = Destination()
