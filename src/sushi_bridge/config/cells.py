"""A CSV or xlsx file as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from sushi_bridge.config.tables import ConfigError
from sushi_bridge.model import limits
from sushi_bridge.model.text import as_text

Rows = Iterator[list[str]]

_UNPACKED_BYTES = 8 * limits.CONFIG_BYTES
_COLUMNS = 256


class Spoilt(str):
    """In place of a cell that no longer holds what was typed. Its text says what was expected."""


def workbook_sheets(content: bytes) -> Iterator[tuple[str, Rows]]:
    """The visible ones, by title."""
    import openpyxl  # here, because few need it and it is slow to load

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            if sum(part.file_size for part in archive.infolist()) > _UNPACKED_BYTES:
                raise ConfigError(f"expected at most {_UNPACKED_BYTES // 2**20} MiB once unpacked")
            warnings.simplefilter("ignore")  # of features that it does not read
            # Both: a formula that was never calculated has no value, and would pass for an empty cell.
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), True, data_only=only) for only in (True, False)
            )
            sheets = [
                (each.title, list(_rows(each, formulas[each.title])))
                for each in values
                if each.sheet_state == "visible"
            ]
    except ConfigError:
        raise
    except Exception:  # zipfile, zlib, the XML parser and openpyxl each have several of their own
        raise ConfigError("expected an xlsx workbook, but this is damaged or of another kind") from None
    return ((title, iter(rows)) for title, rows in sheets)


def _rows(values: Any, formulas: Any) -> Rows:
    values.reset_dimensions()  # some programs state them wrongly
    formulas.reset_dimensions()
    for number, (cells, typed) in enumerate(zip(values.rows, formulas.rows, strict=True)):
        row = [_text(cell, source.data_type == "f") for cell, source in zip(cells[:_COLUMNS], typed, strict=False)]
        if number >= limits.ACCOUNTS and any(row):
            raise ConfigError(f"expected at most {limits.ACCOUNTS} rows")
        yield row


def _text(cell: Any, is_formula: bool) -> str:
    value = cell.value
    if value is None:
        is_blank = not is_formula or cell.data_type != "n"
        return "" if is_blank else Spoilt("a value, but the formula has none; open and save the file in a spreadsheet")
    if cell.data_type == "e":
        return Spoilt("a value, but the cell holds an error")
    if isinstance(value, str):
        return value
    if type(value) not in (int, float) or value != int(value) or value >= 1e15:
        return Spoilt("text, but the spreadsheet has made it a date or a rounded number; format the column as text")
    # 00123 is kept as 123 with the format 00000.
    shown = cell.number_format
    if not re.fullmatch(r"General|@|0+|#,##0|0\.0+", shown):
        return Spoilt("text, but the cell is a number in a format that changes it; format the column as text")
    return str(int(value)).zfill(len(shown) if shown.isdecimal() else 0)


def separated_rows(content: bytes, separator: str) -> Rows:
    # Bytes of another encoding are common in columns that are not read, and spoil only their own cell.
    text = as_text(content)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for number, row in enumerate(reader):
            if number >= limits.ACCOUNTS and any(row):
                raise ConfigError(f"expected at most {limits.ACCOUNTS} rows")
            yield list(map(_unspoilt, row))
    except csv.Error as error:
        raise ConfigError(f"line {reader.line_num}: expected CSV ({error})") from None


def _unspoilt(cell: str) -> str:
    if "\ufffd" in cell:
        return Spoilt("text in UTF-8; save the file as CSV UTF-8")
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", cell.strip()):
        return Spoilt("text, but a spreadsheet has rounded it to a number; format the column as text")
    if re.fullmatch(r"#(N/A|REF!|VALUE!|NAME\?)", cell.strip()):
        return Spoilt("a value, but the cell holds an error")
    kept_zeros = re.fullmatch(r"""="([^"]*)"|'(\d+)""", cell)  # as people type them for Excel
    return kept_zeros[1] or kept_zeros[2] or "" if kept_zeros else cell
