"""Chooses the format of a text file, and reads those without a header: a basket per line, and SPMF's sequences."""

import csv
import re
from collections import Counter
from itertools import islice

from sqlmine.errors import InvalidOptionError
from sqlmine.loading import delimited_text
from sqlmine.loading.delimited_text import read_records, trim_row
from sqlmine.loading.header_names import has_item_name, select_numbered_item_names
from sqlmine.loading.input_relation import InputRelation, normalize_name, quote_literal
from sqlmine.loading.text_table import HEADER_SEARCH_ROWS, is_numbered_header, list_requested_names, read_table

_SAMPLE_LINE_COUNT = 2000
_SINGLE_COLUMN_SEPARATOR = "\x1f"
_LINES_SQL = """read_csv({}, columns = {{'line': 'varchar'}}, header = false, delim = chr(0), quote = '',
                         auto_detect = false) WITH ORDINALITY"""


def _has_item_header(rows: list[list[str]]) -> bool:
    return any(row[1:] and has_item_name(*row) for row in rows) or bool(rows and select_numbered_item_names(rows[0]))


def is_basket_per_line(rows: list[list[str]]) -> bool:
    """True for rows of varying length with no empty cells, whose values occur at varying column indexes."""
    rows = list(filter(None, rows))
    index_counts = Counter(cell for _, cell in {pair for row in rows for pair in enumerate(row)})
    return (
        not _has_item_header(rows[:HEADER_SEARCH_ROWS])
        and max(Counter(map(len, rows)).values(), default=0) < 0.8 * len(rows)
        and "" not in index_counts
        and sum(count > 1 for count in index_counts.values()) > len(index_counts) / 10
    )


def _read_baskets(relation: InputRelation, separator: str, skip: int = 0, has_comments: bool = False) -> None:
    if separator == " ":
        items, lines = r"regexp_split_to_array(trim(line), '\s+')", _LINES_SQL.format(quote_literal(relation.text_path))
        lines += r" WHERE NOT regexp_matches(line, '^\s*[#%@]')" * has_comments
    else:
        delimited_text.append_blank_row(relation)
        width = max(len(row) for _, row in read_records(relation, separator))
        items = f"[{', '.join(f'c{index}' for index in range(width))}]"
        lines = f"{delimited_text.build_read_csv_call(relation, separator, width, skip)} WITH ORDINALITY"
    cells_query = f"SELECT ordinality::varchar AS basket, unnest({items}) AS cell FROM {lines}"
    item = delimited_text.build_trim_expression("cell")
    relation.select_from(f"(SELECT basket, {item} AS item FROM ({cells_query}) WHERE item IS NOT NULL)", is_typed=False)


def _read_spmf_sequences(relation: InputRelation) -> None:
    """One sequence per line. -1 ends an element and -2 the sequence; <7> is an element's time."""
    query = rf"""
        SELECT sequence, coalesce(nullif(regexp_extract(element, '<(\d+)>', 1), ''), index::varchar) AS ordered_by,
               nullif(unnest(regexp_split_to_array(trim(regexp_replace(element, '<\d+>', '')), '\s+')), '') AS item
        FROM (SELECT sequence, unnest(elements) AS element, generate_subscripts(elements, 1) AS index
              FROM (SELECT ordinality::varchar AS sequence,
                           regexp_split_to_array(regexp_replace(line, '(\s+-1)?(^|\s+)-2\s*$', ''), '\s+-1\b') elements
                    FROM {_LINES_SQL.format(quote_literal(relation.text_path))}
                    WHERE regexp_matches(line, '^\s*[^#%@\s]')))"""
    relation.select_from(f"({query})", is_typed=False)


def _reject_unsupported_format(relation: InputRelation, lines: list[str]) -> None:
    """These formats would otherwise be misread as baskets or as a table."""
    name, rows = relation.name.lower().removesuffix(".gz"), [line.split() for line in lines]
    is_cspade = all(row[3:] and "".join(row[:2]).isdigit() and row[2] == str(len(row) - 3) for row in rows)
    orange_types = {"c", "d", "s", "t", "continuous", "discrete", "string", "time"}
    for format_name, is_match in {
        "cSPADE's event format": is_cspade and len(rows) > 1,
        "SPMF's utility format": all(re.fullmatch(r"[\d ]+:-?[\d.]+:[-\d. ]+\s*", line) for line in lines),
        "Orange's basket format": name.endswith((".basket", ".bsk")),
        "Orange's tab format": name.endswith(".tab") and len(rows) > 1 and bool(orange_types & set(rows[1])),
    }.items():
        if is_match:
            hint = "Convert it to CSV, with a header and one row per item."
            relation.raise_error(f"is in {format_name}, which is not supported", hint)


