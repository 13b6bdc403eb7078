"""The commands that convert a table to mining input."""

from typing import Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import DEFAULT_DESTINATION, Destination, DsnOption, OutputOption, SourceArgument
from sqlmine.cli.runner import show_result
from sqlmine.options import ItemizeOptions, PrepareOptions, TaxonomyOptions


@app.command(name="prepare")
def prepare_baskets(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    dsn: DsnOption = None,
    **options: Unpack[PrepareOptions],
) -> None:
    """Read baskets once, and store them as a faster source for the other commands."""
    from sqlmine.cli.terminal import open_database

    with open_database(dsn) as db:
        result = db.prepare_baskets(source, output, **options)
        table_name = result.prepared.name.removeprefix("public.")
        print(f"Prepared {result.run['input']['baskets']:,} baskets. Mine them with: sqlmine rules {table_name}")


@app.command(name="taxonomy")
def make_taxonomy(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[TaxonomyOptions],
) -> None:
    """Convert a table of products and their categories to (child, parent), for --taxonomy."""
    show_result(lambda db: db.make_taxonomy(source, output, **options), source, destination)


@app.command(name="itemize")
def itemize_table(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[ItemizeOptions],
) -> None:
    """Convert the columns of a wide table to items, and show their bins."""
    show_result(lambda db: db.itemize(source, output, **options), source, destination)
