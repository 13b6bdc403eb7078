"""Writes and reads the relation's text file as delimited records: in Python for a sample, and in DuckDB for all."""

import csv
from collections.abc import Iterable, Iterator

from sqlmine.loading.input_relation import InputRelation, quote_literal

MISSING_CELL = "\0"
_PLAIN_BYTES = bytes(set(range(256)) - set(b'"\n'))
_MAX_LINE_BYTES = 1 << 24
csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE_BYTES))


def write_rows(relation: InputRelation, rows: Iterable[Iterable[object]], mode: str = "w") -> None:
    with relation.text_path.open(mode, encoding="utf-8", newline="") as output:
        csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)


def append_blank_row(relation: InputRelation) -> None:
    """DuckDB silently drops all text after an unclosed quote. A quoted last row makes that an error."""
    write_rows(relation, [[], ["\xa0"]], "a")


def read_records(relation: InputRelation, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the number of its last line."""
    with relation.text_path.open(encoding="utf-8", newline="") as lines:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        yield from ((reader.line_num, row) for row in reader)


def trim_row(row: list[str]) -> list[str]:
    values = [cell.strip() for cell in row]
    while values and not values[-1]:
        values.pop()
    return values


def build_read_csv_call(relation: InputRelation, separator: str, width: int, skip: int = 0) -> str:
    """The columns are c0, c1 and so on. A missing cell is NULL, and an empty one is not."""
    # DuckDB cannot both pad short rows and split a file in which a line has an odd number of quotes.
    with relation.text_path.open("rb") as text:
        blocks = (block for block in iter(lambda: text.read(1 << 20) + text.readline(), b"") if b'"' in block)
        is_serial = any(b'"' in block.translate(None, _PLAIN_BYTES).replace(b'""', b"") for block in blocks)
    return f"""read_csv({quote_literal(relation.text_path)}, delim = {quote_literal(separator)}, skip = {skip},
        header = false, auto_detect = false, columns = { {f"c{index}": "varchar" for index in range(width)} },
        null_padding = true, nullstr = chr(0), quote = '"', escape = '"', parallel = {not is_serial},
        max_line_size = {_MAX_LINE_BYTES}, buffer_size = {2 * _MAX_LINE_BYTES})"""


def build_trim_expression(cell: str) -> str:
    """Build SQL that trims `cell`. Trimming is slow, so it is applied only to cells with outer whitespace."""
    has_space = " OR ".join(f"prefix({cell}, '{space}') OR suffix({cell}, '{space}')" for space in " \t\xa0")
    return f"CASE WHEN {cell} = '' OR {has_space} THEN nullif(trim({cell}, ' \t\xa0'), '') ELSE {cell} END"
