"""TSV, CSV and XLSX files as rows of text, one row at a time."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date
from enum import Enum, auto
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from sushi_bridge.model import limits
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.text import as_text
from sushi_bridge.workload import intake_slot

if TYPE_CHECKING:
    from openpyxl import Workbook

Rows = Iterator[list[str]]
Cell = str | int

SEPARATORS = "\t,;|"

_JSON_START = re.compile(r'"?\s*(\{|\[\s*[\[\]{"\\])|null\s*$')
_WELL_QUOTED = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t][^\t]*+|)(?:\t|\s*\Z))*+(?:"[^\t]*+)?')
_UNDECODED = re.compile("[\udc80-\udcff]")
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'(\d+|[-=+@].*)""", re.DOTALL)
_ROWS_AT_ONCE = 1000
_CHUNK_BYTES = 2**18


class SheetError(Unusable):
    """The message says what is wrong, and where."""


class Format(Enum):
    JSON = auto()
    XML = auto()
    WORKBOOK = auto()
    SEPARATED = auto()


class DateCell(str):
    """A workbook's cell that holds a date, as yyyy-mm-dd."""


def format_of(file: IO[bytes]) -> Format:
    """By the content, since files come with any ending or none. The file is left at its start."""
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Format.WORKBOOK
    text = as_text(start).lstrip()
    if _JSON_START.match(text):
        return Format.JSON
    if text.startswith("<"):
        return Format.XML
    return Format.SEPARATED


def upload_slot(file: IO[bytes]) -> AbstractContextManager[object]:
    """The memory for taking in a saved report."""
    size = file.seek(0, io.SEEK_END)
    if format_of(file) is Format.WORKBOOK:
        size = limits.WORKBOOK_BYTES
    return intake_slot(size)


def place(row: int, column: int) -> str:
    """Rows count from 1, and columns from 0."""
    return f"row {row}, column {column_letter(column)}"


def column_letter(column: int) -> str:
    earlier, last = divmod(column, 26)
    letter = chr(ord("A") + last)
    if earlier:
        return column_letter(earlier - 1) + letter
    return letter


def readings(file: IO[bytes]) -> Iterator[tuple[str, Rows]]:
    """Each visible sheet of a workbook with its title, or else the text under each separator with no title.

    Empty rows are included, so a row's place is its number. Raises SheetError, and so do the rows.
    """
    if format_of(file) is not Format.WORKBOOK:
        for separator in SEPARATORS:
            yield "", _decoded(separated_rows(file, separator))
        return
    for sheet in open_workbook(file, limits.WORKBOOK_BYTES).worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, _workbook_rows(sheet)


def separated_rows(file: IO[bytes], separator: str) -> Rows:
    """A byte that is not UTF-8 becomes a lone surrogate. The file stays open."""
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    text = io.TextIOWrapper(_Unclosed(file), encoding, "surrogateescape", newline="")
    lines: Iterator[str] = _bounded_lines(text)
    if separator == "\t":
        lines = map(_with_literal_quotes, lines)
    number = 0
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            yield row
    except csv.Error as error:
        raise SheetError(f"row {number + 1}: a quotation mark is misplaced or not closed ({error})") from None
    except UnicodeError:
        raise SheetError(f"the file is cut off or damaged after row {number}") from None


class _Unclosed(io.BufferedIOBase):
    """A TextIOWrapper closes its file when it is dropped, but this file is read several times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.name = ""

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        return self._file.read(size)


def _bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(limits.SHEET_LINE_CHARACTERS + 1):
        if len(line) > limits.SHEET_LINE_CHARACTERS:
            raise SheetError(f"a line is longer than the limit of {limits.SHEET_LINE_CHARACTERS:,} characters")
        yield line


def _with_literal_quotes(line: str) -> str:
    """Spreadsheets quote the cells of a TSV, but providers write a title's quotation marks as they are."""
    if '"' not in line or _WELL_QUOTED.fullmatch(line):
        return line
    cells = line.rstrip("\r\n").replace('"', '""').split("\t")
    return "\t".join(f'"{cell}"' for cell in cells) + "\n"


