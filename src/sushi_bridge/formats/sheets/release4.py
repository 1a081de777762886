"""Reading a Release 4 spreadsheet into the form that a SOAP response is read into."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from sushi_bridge.formats.sheets.cells import SheetError
from sushi_bridge.formats.sheets.dates import period_meant
from sushi_bridge.formats.sheets.layouts import IN_PRESS, IN_PRESS_YEAR, LAYOUTS
from sushi_bridge.formats.sheets.table import TOTAL, Table, key_of
from sushi_bridge.formats.sushi.received import Owner, ReceivedItem, Slot, received_item
from sushi_bridge.formats.sushi.results import ReceivedReport
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import clean
from sushi_bridge.standard.vocabulary import IDENTIFIERS, LEGACY_TITLES, UNKNOWN_YEAR

_REPORT_NAME = re.compile(r"(?i)\b[a-z]+ report \d(?: ?goa|a)?\b")
_NAME_HEADINGS = ("journal", "database", "collection", "title")
_CATEGORY_HEADINGS = ("useractivity", "accessdeniedcategory")
_ID_TYPES = {key_of(identifier.column): identifier.type for identifier in IDENTIFIERS} | {"issn": "Print_ISSN"}
# Vendors word the categories differently, but each wording has one of these parts. The first that fits decides.
_METRICS = {
    "federated": "search_fed",
    "regular": "search_reg",
    "click": "result_click",
    "view": "record_view",
    "notlicen": "no_license",
    "exceeded": "turnaway",
}


def read_release_4(table: Table) -> ReceivedReport:
    """Reads the table to its end. Raises SheetError."""
    report, customer, period = _header(table)
    if table.column(key_of(IN_PRESS)) is not None or any(key.startswith("yop") for key in table.keys):
        if not period:
            raise SheetError("a Journal Report 5 has no months, so expected its period above the headings")
        months = period
        columns = {column: (period, year) for column, year in _year_columns(table)}
    else:
        by_month = table.month_columns(period)
        months = MonthRange.around(by_month)
        columns = {column: (MonthRange(month, month), "") for month, column in by_month.items()}

    @cache
    def slots_of(metric: str) -> tuple[Slot, ...]:
        return tuple(Slot(span.first, span.last, metric, year) for span, year in columns.values())

    received = list(_items(table, Owner(report, "", customer), list(columns), slots_of))
    request = ReportRequest(report, "4", str(months.first), str(months.last), customer_name=customer)
    return ReceivedReport(received=received, items=len(received), echo=request)


def _header(table: Table) -> tuple[str, str, MonthRange | None]:
    """The report's name, the customer and the period. Each is empty where the file does not have it."""
    periods = (period_meant(cell) for row in table.above for cell in row if cell)
    period = next((found[0] for found in periods if found), None)
    for number, row in enumerate(table.above):
        for column, cell in enumerate(map(clean, row)):
            name = _REPORT_NAME.search(cell)
            if name and re.search(r"\(R[1-3]\)", cell):
                raise SheetError(f"row {number + 1}: this is {cell[:60]}, but only Release 4 and later are read")
            if name:
                by_title = {key_of(LEGACY_TITLES[key]): key for key in LAYOUTS}
                next_row = [*table.above, []][number + 1]
                customer = clean("".join(next_row[column : column + 1]))
                return by_title.get(key_of(name[0]), name[0]), customer, period
    return "", "", period


def _year_columns(table: Table) -> Iterator[tuple[int, str]]:
    """Each with its years as a SOAP report names them."""
    for column, key in enumerate(table.keys):
        year = re.fullmatch(r"yop(pre)?(\d{4})", key)
        if year and year[1]:
            yield column, f"to {int(year[2]) - 1}"
        elif year:
            yield column, year[2]
        elif key == key_of(IN_PRESS):
            yield column, IN_PRESS_YEAR
        elif key == "yopunknown":
            yield column, UNKNOWN_YEAR
        elif key.startswith("yop") or re.search(r"\d", key):
            raise table.error(column, 'expected "YOP yyyy", "YOP Pre-yyyy" or "YOP unknown"')


def _items(
    table: Table, owner: Owner, columns: Sequence[int], slots_of: Callable[[str], tuple[Slot, ...]]
) -> Iterator[ReceivedItem]:
    platform, total = table.keys.index("platform"), table.column(TOTAL)
    publisher = table.keys.index("publisher")
    name = _name_column(table, owner.report, publisher)
    id_columns = {column: _ID_TYPES[key] for column, key in enumerate(table.keys) if key in _ID_TYPES}
    category = _category_column(table, owner.report)
    metric = "multimedia" if table.keys[name] == "collection" else "ft_total"
    for row in table.rows():
        if table.is_total(row, name, [platform]):
            continue
        ids = []
        for column, kind in id_columns.items():
            if value := table.text(row, column):
                ids += [kind, value]
        names = [table.text(row, column) for column in (name, publisher, platform)]
        if not names[0] and not ids:
            raise table.error(name, "the row has counts, but no name and no identifier")
        if category is not None:
            metric = _metric(table, row, category)
        yield received_item(owner, names, ids, slots_of(metric), table.counts(row, columns, total))


def _name_column(table: Table, report: str, publisher: int) -> int:
    for key in _NAME_HEADINGS:
        if key in table.keys:
            return table.keys.index(key)
    # Book reports have no heading for the title, which stands beside the publisher.
    if report != "PR1":
        for column in (publisher - 1, publisher + 1):
            if 0 <= column < len(table.keys) and not table.keys[column]:
                return column
    # Any other heading is taken for the name's if it stands before the publisher.
    if publisher and table.keys[publisher - 1] not in ("platform", *_CATEGORY_HEADINGS, *_ID_TYPES):
        return publisher - 1
    if report not in ("", "PR1"):
        raise SheetError(f"row {table.number}: {report} needs a column with the names of its items")
    return table.keys.index("platform")


def _category_column(table: Table, report: str) -> int | None:
    """Without it, searches or denials would be taken for requests."""
    for key in _CATEGORY_HEADINGS:
        if key in table.keys:
            return table.column(key)
    if report in LAYOUTS and (heading := LAYOUTS[report].metric_heading):
        raise SheetError(f'row {table.number}: {report} needs a column with the heading "{heading}"')
    return None


def _metric(table: Table, row: Sequence[str], column: int) -> str:
    key = key_of(row[column])
    for part, metric in _METRICS.items():
        if part in key:
            return metric
    raise table.error(column, 'expected one of Release 4\'s categories, such as "Regular Searches"')
