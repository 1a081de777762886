"""The sheet of accounts that a consortium keeps. Errors name the row and column, and never repeat a secret.

Its cells hold IDs and keys, so any that a spreadsheet may have changed is refused.
"""

import difflib
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from sushi_bridge.config.settings import Account
from sushi_bridge.config.tables import ConfigError
from sushi_bridge.formats.sheets import cells
from sushi_bridge.formats.sheets.cells import SEPARATORS, Rows, SheetError, column_letter, unescaped
from sushi_bridge.model import limits

_UNPACKED_BYTES = 8 * limits.CONFIG_BYTES
_COLUMNS = 256
Accounts = Mapping[str, dict[str, Account]]
AccountKey = tuple[str, str]  # the provider and the incoming ID

_TITLE_ROWS = 20
_HEADINGS = {
    "provider": "provider",
    **dict.fromkeys(("incomingid", "incomingcustomerid", "ermid", "ermcustomerid", "oldcustomerid"), "incoming_id"),
    "customerid": "customer_id",
    **dict.fromkeys(("requestorid", "requesterid"), "requestor_id"),
    "apikey": "api_key",
    "platform": "platform",
}


def add_accounts(accounts: Accounts, content: bytes, file_name: str) -> dict[AccountKey, str]:
    """`accounts` has an entry for each provider. Gives the row in which each of the sheet's accounts stands."""
    try:
        tables = list(_tables(content))
        if not tables:
            raise ConfigError(
                f"expected CSV or xlsx with a row of headings among its first {_TITLE_ROWS}: provider and customer_id, "
                "and any of incoming_id, requestor_id, api_key and platform"
            )
        rows = {key: row for table in tables for key, row in _add_rows(accounts, *table).items()}
        if not rows:
            raise ConfigError("expected accounts below the headings")
        return rows
    except ConfigError as error:
        raise ConfigError(f"{file_name}: {error}") from None


def _tables(content: bytes) -> Iterator[tuple[str, list[str], Iterator[tuple[int, list[str]]]]]:
    """Each as its place, its headings, and the numbered rows below them."""
    if content.startswith(b"PK"):
        readings = [(f'sheet "{title}", ', rows) for title, rows in _workbook_sheets(content)]
    else:
        readings = [("", _separated_rows(content, separator)) for separator in SEPARATORS]
    for place, rows in readings:
        numbered = enumerate(rows, 1)
        if headings := _find_headings(row for _, row in islice(numbered, _TITLE_ROWS)):
            yield place, headings, numbered


def _find_headings(rows: Rows) -> list[str] | None:
    with suppress(ConfigError):  # under the wrong separator, quotes make no sense
        return next((row for row in rows if {"provider", "customerid"} <= set(map(_heading, row))), None)
    return None


