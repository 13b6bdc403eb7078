"""Resolves the options that name columns, and infers the required ones that are missing."""

from sqlmine.loading import header_names, input_formats
from sqlmine.loading.input_relation import COLUMN_OPTIONS, InputRelation, parse_column_names


def infer_columns(relation: InputRelation, accepts_label: bool) -> None:
    """Fill `columns_by_option`, and convert the relation to one row per item. An unresolved option is omitted."""
    options, required_options, resolved = relation.options, relation.required_options, relation.columns_by_option
    # A routine looks for the names in its model or its first source, whose letter case may differ from the header's.
    for value in options.get("model_columns", {}).values():
        names = parse_column_names(value, relation.columns)
        relation.rename_columns(dict(zip(relation.resolve_option("model_columns", value), names, strict=True)))
    explicit_options = [option for option in COLUMN_OPTIONS if options.get(option)]
    resolved |= {option: relation.resolve_option(option, options[option]) for option in explicit_options}
    sample = relation.fetch_sample() if set(required_options) - resolved.keys() else {}
    empty_names = [name for name, values in sample.items() if values and all(value is None for value in values)]

    def infer_option(option: str, *patterns_by_column: tuple[str, ...]) -> None:
        # One of several columns may have another role too, as a customer's does in a basket's key.
        used_names = empty_names + relation.get_columns(*required_options, "label") * (len(patterns_by_column) == 1)
        candidates = [name for name in relation.columns if name not in used_names]
        matches = [header_names.select_names(candidates, *patterns) for patterns in patterns_by_column]
        if option not in resolved and all(len(names) == 1 for names in matches):
            resolved[option] = [names[0] for names in matches]

    for option, value in options.get("model_columns", {}).items():
        if option in required_options and set(names := relation.resolve_option(option, value)) <= set(relation.columns):
            resolved.setdefault(option, names)
    for option in required_options:
        infer_option(option, header_names.PATTERNS_BY_OPTION.get(option, (option,)))
    if "features" in required_options:
        infer_option("features", (header_names.LATITUDE_PATTERN,), (header_names.LONGITUDE_PATTERN,))
    if accepts_label and "item" in resolved and "item" not in explicit_options:
        infer_option("label", header_names.PATTERNS_BY_OPTION["label"])
    if "basket" in required_options:
        infer_option("basket", (header_names.CUSTOMER_PATTERN,), (header_names.TIME_PATTERN,))
        input_formats.convert_to_item_rows(relation)
    elif "sequence" in required_options and "ordered_by" not in resolved:
        input_formats.convert_to_event_rows(relation)

    assumptions = [
        f"{option} => '{','.join(names)}'"
        for option, names in resolved.items()
        if option not in explicit_options and names != [option]
    ]
    if assumptions:
        relation.emit_warning(f"assumed {', '.join(assumptions)}")
