"""The options of each routine, shared by the Python methods and the CLI. Defaults and range checks are in SQL."""

import json
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Parameter

from sqlmine.errors import InvalidOptionError

Number = float | Decimal
Columns = str | list[str]
Items = str | list[str] | list[int]
"""One item, a list of them, or an array literal such as '{milk,tea}'."""
Duration = str | float | timedelta
"""In the unit of the time column: 2, or "30 days"."""
Table = str | Path
"""A table's name, or a file."""
LIST_OPTION_NAMES = (
    "must_contain", "exclude", "antecedent_in", "consequent_in", "antecedent", "consequent", "groups", "runs",
    "join_with", "group_values", "starts_with", "ends_with", "steps",
)  # fmt: skip
JSON_EXAMPLES = {"pattern": '[["tent"], ["stove", "gas"]]', "cuts": '{"age": [30, 40]}'}


def split_single_value(value: Any) -> Any:
    """Split one string, alone or in a list, at commas. Return an array literal or any other value unchanged."""
    (text, *others) = value if isinstance(value, list) and value else [value]
    if not others and isinstance(text, str) and not text.startswith("{"):
        return [part.strip() for part in text.split(",")]
    return value


def describe_option(help_text: str, metavar: str | None = None) -> Parameter:
    return Parameter(help=help_text, metavar=metavar)


_TOP_K_HELP = describe_option("Keep only the k highest ranked rows, and ties with the last.", "K")
_TAXONOMY_HELP = describe_option(
    "A table or file of (child, parent). Each basket is extended with its items' ancestors.", "TABLE"
)
_TAXONOMY_LEVEL_HELP = describe_option("Mine only one level: 0 the items, 1 their parents, and so on.", "N")
_SEQUENCE_HELP = describe_option("The column, or columns, that identify a row's sequence.", "COLUMN")
_ITEM_HELP = describe_option("The column of items, or of arrays of items.", "COLUMN")
_ID_HELP = describe_option("The column that identifies each row. Without it, rows are numbered.", "COLUMN")
_LABEL_HELP = describe_option("A column of item names, for display.", "COLUMN")
_GROUP_BY_HELP = describe_option("Mine each value of this column, or columns, separately.", "COLUMN")
_EXCLUDE_HELP = describe_option("Exclude these items.", "ITEM")
_MIN_SUPPORT_HELP = describe_option("The minimum fraction of baskets, above 0 and up to 1.", "FRACTION")
_MIN_COUNT_HELP = describe_option("The minimum number of baskets.", "N")


class FileOptions(TypedDict, total=False):
    shape: Annotated[
        Literal["rows", "lines", "list", "one_hot"] | None,
        describe_option(
            "If it cannot be inferred: one row per item, one basket per line, a list in one column, or one-hot columns."
        ),
    ]
    separator: Annotated[
        str | None, describe_option("The delimiter between the items of a list in one column.", "TEXT")
    ]
    sheet: Annotated[str | None, describe_option("The sheet of a workbook (the first).", "NAME")]
    encoding: Annotated[str | None, describe_option("A text file's encoding, such as cp1254 (detected).", "NAME")]
    item_columns: Annotated[Columns | None, describe_option("The one-hot columns that are items (inferred).", "COLUMN")]


class SourceOptions(FileOptions, total=False):
    """Not passed to SQL: the driver converts them to a relation."""

    query: Annotated[str | None, describe_option("Mine this SELECT's rows, instead of a file or a table.", "SQL")]
    where: Annotated[
        str | None, describe_option('Mine only the rows that satisfy this condition, such as "Quantity > 0".', "SQL")
    ]


class ReplaceOption(TypedDict, total=False):
    replace: Annotated[bool | None, describe_option("Overwrite the tables of an earlier run with this output.")]


class OutputOptions(ReplaceOption, total=False):
    max_results: Annotated[
        int | None, describe_option("Fail if a table would have more rows than this (10,000,000).", "N")
    ]


class ColumnOptions(TypedDict, total=False):
    basket: Annotated[
        Columns | None, describe_option("The column, or columns, that identify a row's basket.", "COLUMN")
    ]
    item: Annotated[str | None, _ITEM_HELP]


class LabelOptions(TypedDict, total=False):
    label: Annotated[str | None, _LABEL_HELP]
    label_source: Annotated[
        Table | None, describe_option("A table or file of products that has the label column.", "TABLE")
    ]
    label_key: Annotated[
        str | None, describe_option("The key column of label_source (the item column's name).", "COLUMN")
    ]


