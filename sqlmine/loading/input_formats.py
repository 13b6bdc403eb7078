"""Converts one-hot columns, numbered item columns and lists in a cell to one row per item."""

import re
from collections import Counter
from typing import Any

from sqlmine.errors import InvalidOptionError
from sqlmine.loading.header_names import is_id_name, select_numbered_item_names
from sqlmine.loading.input_relation import InputRelation, quote_literal

# A list or set literal of Python, JSON or PostgreSQL.
_LIST_LITERAL_PATTERN = r"(?:frozenset\()?[\[{](.*)[\]}]\)?|(?:frozen)?set\(\)"
_TRUE_VALUES = ["1", "1.0", "true", "t", "yes", "y", "x"]
_FALSE_VALUES = ["0", "0.0", "false", "f", "no", "n", "?", "nan", "na", "n/a", "null", "-"]


def _unnest_items(relation: InputRelation, item_name: str, replaced_names: list[str], items: str) -> None:
    """Replace columns with one row per element of the list expression `items`. Keep empty baskets."""
    columns = {name: column for name, column in relation.columns.items() if name not in replaced_names}
    key_option = relation.required_options[0]
    if not relation.get_columns(key_option):
        relation.columns_by_option[key_option] = [key_name := "row" if key_option in columns else key_option]
        columns = {key_name: "row_id"} | columns
    index_column = "unnest(range(1, greatest(len(items), 1) + 1))::varchar AS item_index," * (key_option == "sequence")
    relation.query = f"""
        SELECT {", ".join(columns.values())}, {index_column}
               unnest(CASE WHEN len(items) > 0 THEN items ELSE [NULL] END) AS list_item
        FROM (SELECT *, (row_number() OVER ())::varchar AS row_id,
                     list_filter({items}, lambda item: item <> '') AS items FROM ({relation.query}))"""
    relation.columns, relation.columns_by_option["item"] = columns | {item_name: "list_item"}, [item_name]
    relation.types.pop(item_name, None)


def _build_cell_list(relation: InputRelation, names: list[str]) -> str:
    return f"[{', '.join(f'{relation.columns[name]}::varchar' for name in names)}]"


def _is_boolean_column(values: list[Any]) -> bool:
    """Tolerate 10% of invalid cells, so that they raise an error on reading instead of excluding the column."""
    value_counts = Counter(str(value).casefold() for value in values if value is not None)
    return sum(value_counts[token] for token in _TRUE_VALUES + _FALSE_VALUES) >= 0.9 * value_counts.total()


def _find_one_hot_columns(sample: dict[str, list[Any]], basket: list[str], is_explicit: bool) -> dict[str, bool]:
    """Map each boolean or quantity column to whether it is an item: beside booleans, not if it is mostly above 1."""
    is_item_by_name = {name: True for name in sample if name not in basket and _is_boolean_column(sample[name])}
    has_booleans = bool(is_item_by_name)
    for index, (name, values) in enumerate(sample.items() if has_booleans or is_explicit else []):
        try:
            quantities = [float(value or 0) for value in values if value is not None or is_explicit]
        except (TypeError, ValueError):
            continue
        is_id = name in basket or is_id_name(name) or (index == 0 and len(set(values) - {None}) == len(values))
        if not is_id and any(quantity <= 0 for quantity in quantities):
            is_mostly_above_one = sum(quantity > 1 for quantity in quantities) > len(values) / 2
            is_item_by_name.setdefault(name, not (has_booleans and is_mostly_above_one))
    return {name: is_item_by_name[name] for name in sample if name in is_item_by_name}


def _unpivot_one_hot_columns(relation: InputRelation, names: list[str]) -> None:
    """Use one expression for all columns: DuckDB plans each IN list as a join, and there may be thousands."""
    if not names:
        hint = "Such a column contains only 0 and 1, or true and false."
        raise InvalidOptionError(f"{relation.name} has no one-hot column", hint)
    relation.connection.execute("SET VARIABLE names = ?", [names])
    name = "getvariable('names')[column_index]"
    item = f"""CASE WHEN cell IS NULL OR cell = '0' OR cell = 'false' OR list_contains({_FALSE_VALUES}, lower(cell))
                         OR try_cast(cell AS double) <= 0 THEN NULL
                    WHEN list_contains({_TRUE_VALUES}, lower(cell)) OR try_cast(cell AS double) > 0 THEN {name}
                    ELSE error('the one-hot column ' || {name} || ' contains ' || cell) END"""
    items = f"list_transform({_build_cell_list(relation, names)}, lambda cell, column_index: {item})"
    _unnest_items(relation, "item", names, items)
    relation.emit_warning(f"read {len(names)} columns of {relation.name} as one-hot items, and each row as a basket")


