"""The commands for itemsets and association rules."""

from typing import TYPE_CHECKING, Annotated, Any, Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import DEFAULT_DESTINATION, Destination, OutputOption, SourceArgument
from sqlmine.cli.runner import show_result, show_rows
from sqlmine.errors import InvalidOptionError
from sqlmine.options import (
    AttributeOptions,
    ItemsetOptions,
    MeasureOptions,
    NegativeOptions,
    RuleOptions,
    RuleOrAttributeOptions,
    WeightOptions,
    describe_option,
)

if TYPE_CHECKING:
    from sqlmine.database import Database, Result

_RULE_LIST_OPTIONS = {"group_by", "top_k", "must_contain", "antecedent_in", "consequent_in", "taxonomy", "min_value"}


class RulesCommandOptions(RuleOrAttributeOptions, WeightOptions, total=False):
    pass


def _pop_options(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


@app.command(name="rules")
def mine_rules(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    all: Annotated[bool, describe_option("List rules in the readable table, not one bundle for each family.")] = False,
    measures: Annotated[
        bool, describe_option("Add Jaccard, cosine, odds ratio, phi, p and more to CSV and JSON.")
    ] = False,
    **options: Unpack[RulesCommandOptions],
) -> None:
    """Find association rules: which items are bought with which."""
    from sqlmine.cli.printing import format_result_location, print_bundles, print_result, write_files
    from sqlmine.cli.terminal import open_database
    from sqlmine.output.layouts import RULES, sort_rows

    destination.validate_paths(source)
    mining_options: dict[str, Any] = dict(options)
    bundle_options = _pop_options(mining_options, "min_customers")
    # These runs cannot store the two measures, so their bundles read the source for them.
    if "period" in mining_options or (source or "").endswith("_prepared"):
        bundle_options |= _pop_options(mining_options, *MeasureOptions.__annotations__)
    reads_source = bool(bundle_options.keys() - {"min_customers"})
    is_wide = bool(mining_options.keys() & AttributeOptions.__annotations__.keys())
    # Rules that are constrained to one item all overlap, and would form a single bundle.
    shows_bundles = destination.format == "table" and not (
        all or measures or is_wide or mining_options.keys() & _RULE_LIST_OPTIONS
    )
    if bundle_options and not shows_bundles:
        raise InvalidOptionError(
            f"{min(bundle_options)} applies to bundles here, which these options do not show",
            "Mine first, then run `sqlmine bundles last_run_rules` with it.",
        )
    with open_database(destination.dsn) as db:
        bundles = None
        with db.session.open_transaction():
            result = db.mine_rules(source, output, **mining_options)
            if shows_bundles:
                bundles = db.bundles(
                    result.rules, source if reads_source else None, top_k=destination.limit or 10, **bundle_options
                )
        if bundles is not None and len(bundles):
            write_files(result, sort_rows(result, RULES), destination, bundles)
            summary = f"The strongest families among {len(result.rules):,} rules; --all lists the rules."
            print_bundles(bundles, f"{summary} {format_result_location(db, result)}")
            return
        print_result(db, result, destination, None, result.measures if measures else None, bundles)


@app.command(name="itemsets")
def mine_itemsets(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[ItemsetOptions],
) -> None:
    """Find frequent itemsets."""
    show_result(lambda db: db.mine_itemsets(source, output, **options), source, destination)


@app.command(name="negative")
def mine_negative_rules(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[NegativeOptions],
) -> None:
    """Find negative rules: items that are rarely or never bought together."""
    show_result(lambda db: db.mine_negative_rules(source, output, **options), source, destination)


@app.command(name="refresh")
def refresh_run(
    output: Annotated[str, describe_option("The output of `prepare`, or of a run with --period.", "NAME")] = "last_run",
    *,
    destination: Destination = DEFAULT_DESTINATION,
) -> None:
    """Bring a run's tables up to date with its source."""
    from sqlmine.cli.terminal import print_message

    def run_refresh(db: "Database") -> "Result":
        result = db.refresh(output)
        print_message(result.run["reason"] or "")
        return result

    show_result(run_refresh, None, destination)


@app.command(name="explain")
def explain_run(
    source: SourceArgument = None, /, *, destination: Destination = DEFAULT_DESTINATION, **options: Unpack[RuleOptions]
) -> None:
    """Show how `rules` would run, and estimate the result's size from a sample."""
    show_rows(lambda db: db.explain_as_table(source, **options), source, destination, "Plan")