class BasketOptions(ColumnOptions, LabelOptions, total=False):
    exclude: Annotated[Items | None, _EXCLUDE_HELP]
    max_basket_size: Annotated[int | None, describe_option("Exclude baskets with more items than this.", "N")]
    partitions: Annotated[int | None, describe_option("The number of basket partitions.", "N")]


class PrepareOptions(ColumnOptions, ReplaceOption, SourceOptions, total=False):
    label: Annotated[str | None, _LABEL_HELP]
    group_by: Annotated[Columns | None, _GROUP_BY_HELP]


class ThresholdOptions(BasketOptions, OutputOptions, total=False):
    min_support: Annotated[Number | None, _MIN_SUPPORT_HELP]
    min_count: Annotated[int | None, _MIN_COUNT_HELP]
    max_size: Annotated[int | None, describe_option("The maximum number of items in an itemset or a rule.", "N")]
    group_by: Annotated[Columns | None, _GROUP_BY_HELP]


class MeasureOptions(TypedDict, total=False):
    value: Annotated[
        Columns | None, describe_option("A column of line values, or columns to multiply, such as revenue.", "COLUMN")
    ]
    customer: Annotated[str | None, describe_option("The customer's column, to count customers.", "COLUMN")]


class AcrossOptions(TypedDict, total=False):
    across: Annotated[bool | None, describe_option("Keep only the itemsets or rules that span several categories.")]
    across_level: Annotated[
        int | None, describe_option("The taxonomy level of those categories: 1 the items' parents, and so on.", "N")
    ]


class ItemsetOptions(ThresholdOptions, MeasureOptions, AcrossOptions, SourceOptions, total=False):
    min_value: Annotated[Number | None, describe_option("The minimum value. It needs no support threshold.", "AMOUNT")]
    min_customer_count: Annotated[int | None, describe_option("The minimum number of distinct customers.", "N")]
    rank_by: Annotated[
        Literal["count", "value", "leverage", "lift", "confidence"] | None,
        describe_option("The measure that top_k ranks by (count). The last three are for rules."),
    ]
    top_k: Annotated[int | None, _TOP_K_HELP]
    min_size: Annotated[int | None, describe_option("The minimum number of items in an itemset or a rule.", "N")]
    must_contain: Annotated[
        Items | None, describe_option("Every itemset contains at least one of these items.", "ITEM")
    ]
    keep: Annotated[
        Literal["all", "closed", "maximal"] | None,
        describe_option("closed: no superset has the same count. maximal: no superset is frequent."),
    ]
    algorithm: Annotated[
        Literal["auto", "apriori", "partition", "data_distribution"] | None,
        describe_option("The mining algorithm. All return the same rows."),
    ]
    max_item_support: Annotated[
        Number | None, describe_option("Exclude items whose support exceeds this fraction.", "FRACTION")
    ]
    taxonomy: Annotated[Table | None, _TAXONOMY_HELP]
    taxonomy_level: Annotated[int | None, _TAXONOMY_LEVEL_HELP]
    period: Annotated[str | None, describe_option("A column such as the order's day. Required for refresh.", "COLUMN")]


class DeriveOptions(OutputOptions, AcrossOptions, total=False):
    min_confidence: Annotated[
        Number | None,
        describe_option(
            "The minimum fraction of the antecedent's baskets that contain the consequent (0.5).", "FRACTION"
        ),
    ]
    min_lift: Annotated[Number | None, describe_option("The minimum lift.", "RATIO")]
    max_consequent: Annotated[int | None, describe_option("The maximum number of items in a consequent.", "N")]
    antecedent_in: Annotated[Items | None, describe_option("Antecedents contain only these items.", "ITEM")]
    consequent_in: Annotated[Items | None, describe_option("Consequents contain only these items.", "ITEM")]
    non_redundant: Annotated[
        bool | None, describe_option("Drop a rule when a subset of its antecedent predicts as well.")
    ]
    max_p_value: Annotated[
        Number | None, describe_option("The maximum p-value, by Fisher's one-sided exact test.", "P")
    ]
    correction: Annotated[
        Literal["none", "bonferroni"] | None, describe_option("Correct p for the number of rules tested.")
    ]
    top_k: Annotated[int | None, _TOP_K_HELP]
    taxonomy: Annotated[Table | None, _TAXONOMY_HELP]


class RuleOptions(ItemsetOptions, DeriveOptions, total=False):
    pass