def _choose_separator(lines: list[str], requested_names: set[str]) -> str:
    """Prefer the most requested columns, and then the most rows of equal width. Library sniffers reject ragged rows."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        name_count = max(len(requested_names & set(map(normalize_name, row))) for row in rows[:HEADER_SEARCH_ROWS])
        return name_count, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    line = lines[0].strip(' "\n')
    has_one_column = normalize_name(line) in requested_names or (has_item_name(line) and not re.search("[,;\t|]", line))
    return _SINGLE_COLUMN_SEPARATOR if has_one_column else max(",;\t|", key=score_separator)


def _read_delimited_text(relation: InputRelation, separator: str, may_be_baskets: bool) -> None:
    sample_records = list(islice(read_records(relation, separator), _SAMPLE_LINE_COUNT))
    rows, is_explicit = [trim_row(row) for _, row in sample_records], relation.options.get("shape") == "lines"
    if is_explicit and _has_item_header(rows[:1]):
        raise InvalidOptionError(
            f"shape => 'lines' is for a file without a header, and {relation.name} has: {' | '.join(rows[0])[:200]}",
            "Omit shape, or remove the header.",
        )
    # pandas writes the header 0,1,2 above padded baskets. Among numeric items, that line could be a basket.
    has_numeric_items = any(cell.isdigit() for row in rows[1:] for cell in row)
    skip = int(len(rows[0]) > 1 and is_numbered_header(rows[0]) and not has_numeric_items)
    if may_be_baskets and is_basket_per_line(rows[skip:]):
        relation.emit_warning(f"read {relation.name} as one basket per line; shape => 'rows' reads it as a table")
    elif not is_explicit:
        return read_table(relation, separator, sample_records)
    return _read_baskets(relation, separator, skip)


def _sample_lines(relation: InputRelation) -> list[str]:
    with relation.text_path.open(encoding="utf-8", newline="") as text:
        return list(islice(filter(str.strip, text), _SAMPLE_LINE_COUNT))


def read_text(relation: InputRelation) -> None:
    lines, item_names = _sample_lines(relation), {}
    if lines and lines[0].startswith(("@CONVERTED_FROM_", "@ITEM=")):
        text = relation.text_path.read_text(encoding="utf-8")
        item_names = dict(re.findall(r"(?m)^@ITEM=(\d+)=(.*)$", text))
        relation.text_path.write_text(re.sub(r"(?m)^@.*\n?", "", text), encoding="utf-8", newline="")
        lines = _sample_lines(relation)
    # A spreadsheet that has each line in one cell saves the whole line in quotes.
    is_quoted = lines and re.fullmatch(r'"[^"]*[,;][^"]*"\s*', lines[0])
    if is_quoted and all(len(row) == 1 for separator in ",;\t" for row in csv.reader(lines, delimiter=separator)):
        text = "".join("".join(row) + "\n" for _, row in read_records(relation, ","))
        relation.text_path.write_text(text, encoding="utf-8", newline="")
        lines = _sample_lines(relation)
    if not any(line.strip(",;| \t\n") for line in lines):
        relation.raise_error("is empty", "It must have a header and rows, or one basket per line.")

    shape, separator = relation.options.get("shape"), relation.options.get("separator")
    data_lines = [line for line in lines if not re.match(r"\s*[#%@]", line)] or lines
    if not shape:
        _reject_unsupported_format(relation, data_lines)
    requested_names = list_requested_names(relation)
    may_be_baskets = "basket" in relation.required_options and not shape and requested_names <= {"basket", "item"}
    is_numeric = bool(re.fullmatch(r"[\d\s]+", "".join(data_lines)))
    is_dat = re.search(r"(?i)\.dat(\.gz)?$", relation.name) and not re.search("[,;]", "".join(lines))
    if data_lines[0].split()[-2:] == ["-1", "-2"]:
        _read_spmf_sequences(relation)
    elif shape == "lines" and separator:
        if len(separator) > 1:
            raise InvalidOptionError(f'invalid separator "{separator}"', "With shape => 'lines', pass one character.")
        _read_baskets(relation, separator)
    elif (may_be_baskets or shape == "lines") and (is_dat or is_numeric):
        _read_baskets(relation, " ", has_comments=is_numeric)
    else:
        return _read_delimited_text(relation, _choose_separator(lines, requested_names), may_be_baskets)
    if item_names:
        statement = "CREATE TABLE item_names AS SELECT unnest(?) AS id, unnest(?) AS name"
        relation.connection.execute(statement, [list(item_names), list(item_names.values())])
        relation.query = f"FROM ({relation.query}) LEFT JOIN item_names ON id = {relation.columns['item']}"
        relation.columns["name"] = "name"
