"""The cells of the accounts sheet. They hold IDs and keys, so any that a spreadsheet may have changed is marked."""

import io
import re
from collections.abc import Iterator
from typing import Any

from sushi_bridge.config.tables import ConfigError
from sushi_bridge.formats.sheets import cells
from sushi_bridge.formats.sheets.cells import Rows, SheetError
from sushi_bridge.model import limits

_UNPACKED_BYTES = 8 * limits.CONFIG_BYTES
_COLUMNS = 256


class Spoilt(str):
    """In place of a cell that no longer holds what was typed. Its text says what was expected."""


def workbook_sheets(content: bytes) -> Iterator[tuple[str, Rows]]:
    """The visible ones, by title."""
    try:
        # A formula that was never calculated has no value, and would pass for an empty cell without the second.
        values = cells.open_workbook(io.BytesIO(content), _UNPACKED_BYTES)
        formulas = cells.open_workbook(io.BytesIO(content), _UNPACKED_BYTES, with_formulas=True)
        visible = [each for each in values if each.sheet_state == "visible"]
        sheets = [(each.title, list(_rows(each, formulas[each.title]))) for each in visible]
    except (ConfigError, SheetError) as error:
        raise ConfigError(error) from None
    except Exception:  # zlib, the XML parser and openpyxl each have several errors of their own.
        raise ConfigError("expected an xlsx workbook, but this is damaged") from None
    return ((title, iter(rows)) for title, rows in sheets)


def _rows(values: Any, formulas: Any) -> Rows:
    values.reset_dimensions()  # some programs state them wrongly
    formulas.reset_dimensions()
    for number, (row_values, typed) in enumerate(zip(values.rows, formulas.rows, strict=True)):
        row = [_text(cell, source.data_type == "f") for cell, source in zip(row_values[:_COLUMNS], typed, strict=False)]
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
    try:
        for number, row in enumerate(cells.separated_rows(io.BytesIO(content), separator)):
            if number >= limits.ACCOUNTS and any(row):
                raise ConfigError(f"expected at most {limits.ACCOUNTS} rows")
            yield list(map(_unspoilt, row))
    except SheetError as error:
        raise ConfigError(error) from None


def _unspoilt(cell: str) -> str:
    # Bytes of another encoding are common in columns that are not read, and spoil only their own cell.
    if cells.is_undecoded(cell) or "\ufffd" in cell:
        return Spoilt("text in UTF-8; save the file as CSV UTF-8")
    if expected := cells.damage(cell):
        return Spoilt(expected)
    return cells.unmarked(cell)