class NegativeOptions(BasketOptions, OutputOptions, SourceOptions, total=False):
    min_support: Annotated[Number | None, _MIN_SUPPORT_HELP]
    min_count: Annotated[int | None, _MIN_COUNT_HELP]
    min_confidence: Annotated[
        Number | None,
        describe_option(
            "An absence: the minimum fraction of the antecedent's baskets without the item (0.95).", "FRACTION"
        ),
    ]
    max_lift: Annotated[
        Number | None,
        describe_option("An exception: the maximum lift of a rule whose items do co-occur (0.5).", "RATIO"),
    ]
    max_size: Annotated[int | None, describe_option("The maximum number of items in an antecedent (2).", "N")]


class EventOptions(TypedDict, total=False):
    sequence: Annotated[Columns | None, _SEQUENCE_HELP]
    ordered_by: Annotated[str | None, describe_option("The time column: timestamps, dates or numbers.", "COLUMN")]
    item: Annotated[str | None, _ITEM_HELP]


class JourneyOptions(EventOptions, LabelOptions, OutputOptions, SourceOptions, total=False):
    group_by: Annotated[Columns | None, _GROUP_BY_HELP]
    session_gap: Annotated[Duration | None, describe_option("A longer gap starts a new sequence.", "TIME")]
    partitions: Annotated[int | None, describe_option("The number of sequence partitions.", "N")]


class TransitionOptions(JourneyOptions, total=False):
    exclude: Annotated[Items | None, _EXCLUDE_HELP]


class GapOptions(TypedDict, total=False):
    max_gap: Annotated[
        Duration | None, describe_option("The maximum time from an element's start to the next one's end.", "TIME")
    ]
    max_span: Annotated[Duration | None, describe_option("The maximum time from a pattern's start to its end.", "TIME")]


class FunnelOptions(JourneyOptions, GapOptions, total=False):
    steps: Annotated[Items | None, describe_option("The items of the funnel, in order.", "ITEM")]


class MatchOptions(GapOptions, total=False):
    min_gap: Annotated[Duration | None, describe_option("The gap between two elements must exceed this (0).", "TIME")]
    window_size: Annotated[
        Duration | None, describe_option("Events within this interval may form one element (0).", "TIME")
    ]
    contiguous: Annotated[bool | None, describe_option("Elements must match consecutive transactions.")]


class SequenceOptions(TransitionOptions, MatchOptions, total=False):
    min_support: Annotated[
        Number | None, describe_option("The minimum fraction of sequences, above 0 and up to 1.", "FRACTION")
    ]
    min_count: Annotated[int | None, describe_option("The minimum number of sequences.", "N")]
    min_confidence: Annotated[
        Number | None, describe_option("The minimum confidence of a sequential rule (0.5).", "FRACTION")
    ]
    min_lift: Annotated[Number | None, describe_option("The minimum lift of a sequential rule.", "RATIO")]
    top_k: Annotated[int | None, describe_option("Keep only the k most frequent patterns, and ties.", "K")]
    min_size: Annotated[int | None, describe_option("The minimum number of items in a pattern.", "N")]
    max_size: Annotated[int | None, describe_option("The maximum number of items in a pattern.", "N")]
    must_contain: Annotated[Items | None, describe_option("Every pattern contains one of these items.", "ITEM")]
    starts_with: Annotated[Items | None, describe_option("The first element contains one of these items.", "ITEM")]
    ends_with: Annotated[Items | None, describe_option("The last element contains one of these items.", "ITEM")]
    keep: Annotated[
        Literal["all", "closed", "maximal"] | None,
        describe_option("closed: no longer pattern has the same count. maximal: no longer pattern is frequent."),
    ]
    taxonomy: Annotated[Table | None, _TAXONOMY_HELP]


class PatternOptions(EventOptions, OutputOptions, SourceOptions, total=False):
    pattern: Annotated[str | list[list[Any]] | None, describe_option(f"As JSON: {JSON_EXAMPLES['pattern']}.", "JSON")]


class PointOptions(TypedDict, total=False):
    features: Annotated[Columns | None, describe_option("The 1 to 8 columns of coordinates.", "COLUMN")]
    id: Annotated[str | None, _ID_HELP]


class DensityOptions(PointOptions, SourceOptions, total=False):
    min_points: Annotated[
        int | None,
        describe_option("The minimum number of points within eps of a core point, itself included (5).", "N"),
    ]
    metric: Annotated[
        Literal["euclidean", "haversine"] | None,
        describe_option("haversine: latitude and longitude in degrees, eps in metres."),
    ]


