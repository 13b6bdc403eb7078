"""The commands for related items, comparisons, bundles and recommendations."""

from typing import Annotated, Unpack

from sqlmine.cli.app import app
from sqlmine.cli.parameters import (
    DEFAULT_DESTINATION,
    Destination,
    OutputOption,
    SourceArgument,
)
from sqlmine.cli.runner import show_result, show_rows
from sqlmine.errors import InvalidOptionError
from sqlmine.options import (
    BundleOptions,
    CompareOptions,
    EvaluateOptions,
    RecommendOptions,
    RelatedOptions,
    RuleBasketOptions,
    SubstituteOptions,
    describe_option,
)

ModelArgument = Annotated[str, describe_option("A table of rules or of related items, such as last_run_related.")]


@app.command(name="related")
def find_related_items(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[RelatedOptions],
) -> None:
    """Write a "bought together" list for every item."""
    show_result(lambda db: db.related_items(source, output, **options), source, destination)


@app.command(name="substitutes")
def find_substitutes(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[SubstituteOptions],
) -> None:
    """Find the items that the same customers buy instead of each other."""
    show_result(lambda db: db.find_substitutes(source, output, **options), source, destination)


@app.command(name="compare")
def compare_itemsets(
    source: SourceArgument = None,
    /,
    *,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[CompareOptions],
) -> None:
    """Find the itemsets whose support differs between two groups, tables or runs."""
    show_result(lambda db: db.compare(source, output, **options), source, destination)


@app.command(name="bundles")
def show_bundles(
    rules: Annotated[str, describe_option("A table of rules, such as last_run_rules.")],
    source: SourceArgument = None,
    /,
    *,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[BundleOptions],
) -> None:
    """Show one bundle for each family of products. Revenue and customers require the source."""
    show_rows(lambda db: db.bundles(rules, source, **options), source, destination, "Bundles")


@app.command(name="baskets")
def list_rule_baskets(
    output: Annotated[str, describe_option("The run that mined the rule, such as last_run.")],
    source: SourceArgument = None,
    /,
    *,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[RuleBasketOptions],
) -> None:
    """List the baskets that support a rule, and those that violate it."""
    options.setdefault("replace", output == "last_run")
    show_result(lambda db: db.rule_baskets(output, source, **options), source, destination)


@app.command(name="recommend")
def recommend_items(
    model: ModelArgument,
    source: SourceArgument = None,
    /,
    *,
    items: Annotated[list[str] | None, describe_option("The items of one basket, instead of a source.", "ITEM")] = None,
    group_values: Annotated[list[str] | None, describe_option("With --items: the basket's group.", "VALUE")] = None,
    output: OutputOption = None,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[RecommendOptions],
) -> None:
    """Recommend items for one basket, or for every basket of a source."""
    if items is None and group_values:
        raise InvalidOptionError("--group-values requires --items", "Omit it: a source's own columns give its groups.")
    if items is None:
        show_result(lambda db: db.recommend_baskets(model, source, output, **options), source, destination)
    elif source or output or options.keys() - {"per_basket"}:
        raise InvalidOptionError(
            "--items specifies one basket, whose recommendations are not stored",
            "Omit the source, --output and the options of a source.",
        )
    else:
        empty_message = (
            "No rule of the model applies. If you expected one, check that each --items is one value of the item "
            "column, not a label."
        )
        show_rows(
            lambda db: db.recommend(model, items, options.get("per_basket"), group_values),
            None,
            destination,
            "Recommendations",
            empty_message,
        )


@app.command(name="evaluate")
def evaluate_model(
    model: ModelArgument,
    source: SourceArgument = None,
    /,
    *,
    destination: Destination = DEFAULT_DESTINATION,
    **options: Unpack[EvaluateOptions],
) -> None:
    """Measure a model's hit rate on held-out baskets, against the baseline of the most frequent items."""
    show_rows(lambda db: db.evaluate(model, source, **options), source, destination, "Evaluation")
