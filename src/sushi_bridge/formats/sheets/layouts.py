"""The columns of Release 4's spreadsheets, and those that CORAL's upload demands in their place."""

from collections.abc import Sequence
from typing import NamedTuple

from sushi_bridge.standard.vocabulary import IDENTIFIERS

TOTAL = "Reporting Period Total"
IN_PRESS = "Articles in Press"
IN_PRESS_YEAR = "9999"

METRIC_WORDS = {
    "search_reg": "Regular Searches",
    "search_fed": "Searches-federated and automated",
    "result_click": "Result Clicks",
    "record_view": "Record Views",
    "turnaway": "Access denied: concurrent/simultaneous user license limit exceeded",
    "no_license": "Access denied: content item not licensed",
}
FORMAT_TOTALS = {"ft_html": "Reporting Period HTML", "ft_pdf": "Reporting Period PDF"}

Columns = Sequence[tuple[str, str]]
"""Each is a heading, and the field of an Item that stands under it."""

_ORIGIN = (("Publisher", "publisher"), ("Platform", "platform"))
_PRINT_ISSN, _ONLINE_ISSN, _ISBN, _, _PROPRIETARY = ((kind.legacy_column, kind.field) for kind in IDENTIFIERS)
_JOURNAL = (("Journal", "name"), *_ORIGIN, ("Journal DOI", "doi"), _PROPRIETARY, _PRINT_ISSN, _ONLINE_ISSN)
_BOOK = (("", "name"), *_ORIGIN, ("Book DOI", "doi"), _PROPRIETARY, _ISBN, ("ISSN", "print_issn"))
_DATABASE = (("Database", "name"), *_ORIGIN)
_PLATFORM = (("Platform", "platform"), ("Publisher", "publisher"))
_COLLECTION = (("Collection", "name"), ("Content Provider", "publisher"), ("Platform", "platform"))

_USE = ("search_reg", "search_fed", "result_click", "record_view")
_DENIALS = ("turnaway", "no_license")


class Layout(NamedTuple):
    description: str
    columns: Columns
    metrics: Sequence[str] = ("ft_total",)
    metric_heading: str = ""  # where an item has a row for each metric
    totals: str = ""  # the first cell of the rows of totals, if it has any
    has_total_by_metric: bool = False
    has_format_totals: bool = False
    by_year: bool = False


def _journals(counted: str) -> Layout:
    description = f"Number of Successful {counted} by Month and Journal"
    return Layout(description, _JOURNAL, totals="Total for all journals", has_format_totals=True)


def _books(counted: str) -> Layout:
    return Layout(f"Number of Successful {counted} by Month and Title", _BOOK, totals="Total for all titles")


LAYOUTS = {
    "JR1": _journals("Full-Text Article Requests"),
    "JR1GOA": _journals("Gold Open Access Full-Text Article Requests"),
    "JR1a": _journals("Full-Text Article Requests from an Archive"),
    "JR2": Layout(
        "Access Denied to Full-Text Articles by Month, Journal and Category",
        _JOURNAL,
        _DENIALS,
        "Access Denied Category",
        "Total for all journals",
    ),
    "JR5": Layout(
        "Number of Successful Full-Text Article Requests by Year-of-Publication (YOP) and Journal",
        _JOURNAL,
        totals="Total for all journals",
        by_year=True,
    ),
    "BR1": _books("Title Requests"),
    "BR2": _books("Section Requests"),
    "BR3": Layout(
        "Access Denied to Content Items by Month, Title and Category",
        _BOOK,
        _DENIALS,
        "Access Denied Category",
        "Total for all titles",
        has_total_by_metric=True,
    ),
    "DB1": Layout(
        "Total Searches, Result Clicks and Record Views by Month and Database",
        _DATABASE,
        _USE,
        "User Activity",
    ),
    "DB2": Layout(
        "Access Denied by Month, Database and Category",
        _DATABASE,
        _DENIALS,
        "Access denied category",
        "Total for all databases",
        has_total_by_metric=True,
    ),
    "PR1": Layout(
        "Total Searches, Result Clicks and Record Views by Month and Platform",
        _PLATFORM,
        _USE,
        "User Activity",
    ),
    "MR1": Layout(
        "Number of Successful Multimedia Full Content Unit Requests by Month and Collection",
        _COLLECTION,
        ("multimedia",),
        totals="Total for all collections",
    ),
}

# CORAL takes the first eleven columns of a journal report for the item's. The last of these keeps January out of them.
_CORAL_JOURNAL = (
    *("Journal", "Publisher", "Platform", "DOI", "Proprietary Identifier", "Print ISSN", "Online ISSN"),
    *(TOTAL, *FORMAT_TOTALS.values(), "Unused"),
)
_CORAL_BOOK = ("Title", "Publisher", "Platform", "DOI", "Proprietary Identifier", "ISBN", "ISSN", "Total")

CORAL_HEADINGS = {
    "JR1": _CORAL_JOURNAL,
    "JR1a": _CORAL_JOURNAL,
    "BR1": _CORAL_BOOK,
    "BR2": _CORAL_BOOK,
    "DB1": ("Database", "Publisher", "Platform", "User Activity", "Total"),
}
"""The headings before the months, for each report that CORAL's upload knows."""