class ClusterOptions(DensityOptions, OutputOptions, total=False):
    group_by: Annotated[Columns | None, _GROUP_BY_HELP]
    eps: Annotated[
        Number | None, describe_option("The radius of a neighbourhood. Without it, one is suggested.", "DISTANCE")
    ]
    algorithm: Annotated[
        Literal["exact", "dbdc"] | None, describe_option("dbdc is approximate, and does not move points between sites.")
    ]
    site: Annotated[
        str | None, describe_option("For dbdc: the column that identifies a point's site (its shard).", "COLUMN")
    ]
    global_eps: Annotated[
        Number | None, describe_option("For dbdc: the radius between representatives (2 eps).", "DISTANCE")
    ]
    partitions: Annotated[int | None, describe_option("The number of spatial partitions.", "N")]


class AssignOptions(PointOptions, ReplaceOption, SourceOptions, total=False):
    pass


class SketchOptions(SourceOptions, total=False):
    id: Annotated[str | None, describe_option("The key column, common to all sites.", "COLUMN")]
    value: Annotated[str | None, describe_option("The numeric column to sketch.", "COLUMN")]
    k: Annotated[int | None, describe_option("The sketch size (4096). The error decreases with its square root.", "N")]
    seed: Annotated[int | None, describe_option("The random seed, equal at every site (0).", "N")]


class TaxonomyOptions(ReplaceOption, SourceOptions, total=False):
    levels: Annotated[
        Columns | None, describe_option("The columns, from the item up: item, category, department.", "COLUMN")
    ]


class AttributeOptions(TypedDict, total=False):
    attributes: Annotated[
        Columns | None, describe_option("Convert these columns of a wide table to items (all).", "COLUMN")
    ]
    target: Annotated[
        str | None, describe_option("The column to predict. Rows where it is NULL are skipped.", "COLUMN")
    ]
    id: Annotated[str | None, _ID_HELP]
    bins: Annotated[int | None, describe_option("The number of bins per numeric column (4).", "N")]
    method: Annotated[
        Literal["equal_frequency", "equal_width", "kmeans"] | None, describe_option("The discretization method.")
    ]
    cuts: Annotated[
        str | dict[str, list[float]] | None, describe_option(f"Cut points, as JSON: {JSON_EXAMPLES['cuts']}.", "JSON")
    ]
    bins_from: Annotated[str | None, describe_option("Use the bins of an earlier run, such as people_bins.", "TABLE")]
    join_with: Annotated[
        str | list[str] | None, describe_option("Additional tables or files, with the same id.", "TABLE")
    ]


class ItemizeOptions(AttributeOptions, ReplaceOption, SourceOptions, total=False):
    pass


class RuleOrAttributeOptions(RuleOptions, AttributeOptions, total=False):
    pass


class ExplanationOptions(ReplaceOption, SourceOptions, total=False):
    target: Annotated[str | None, describe_option("The column to explain: a boolean, a number or a class.", "COLUMN")]
    attributes: Annotated[
        Columns | None, describe_option("The columns for conditions (all others, less ids and free text).", "COLUMN")
    ]
    target_value: Annotated[str | None, describe_option("The class to explain (every class).", "VALUE")]
    weight: Annotated[str | None, describe_option("The number of cases that each row stands for.", "COLUMN")]
    bins: Annotated[int | None, describe_option("The number of ranges of a number or a time (16).", "N")]
    max_size: Annotated[int | None, describe_option("The maximum number of conditions in a segment (3).", "N")]
    min_count: Annotated[int | None, describe_option("The minimum number of searched rows in a segment (10).", "N")]
    top_k: Annotated[int | None, describe_option("The maximum number of segments (10).", "K")]
    holdout_fraction: Annotated[
        Number | None, describe_option("The fraction of rows that confirm segments (0.3). 0 tests nothing.", "FRACTION")
    ]
    partitions: Annotated[int | None, describe_option("The maximum number of parallel tasks.", "N")]


class SegmentOptions(ExplanationOptions, total=False):
    direction: Annotated[
        Literal["high", "low"] | None, describe_option("Find where the target is high (the default) or low.")
    ]


class SegmentChangeOptions(ExplanationOptions, total=False):
    group_by: Annotated[str | None, describe_option("The column that separates two periods or groups.", "COLUMN")]
    groups: Annotated[Items | None, describe_option("The two values of group_by, the earlier first.", "VALUE")]
    aggregate: Annotated[
        Literal["sum", "mean"] | None, describe_option("What changed (a number's sum, and otherwise the mean).")
    ]