def _folded(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _heading(text: str) -> str:
    return re.sub(r"^(sushi|counter)", "", _folded(text))


def _columns(place: str, headings: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for number, heading in enumerate(map(_heading, headings)):
        if heading in _HEADINGS and columns.setdefault(_HEADINGS[heading], number) != number:
            raise ConfigError(
                f"{place}column {column_letter(number)}: expected only one column for {_HEADINGS[heading]}"
            )
    # Other columns are ignored, so a misspelt one would silently lose its keys.
    absent = [heading for heading, name in _HEADINGS.items() if name not in columns]
    for number, heading in enumerate(map(_heading, headings)):
        alike = [each for each in absent if abs(len(each) - len(heading)) < 3]
        close = difflib.get_close_matches(heading, alike, 1, 0.8) or [*filter(heading.endswith, absent)]
        if heading not in _HEADINGS and close:
            raise ConfigError(
                f"{place}column {column_letter(number)}: unknown heading; did you mean {_HEADINGS[close[0]]}?"
            )
    return columns


def _add_rows(
    accounts: Accounts, place: str, headings: list[str], rows: Iterator[tuple[int, list[str]]]
) -> dict[AccountKey, str]:
    columns, added = _columns(place, headings), {}
    for number, row in rows:
        try:
            if not place and any(map(str.strip, row[len(headings) :])):
                raise _Mistake(
                    len(headings), "no more cells than headings; put a cell that holds the separator in quotes"
                )
            values = {name: _cell(row, column) for name, column in columns.items()}
            if any(values.values()) and row != headings:
                added[_add(accounts, values, columns)] = f"{place}row {number}"
        except _Mistake as mistake:
            column, expected = mistake.args
            name = next((f" ({name})" for name, each in columns.items() if each == column), "")
            raise ConfigError(
                f"{place}row {number}, column {column_letter(column)}{name}: expected {expected}"
            ) from None
    return added


class _Mistake(Exception):
    """The column's number, and what was expected."""


def _cell(row: list[str], column: int) -> str:
    cell = row[column] if column < len(row) else ""
    if isinstance(cell, _Spoilt):
        raise _Mistake(column, cell)
    if not cell.strip().isprintable():
        raise _Mistake(column, "one line of text, without invisible characters")
    return cell.strip()


def _add(accounts: Accounts, values: dict[str, str], columns: Mapping[str, int]) -> AccountKey:
    typed, incoming = values.pop("provider"), values.pop("incoming_id", "") or values["customer_id"]
    named = [typed] if typed in accounts else [name for name in accounts if _folded(name) == _folded(typed)]
    if len(named) != 1:
        raise _Mistake(columns["provider"], f"one of {', '.join(accounts)}")
    if not values["customer_id"]:
        raise _Mistake(columns["customer_id"], "the provider's ID for the customer")
    account = msgspec.convert(values, Account)
    if accounts[named[0]].setdefault(incoming, account) != account:
        column = columns.get("incoming_id", columns["customer_id"])
        raise _Mistake(column, f"each ID once for {named[0]}, but this one already has another account")
    return named[0], incoming


class _Spoilt(str):
    """In place of a cell that no longer holds what was typed. Its text says what was expected."""


def _workbook_sheets(content: bytes) -> Iterator[tuple[str, Rows]]:
    """The visible ones, by title."""
    try:
        # A formula that was never calculated has no value, and would pass for an empty cell without the second.
        values = cells.open_workbook(io.BytesIO(content), _UNPACKED_BYTES)
        formulas = cells.open_workbook(io.BytesIO(content), _UNPACKED_BYTES, with_formulas=True)
        visible = [each for each in values if each.sheet_state == "visible"]
        sheets = [(each.title, list(_workbook_rows(each, formulas[each.title]))) for each in visible]
    except (ConfigError, SheetError) as error:
        raise ConfigError(error) from None
    except Exception:  # zlib, the XML parser and openpyxl each have several errors of their own.
        raise ConfigError("expected an xlsx workbook, but this is damaged") from None
    return ((title, iter(rows)) for title, rows in sheets)


def _workbook_rows(values: Any, formulas: Any) -> Rows:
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
        return "" if is_blank else _Spoilt("a value, but the formula has none; open and save the file in a spreadsheet")
    if cell.data_type == "e":
        return _Spoilt("a value, but the cell holds an error")
    if isinstance(value, str):
        return str(unescaped(value))
    if type(value) not in (int, float) or value != int(value) or value >= 1e15:
        return _Spoilt("text, but the spreadsheet has made it a date or a rounded number; format the column as text")
    # 00123 is kept as 123 with the format 00000.
    shown = cell.number_format
    if not re.fullmatch(r"General|@|0+|#,##0|0\.0+", shown):
        return _Spoilt("text, but the cell is a number in a format that changes it; format the column as text")
    return str(int(value)).zfill(len(shown) if shown.isdecimal() else 0)


def _separated_rows(content: bytes, separator: str) -> Rows:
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
        return _Spoilt("text in UTF-8; save the file as CSV UTF-8")
    if expected := cells.damage(cell):
        return _Spoilt(expected)
    return cells.unmarked(cell)