def _convert_one_hot_columns(relation: InputRelation, sample: dict[str, list[Any]]) -> bool:
    """Return false if the relation is not one-hot."""
    options, has_rows = relation.options, any(sample.values())
    # A one-hot column may be named like a basket id, as "cart" is.
    is_all_boolean = len(sample) > 1 and has_rows and all(map(_is_boolean_column, sample.values()))
    if is_all_boolean and not (options.get("basket") or relation.get_columns("item")):
        relation.columns_by_option.pop("basket", None)
    if names := relation.resolve_option("item_columns", options.get("item_columns")):
        relation.require_columns(names)
        _unpivot_one_hot_columns(relation, names)
        return True
    is_explicit, basket = options.get("shape") == "one_hot", relation.get_columns("basket")
    if not is_explicit and (options.get("shape") or options.get("item")):
        return False
    is_item_by_name = _find_one_hot_columns(sample, basket, is_explicit)
    names = [name for name, is_item in is_item_by_name.items() if is_item]
    other_names = [name for name in sample if name not in is_item_by_name and name not in basket]
    has_other_items = set(relation.get_columns("item")) - set(names)
    if not is_explicit and (len(names) < 2 or len(other_names) > (not basket) or has_other_items or not has_rows):
        return False
    _unpivot_one_hot_columns(relation, names)
    if other_names:
        relation.emit_warning(f"these columns are not one-hot, and are not read as items: {', '.join(other_names)}")
    if ambiguous_names := ", ".join(name for name, is_item in is_item_by_name.items() if not is_item):
        cause = f"these columns are above 1 in most rows, and are not read as items: {ambiguous_names}"
        relation.emit_warning(f"{cause}; item_columns => COLUMN chooses the items")
    return True


def _split_lists(relation: InputRelation, name: str, sample: dict[str, list[Any]], is_explicit: bool) -> None:
    values, cell = [value for value in sample[name] if isinstance(value, str)], f"{relation.columns[name]}::varchar"
    separator = relation.options.get("separator")
    candidates = [candidate for candidate in "|;," if sum(candidate in value for value in values) > len(values) / 5]
    if not separator and sum(bool(re.fullmatch(_LIST_LITERAL_PATTERN, value)) for value in values) > len(values) / 5:
        description = "in brackets"
        items = f"""CASE WHEN NOT regexp_full_match({cell}, '{_LIST_LITERAL_PATTERN}') THEN [{cell}]
                         ELSE ('[' || regexp_extract({cell}, '{_LIST_LITERAL_PATTERN}', 1) || ']')::varchar[] END"""
    elif separator or candidates or is_explicit:
        separator = separator or [*candidates, ","][0]
        description, items = f'split at "{separator}" (separator)', f"string_split({cell}, {quote_literal(separator)})"
    else:
        return
    _unnest_items(relation, name, [name], f"list_transform({items}, lambda item: trim(item))")
    hint = "; shape => 'rows' keeps them whole" * ("basket" in relation.required_options)
    relation.emit_warning(f'read "{name}" as lists of items, {description}{hint}')


def convert_to_item_rows(relation: InputRelation) -> None:
    options, sample = relation.options, relation.fetch_sample()
    if _convert_one_hot_columns(relation, sample):
        return
    if not (options.get("shape") or options.get("item")) and (names := select_numbered_item_names(sample)):
        _unnest_items(relation, "item", names, _build_cell_list(relation, names))
        return relation.emit_warning(f'read the columns "{names[0]}" to "{names[-1]}" of {relation.name} as items')
    if not relation.get_columns("item") and len(names := list(filter(relation.is_list_column, sample))) == 1:
        relation.columns_by_option["item"] = names
    name = next(iter(relation.get_columns("item")), "")
    # Items may contain separators, so the list format is inferred only if no basket has two rows.
    baskets = list(map(str, zip(*(sample.get(key, []) for key in relation.get_columns("basket")), strict=False)))
    is_explicit = bool(options.get("separator") or options.get("shape"))
    may_be_list = name in sample and options.get("shape") in (None, "list") and not relation.is_list_column(name)
    if may_be_list and (is_explicit or len(set(baskets)) == len(baskets)):
        _split_lists(relation, name, sample, is_explicit)


def convert_to_event_rows(relation: InputRelation) -> None:
    """Without a time column, a column of lists has a sequence in each row."""
    sample = relation.fetch_sample()
    list_names = [
        name
        for name, values in sample.items()
        if relation.is_list_column(name)
        or (any(values) and all(re.fullmatch(_LIST_LITERAL_PATTERN, str(value)) for value in values if value))
    ]
    name, *other_names = relation.get_columns("item") or list_names or [""]
    if other_names or not (name in list_names or (name in sample and relation.options.get("separator"))):
        return
    if relation.is_list_column(name):
        _unnest_items(relation, name, [name], f"{relation.columns[name]}::varchar[]")
    else:
        _split_lists(relation, name, sample, is_explicit=True)
    relation.columns["position"], relation.columns_by_option["ordered_by"] = "item_index", ["position"]
