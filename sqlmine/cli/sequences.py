"""The commands for sequential patterns."""

from typing import Annotated, Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import DEFAULT_DESTINATION, Destination, OutputOption, SourceArgument
from sqlmine.cli.runner import show_result
from sqlmine.options import (
    FunnelOptions,
    PatternOptions,
    SequenceOptions,
    TransitionOptions,
    describe_option,
    split_single_value,
)


@app.command(name="sequences")
def mine_sequences(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    rules: Annotated[bool, describe_option("Print the rules, from a pattern's prefix to its last element.")] = False,
    **options: Unpack[SequenceOptions],
) -> None:
    """Find sequential patterns in an event log or an SPMF file."""
    from sqlmine.output.layouts import SEQUENTIAL_RULES

    show_result(
        lambda db: db.mine_sequences(source, output, **options),
        source,
        destination,
        SEQUENTIAL_RULES if rules else None,
    )


@app.command(name="transitions")
def count_transitions(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[TransitionOptions],
) -> None:
    """Count which event comes next after each event, and how soon."""
    show_result(lambda db: db.count_transitions(source, output, **options), source, destination)


@app.command(name="funnel")
def compute_funnel(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[FunnelOptions],
) -> None:
    """Count the sequences that reach each step. Pass --steps once for each step, or once as a,b,c."""
    options["steps"] = split_single_value(options.get("steps"))
    show_result(lambda db: db.compute_funnel(source, output, **options), source, destination)


@app.command(name="matches")
def list_pattern_matches(
    output: Annotated[str, describe_option("The run that mined the pattern, such as last_run.")],
    source: SourceArgument = None,
    /,
    *,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[PatternOptions],
) -> None:
    """List the sequences that contain a pattern."""
    options.setdefault("replace", output == "last_run")
    show_result(lambda db: db.pattern_sequences(output, source, **options), source, destination)
