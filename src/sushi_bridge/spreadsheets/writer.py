"""Writing a report in Release 4's layout, or in the one that CORAL's upload takes.

Readers turn a blank cell into 0. So a sheet covers one unbroken run of months in which every count is known.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, groupby
from operator import attrgetter, itemgetter

import numpy as np

from sushi_bridge.model import limits
from sushi_bridge.model.blocks import Numbers
from sushi_bridge.model.months import Month, MonthRange, runs_of
from sushi_bridge.model.notices import INCOMPLETE, Notice
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import BLANK, ItemText, Lines, Report, as_item
from sushi_bridge.model.vocabulary import UNKNOWN_YEAR
from sushi_bridge.spreadsheets import cells
from sushi_bridge.spreadsheets.cells import Cell, SheetError
from sushi_bridge.spreadsheets.layouts import CORAL_HEADINGS, FORMAT_TOTALS, IN_PRESS, LAYOUTS, METRIC_WORDS, TOTAL

_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_IN_PRESS_YEAR = "9999"
_NUMBERS = ("print_issn", "online_issn", "isbn")
_HEADER_ROWS = 10
_WIDTHS = {"name": 48, "publisher": 28}

Row = list[Cell]


def check_layout(report: str, release: str, form: str) -> None:
    """Raises SheetError for a report that cannot be written in this form."""
    known = CORAL_HEADINGS if form == "coral" else LAYOUTS
    if release != "4":
        raise SheetError("spreadsheets are written for Release 4 only. Other releases can be written as XML")
    if report not in known:
        taker = "CORAL's upload takes" if form == "coral" else "a spreadsheet can be written for"
        raise SheetError(f"{taker} {', '.join(known)}, but not {report}. It can be written as XML")


class Sheet:
    """Making one reads the report once, for its totals. Each `write` reads it again."""

    def __init__(self, request: ReportRequest, report: Report, notices: Sequence[Notice], form: str) -> None:
        check_layout(request.report, request.release, form)
        if len(report.customers) != 1:
            raise SheetError("a spreadsheet holds one customer's usage, but this report has several")
        self._name = request.report
        self._layout = LAYOUTS[request.report]
        self._form = form
        self._vendor = report.vendor
        self._customer = customer = report.customers[0]
        self._warnings = " ".join(f"Warning {notice}" for notice in notices if notice.number in INCOMPLETE)
        self._metrics = [metric for metric in self._layout.metrics if metric in customer.metrics]
        shape = (len(customer.months), len(customer.metrics))
        self._totals = defaultdict[str, Numbers](lambda: np.zeros(shape, np.int64))  # by year of publication
        self._is_unknown = np.full(shape, self._layout.by_year and customer.lacks_counts)
        self._lines = 0
        for page in customer.pages:
            self._add_to_totals(page)
        places = [customer.metrics.index(metric) for metric in self._metrics]
        is_unknown = [row[places].any() for row in self._is_unknown]
        self.runs = runs_of(month for month, lacks in zip(customer.months, is_unknown, strict=True) if not lacks)
        self._check()

    def _add_to_totals(self, page: Lines) -> None:
        counts = self._counts(page)
        if not self._layout.by_year:  # A report by year leaves out its zeros.
            self._is_unknown |= (counts == BLANK).any(axis=0)
        years = np.array(page.years)
        for year in set(page.years):
            self._totals[year] += counts[years == year].clip(0).sum(axis=0)
        self._lines += len(page.items)

    def _counts(self, page: Lines) -> Numbers:
        """By line, month and metric."""
        return np.array(page.columns, np.int64).T.reshape(len(page.items), *self._is_unknown.shape)

    def _check(self) -> None:
        if not self._metrics:
            raise SheetError(f"the report has none of the counts that the layout of {self._name} holds")
        if not self.runs:
            raise SheetError("every month has counts that are unknown, and a spreadsheet would show those as 0")
        rows = _HEADER_ROWS + self._lines * len(self._metrics)
        if self._form == "xlsx" and not self._layout.by_year and rows > limits.WORKBOOK_ROWS:
            raise SheetError(f"a workbook holds at most {limits.WORKBOOK_ROWS:,} rows. Write TSV or CSV")
        if self._layout.by_year and any(year.startswith("from") for year in self._totals):
            raise SheetError("the report has a range of years with no end, for which the layout has no column")

    def write(self, months: MonthRange, today: date) -> Iterator[bytes]:
        """`months` is one of the runs."""
        if self._form == "xlsx":
            widths = [_WIDTHS.get(field, 20) for _, field in self._layout.columns]
            widths += [60] * bool(self._layout.metric_heading) + [22]
            return cells.write_workbook(self._rows(months, today), self._name, widths)
        if self._form == "coral":
            text = self._coral_lines(months)
        elif self._form == "csv":
            text = cells.write_separated(self._rows(months, today), ",", "\r\n")
        else:
            text = cells.write_separated(self._rows(months, today), "\t")
        # Excel and CORAL read a file as UTF-8 only if it has the byte-order mark.
        return codecs.iterencode(text, "utf-8-sig")

    def _rows(self, months: MonthRange, today: date) -> Iterator[Row]:
        body = self._by_year(months) if self._layout.by_year else self._by_month(months)
        return chain(self._header(months, today), body)

    def _header(self, months: MonthRange, today: date) -> Iterator[Row]:
        has_sections = self._name == "BR2"
        yield [f"{self._layout.title} (R4)", self._layout.description, *filter(None, [self._warnings])]
        yield [self._customer.name or self._customer.id, *["Section Type:"] * has_sections]
        yield [self._customer.id, *["Chapter or section"] * has_sections]
        yield ["Period covered by Report:"]
        yield [f"{months.first.first_day} to {months.last.last_day}"]
        yield ["Date run:"]
        yield [str(today)]

    def _by_month(self, months: MonthRange) -> Iterator[Row]:
        layout = self._layout
        headings = [heading for heading, _ in layout.columns]
        headings += [layout.metric_heading] * bool(layout.metric_heading)
        headings += [TOTAL, *FORMAT_TOTALS.values()] if layout.has_format_totals else [TOTAL]
        yield [*headings, *map(_heading, months)]
        if layout.totals:
            yield from self._total_rows(months)
        yield from self._item_rows(months)

    def _total_rows(self, months: MonthRange) -> Iterator[Row]:
        layout = self._layout
        start: Row = [layout.totals, *[""] * (len(layout.columns) - 1)]
        totals = self._totals[""][np.newaxis, self._places(months)]
        if layout.has_total_by_metric:
            # pycounter passes over two rows here, so a metric that is unknown has its row too.
            for metric in layout.metrics:
                figures = self._figures(totals, metric, months)[0] if metric in self._metrics else []
                yield [*start, METRIC_WORDS[metric], *figures]
        else:
            each_metric = [self._figures(totals, metric, months)[0] for metric in self._metrics]
            sums = each_metric[0] if len(each_metric) == 1 else np.sum(each_metric, axis=0).tolist()
            yield [*start, *[""] * bool(layout.metric_heading), *sums]

    def _item_rows(self, months: MonthRange) -> Iterator[Row]:
        words = [[METRIC_WORDS[metric]] if self._layout.metric_heading else [] for metric in self._metrics]
        for page in self._customer.pages:
            counts = self._counts(page)[:, self._places(months)]
            by_metric = [self._figures(counts, metric, months) for metric in self._metrics]
            for item, *figures in zip(page.items, *by_metric, strict=True):
                start = self._item_cells(item)
                for own_words, own_figures in zip(words, figures, strict=True):
                    yield [*start, *own_words, *own_figures]

    def _places(self, months: MonthRange) -> slice:
        first = self._customer.months.index(months.first)
        return slice(first, first + len(months))

    def _figures(self, counts: Numbers, metric: str, months: MonthRange) -> list[Row]:
        """For each line: its total, the totals of HTML and PDF where the layout has those, and its months."""
        metrics = self._customer.metrics
        own = counts[:, :, metrics.index(metric)]
        totals: list[Sequence[Cell]] = [own.sum(axis=1).tolist()]
        for each in FORMAT_TOTALS if self._layout.has_format_totals else ():
            is_known = each in metrics and not self._is_unknown[self._places(months), metrics.index(each)].any()
            totals.append(counts[:, :, metrics.index(each)].sum(axis=1).tolist() if is_known else [""] * len(own))
        return [[*sums, *row] for *sums, row in zip(*totals, own.tolist(), strict=True)]

    def _item_cells(self, text: ItemText) -> Row:
        item = as_item(text)
        row: Row = []
        for heading, field in self._layout.columns:
            value = attrgetter(field)(item) or (item.online_issn if heading == "ISSN" else "")
            if field in _NUMBERS and self._form != "xlsx":
                value = _hyphenated(value)
            row.append(value)
        return row

    def _by_year(self, months: MonthRange) -> Iterator[Row]:
        heading_of, headings = _year_headings(list(self._totals), months.last.year)
        places, metric = self._places(months), self._customer.metrics.index(self._metrics[0])

        def row(start: Row, counts: Iterator[tuple[str, int]]) -> Row:
            sums = dict.fromkeys(headings, 0)
            for year, count in counts:
                sums[heading_of[year]] += count
            return [*start, *sums.values()]

        yield [*(heading for heading, _ in self._layout.columns), *headings]
        totals = ((year, int(own[places, metric].sum())) for year, own in self._totals.items())
        yield row([self._layout.totals, *[""] * (len(self._layout.columns) - 1)], totals)
        for page in self._customer.pages:
            sums = self._counts(page)[:, places, metric].clip(0).sum(axis=1).tolist()
            for item, lines in groupby(zip(page.items, page.years, sums, strict=True), itemgetter(0)):
                yield row(self._item_cells(item), (line[1:] for line in lines))

    def _coral_lines(self, months: MonthRange) -> Iterator[str]:
        """CORAL splits each line at its tabs, and knows no quoting."""
        headings = CORAL_HEADINGS[self._name]
        yield "\t".join([*headings, *map(_heading, months)]) + "\n"
        for row in self._item_rows(months):
            name, publisher, platform, *rest = (str(cells.inert(cell)) for cell in row)
            if name.lower().startswith("total"):  # CORAL would skip the title, but it trims this space.
                name = f" {name}"
            # CORAL skips a row that lacks either of these.
            platform = platform or publisher or str(cells.inert(self._vendor)) or "Unknown"
            publisher = platform if publisher.lower() in ("", "undefined") else publisher
            fixed, counts = [name, publisher, platform, *rest[: -len(months)]], rest[-len(months) :]
            yield "\t".join([*fixed, *[""] * (len(headings) - len(fixed)), *counts]) + "\n"


def _heading(month: Month) -> str:
    return f"{_MONTH_NAMES[month.number - 1]}-{month.year}"


def _hyphenated(number: str) -> str:
    """A spreadsheet that opens TSV or CSV would round an ISBN of digits alone, and drop an ISSN's first zeros."""
    if not number.isdecimal():
        return number
    cut = {8: 4, 13: 3}.get(len(number), -1)
    return f"{number[:cut]}-{number[cut:]}"


def _year_headings(years: Sequence[str], this_year: int) -> tuple[dict[str, str], list[str]]:
    """The heading for each of these years or ranges, and all headings in order.

    This decade's years and the last one's have a column each, unless the report has them only in a range.
    """
    special = {_IN_PRESS_YEAR: IN_PRESS, UNKNOWN_YEAR: "YOP unknown", "": "YOP unknown"}
    numbers = {year: [int(each) for each in re.findall(r"\d{4}", year)] for year in years if year not in special}
    range_ends = [found[-1] for year, found in numbers.items() if found and not year.isdecimal()]
    first_own = max([this_year // 10 * 10 - 10, *(end + 1 for end in range_ends)])
    earlier = f"YOP Pre-{first_own}"
    heading_of = dict(special)
    own = set(range(first_own, this_year + 1))
    for year, found in numbers.items():
        if not found:
            heading_of[year] = "YOP unknown"
        elif found[-1] < first_own:
            heading_of[year] = earlier
        else:
            heading_of[year] = f"YOP {found[-1]}"
            own.add(found[-1])
    return heading_of, [IN_PRESS, *(f"YOP {year}" for year in sorted(own, reverse=True)), earlier, "YOP unknown"]
