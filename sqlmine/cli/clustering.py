"""The commands for clustering and for correlation sketches."""

import json
from pathlib import Path
from typing import Annotated, Any, Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import (
    DEFAULT_DESTINATION,
    Destination,
    DsnOption,
    OutputOption,
    SourceArgument,
)
from sqlmine.cli.runner import show_result, show_rows
from sqlmine.errors import InvalidSourceError
from sqlmine.options import AssignOptions, ClusterOptions, SketchOptions, describe_option

SketchFile = Annotated[Path, describe_option("A file that `sqlmine sketch` wrote.")]


@app.command(name="cluster")
def cluster_points(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[ClusterOptions],
) -> None:
    """Find clusters of points, by DBSCAN. The readable table lists the clusters; the other formats, every point."""
    show_result(lambda db: db.dbscan(source, output, **options), source, destination)


@app.command(name="assign")
def assign_clusters(
    model: Annotated[str, describe_option("The points of an earlier run, such as last_run_points.")],
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[AssignOptions],
) -> None:
    """Label new points with the clusters of an earlier run."""
    show_result(lambda db: db.assign_clusters(model, source, output, **options), source, destination)


@app.command(name="sketch")
def print_sketch(source: SourceArgument = None, /, *, dsn: DsnOption = None, **options: Unpack[SketchOptions]) -> None:
    """Print a column's sketch as JSON, for `correlate`."""
    from sqlmine.cli.terminal import open_database

    with open_database(dsn) as db:
        print(json.dumps(db.sketch(source, **options)))


def _read_sketch(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InvalidSourceError(
            f"{file} is not a sketch: {error}", "Create the file with `sqlmine sketch`."
        ) from error


@app.command(name="correlate")
def correlate_sketches(a: SketchFile, b: SketchFile, /, *, destination: Destination = DEFAULT_DESTINATION) -> None:
    """Estimate the correlation of two columns from their sketches."""
    show_rows(lambda db: db.correlate(_read_sketch(a), _read_sketch(b)), str(a), destination, "Correlation")