class RelatedOptions(BasketOptions, OutputOptions, SourceOptions, total=False):
    group_by: Annotated[Columns | None, _GROUP_BY_HELP]
    per_item: Annotated[int | None, describe_option("The number of related items per item (10).", "N")]
    min_count: Annotated[int | None, describe_option("The minimum co-occurrence count of two related items (3).", "N")]
    rank_by: Annotated[
        Literal["confidence", "cosine", "lift", "strength"] | None,
        describe_option("The measure that ranks related items."),
    ]
    fallback: Annotated[
        bool | None, Parameter(help="Pad short lists with the most frequent items (true).", negative="--no-fallback")
    ]
    min_baskets: Annotated[
        int | None, describe_option("Fail, and keep the old table, on fewer baskets than this (1).", "N")
    ]


class SubstituteOptions(BasketOptions, OutputOptions, SourceOptions, total=False):
    customer: Annotated[str | None, describe_option("The column that identifies a row's customer.", "COLUMN")]
    within: Annotated[
        str | None, describe_option("A column of the source or label_source that two substitutes share.", "COLUMN")
    ]
    per_item: Annotated[int | None, describe_option("The maximum number of substitutes per item (10).", "N")]
    taxonomy: Annotated[Table | None, _TAXONOMY_HELP]
    taxonomy_level: Annotated[int | None, _TAXONOMY_LEVEL_HELP]


class CompareOptions(ThresholdOptions, EventOptions, MatchOptions, SourceOptions, total=False):
    groups: Annotated[Items | None, describe_option("The two values of group_by to compare.", "VALUE")]
    other_source: Annotated[str | None, describe_option("A table or a file to compare the source with.", "TABLE")]
    runs: Annotated[Items | None, describe_option("The outputs of two runs, whose sources are compared.", "NAME")]
    customer: Annotated[
        str | None, describe_option("The customer's column, which makes the customer the unit of the test.", "COLUMN")
    ]
    max_q_value: Annotated[
        Number | None, describe_option("The false discovery rate (0.05). 1 lists every itemset.", "Q")
    ]


class WeightOptions(MeasureOptions, total=False):
    min_customers: Annotated[int | None, describe_option("Drop the bundles that fewer customers bought.", "N")]


class GroupValuesOption(TypedDict, total=False):
    group_values: Annotated[
        Items | None, describe_option("Selects one group of a result: a value for each group_by column.", "VALUE")
    ]


class BundleOptions(WeightOptions, ColumnOptions, GroupValuesOption, SourceOptions, total=False):
    top_k: Annotated[int | None, describe_option("The number of bundles, for each group (10).", "K")]
    rank_by: Annotated[
        Literal["strength", "value"] | None, describe_option("value requires rules that were mined with value.")
    ]


class RuleBasketOptions(ColumnOptions, GroupValuesOption, OutputOptions, SourceOptions, total=False):
    antecedent: Annotated[Items | None, describe_option("The rule's antecedent.", "ITEM")]
    consequent: Annotated[Items | None, describe_option("The rule's consequent.", "ITEM")]


class PerBasketOption(TypedDict, total=False):
    per_basket: Annotated[int | None, describe_option("The number of recommendations per basket (5).", "N")]


class EvaluateOptions(ColumnOptions, PerBasketOption, GroupValuesOption, SourceOptions, total=False):
    sequence: Annotated[Columns | None, _SEQUENCE_HELP]
    ordered_by: Annotated[
        str | None,
        describe_option("A time column. Mine the model again from the earlier rows, and test on the rest.", "COLUMN"),
    ]
    holdout_fraction: Annotated[
        Number | None, describe_option("The fraction of the rows, the latest ones, to test on (0.2).", "FRACTION")
    ]


class RecommendOptions(ColumnOptions, PerBasketOption, SourceOptions, OutputOptions, total=False):
    pass


class LoadOptions(FileOptions, total=False):
    basket: Annotated[
        Columns | None, describe_option("The basket's column, or columns, whose values are preserved.", "COLUMN")
    ]
    item: Annotated[str | None, describe_option("The column of items, which stays text.", "COLUMN")]
    distribute: Annotated[bool | None, describe_option("On Citus, shard the rows by basket as they load.")]
    replace: Annotated[bool | None, describe_option("Overwrite a table that an earlier load created.")]


def validate_options(options: Mapping[str, object], options_type: type) -> None:
    unknown_names = options.keys() - options_type.__annotations__.keys()
    if unknown_names:
        raise InvalidOptionError(
            f"unknown option {min(unknown_names)}",
            f"The options are {', '.join(sorted(options_type.__annotations__))}.",
        )
    for name, example in JSON_EXAMPLES.items():
        if isinstance(text := options.get(name), str):
            try:
                json.loads(text)
            except ValueError:
                raise InvalidOptionError(
                    f"{name} is not valid JSON: {text}", f"Write it as JSON, such as '{example}'."
                ) from None