def _decoded(rows: Rows) -> Rows:
    for number, row in enumerate(rows, 1):
        if not "".join(row).isascii():
            for column, cell in enumerate(row):
                if is_undecoded(cell):
                    raise NotUtf8(f"{place(number, column)}: the text is not UTF-8. Save the file as CSV UTF-8 or xlsx")
        yield row


class NotUtf8(SheetError):
    pass


def is_undecoded(cell: str) -> bool:
    return bool(_UNDECODED.search(cell))


def open_workbook(file: IO[bytes], most_bytes: int, *, with_formulas: bool = False) -> "Workbook":
    """Its sheets are read as they are used. Raises SheetError."""
    import openpyxl  # It is slow to load, and most commands do not need it.

    try:
        _check_unpacked_size(file, most_bytes)
        with warnings.catch_warnings(action="ignore"):  # It warns of features that it does not read.
            return openpyxl.load_workbook(file, read_only=True, data_only=not with_formulas, keep_links=False)
    except SheetError:
        raise
    except Exception:  # zipfile, zlib, the XML parser and openpyxl each have several errors of their own.
        raise SheetError(
            "expected an xlsx workbook, but this is damaged, has a password, or is of another kind, such as xls or ods"
        ) from None


def _check_unpacked_size(file: IO[bytes], most_bytes: int) -> None:
    """zipfile never unpacks more than a part's stated size, so the stated sizes can be trusted."""
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
    if sum(part.file_size for part in parts) > most_bytes:
        raise SheetError(f"expected at most {most_bytes // 2**20} MiB once unpacked")
    if sum(part.file_size for part in parts if "worksheets/" not in part.filename) > limits.WORKBOOK_TEXT_BYTES:
        most = limits.WORKBOOK_TEXT_BYTES // 2**20
        raise SheetError(f"expected at most {most} MiB of text, styles and pictures once unpacked")


def _workbook_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    number = 0
    try:
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > limits.WORKBOOK_ROWS:
                raise SheetError(f"expected at most {limits.WORKBOOK_ROWS:,} rows")
            yield [value if type(value) is str else _text(value) for value in values[: limits.SHEET_COLUMNS]]
    except SheetError:
        raise
    except Exception:
        raise SheetError(f"the workbook is damaged after row {number}") from None


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, date):
        return DateCell(value.isoformat()[:10])
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:  # Excel rounds larger numbers.
        return str(int(value))
    return str(value)


def damage(cell: str) -> str:
    """What was expected, where a spreadsheet has replaced the text that was typed."""
    if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", cell.strip()):
        return "text, but a spreadsheet has rounded it to a number; format the column as text"
    if re.fullmatch(r"#(N/A|REF!|VALUE!|NAME\?)", cell.strip()):
        return "a value, but the cell holds an error"
    if isinstance(cell, DateCell):
        return "text, but a spreadsheet has made it a date; format the column as text"
    return ""


def unmarked(cell: str) -> str:
    """Without the marks by which people keep a cell from becoming a number or a formula."""
    marked = _KEPT_AS_TEXT.fullmatch(cell)
    if not marked:
        return cell
    return marked[1] or marked[2] or ""


def inert(cell: Cell) -> Cell:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def write_separated(rows: Iterable[Iterable[Cell]], separator: str, line_end: str = "\n") -> Iterator[str]:
    unwritten = iter(rows)
    while batch := list(islice(unwritten, _ROWS_AT_ONCE)):
        out = io.StringIO()
        csv.writer(out, delimiter=separator, lineterminator=line_end).writerows(map(inert, row) for row in batch)
        yield out.getvalue()


def write_workbook(rows: Iterable[Sequence[Cell]], title: str, widths: Sequence[int]) -> Iterator[bytes]:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    for column, width in enumerate(widths):
        sheet.column_dimensions[column_letter(column)].width = width

    def typed(value: Cell) -> object:
        if isinstance(value, int):
            return value
        if not value.startswith(("=", "+", "-", "@", "#")):
            return value or None
        # openpyxl would store such text as a formula or an error, and Excel would run it after an edit.
        cell = WriteOnlyCell(sheet, value)
        cell.data_type, cell.quotePrefix = "s", True
        return cell

    for row in rows:
        sheet.append(list(map(typed, row)))
    with TemporaryFile() as file:
        workbook.save(file)
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")
