"""Converts text in any encoding, a workbook or an ARFF file to the relation's text file."""

import io
import shutil
from datetime import datetime, time
from typing import IO

import chardet

from sqlmine.errors import InvalidOptionError
from sqlmine.loading.delimited_text import write_rows
from sqlmine.loading.input_relation import InputRelation

# With more candidates, chardet misreads short Western files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932")


def convert_to_utf8(relation: InputRelation, binary_file: IO[bytes]) -> None:
    if not (encoding := relation.options.get("encoding")):
        # ASCII does not identify the encoding, so the sample is the first block with another byte.
        blocks = iter(lambda: binary_file.read(1 << 17) + binary_file.readline(1 << 16), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
        if encoding is None:
            relation.raise_error("is not a text file", "Save it as CSV, or pass its encoding.")
        if not encoding.lower().startswith("utf-8"):
            relation.emit_warning(f"read {relation.name} as {encoding}; if letters are wrong, pass encoding => NAME")
        binary_file.seek(0)
    try:
        decoded = io.TextIOWrapper(binary_file, encoding=encoding)
    except LookupError:
        raise InvalidOptionError(f"unknown encoding {encoding}", "Pass a name such as utf-8 or cp1254.") from None
    with decoded, relation.text_path.open("w", encoding="utf-8", newline="") as output:
        output.write(decoded.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(decoded, output, 1 << 22)


def _convert_cell(cell: object) -> object:
    """Restore integers and dates: Excel stores every number as a float, and every date as a timestamp."""
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def convert_arff_to_csv(relation: InputRelation) -> None:
    import arff

    try:
        table = arff.loads(relation.text_path.read_text(encoding="utf-8"))
    except arff.ArffException as error:
        relation.raise_error(f"is not valid ARFF: {error}", "Correct it, or save it as CSV.")
    write_rows(relation, (map(_convert_cell, row) for row in [dict(table["attributes"]), *table["data"]]))


def convert_workbook_to_csv(relation: InputRelation, binary_file: IO[bytes]) -> None:
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

    try:
        workbook, name = CalamineWorkbook.from_filelike(binary_file), relation.options.get("sheet")
        names = workbook.sheet_names
        if name and name not in names:
            raise InvalidOptionError(f'{relation.name} has no sheet "{name}"', f"Its sheets are {', '.join(names)}.")
        if not name:
            name, *names = [n for n in names if workbook.get_sheet_by_name(n, load_merged_cells=False).height] or names
            if names:
                relation.emit_warning(
                    f"read the sheet \"{name}\" of {relation.name}; sheet => '{names[0]}' reads the next"
                )
        try:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        relation.raise_error(f"cannot be read: {error}", "Save it as an Excel workbook, or as CSV.")
    # A basket id is often merged vertically over its rows, so it is copied to each.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    write_rows(relation, (map(_convert_cell, row) for row in rows))
