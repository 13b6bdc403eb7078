"""The commands for segments."""

from typing import Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import DEFAULT_DESTINATION, Destination, OutputOption, SourceArgument
from sqlmine.cli.runner import show_result
from sqlmine.options import SegmentChangeOptions, SegmentOptions


@app.command(name="segments")
def find_segments(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[SegmentOptions],
) -> None:
    """Find the rows that explain a high rate or a high mean of --target."""
    show_result(lambda db: db.find_segments(source, output, **options), source, destination)


@app.command(name="compare-segments")
def compare_segments(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[SegmentChangeOptions],
) -> None:
    """Find the rows that explain a change in --target between two periods or groups."""
    show_result(lambda db: db.compare_segments(source, output, **options), source, destination)
