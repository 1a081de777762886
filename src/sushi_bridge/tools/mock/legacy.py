"""The reports of Releases 1 to 4, counted from the usage as a native service would count them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import fold
from sushi_bridge.standard.vocabulary import BOOK_TYPES, LEGACY_TITLES
from sushi_bridge.tools.mock.usage import PLATFORM, Usage, UsedItem, add

ARCHIVE_UNTIL = 1999

Attributes = Mapping[str, str]


class Measure(NamedTuple):
    category: str
    metric: str
    events: tuple[str, ...]
    share: Callable[[int], int] = int  # This gives the count from an item's events in a month.
    data_type: str = ""  # If it is given, no other Data_Type counts.

    def takes(self, event: str, row: Attributes) -> bool:
        return event in self.events and self.data_type in ("", row["Data_Type"])


class Definition(NamedTuple):
    source: str
    item_type: str  # If it is empty, each title has its own.
    takes: Callable[[Attributes], bool]
    measures: Sequence[Measure]


class LegacyLine(NamedTuple):
    """One item of a report. Its counts are by year of publication (in JR5), metric and month."""

    record: UsedItem
    name: str
    item_type: str
    counts: Mapping[str, Mapping[str, Mapping[str, int]]]


def _any(_: Attributes) -> bool:
    return True


def _journal(row: Attributes) -> bool:
    return row["Data_Type"] == "Journal"


def _gold(row: Attributes) -> bool:
    return _journal(row) and row["Access_Type"] == "Open"


def _archive(row: Attributes) -> bool:
    return _journal(row) and 1 < int(row["YOP"]) <= ARCHIVE_UNTIL


def _book(row: Attributes) -> bool:
    return row["Data_Type"] in BOOK_TYPES


def _chapter(row: Attributes) -> bool:
    return row.get("Section_Type") == "Chapter"


def _section(row: Attributes) -> bool:
    return _journal(row) or _chapter(row)


def _media(row: Attributes) -> bool:
    return row["Data_Type"] in _MEDIA.values()


def _as_pdf(requests: int) -> int:
    return (requests * 3 + 2) // 5


def _sessions(searches: Sequence[Measure]) -> list[Measure]:
    """A session has up to three searches."""
    return [
        Measure("Sessions", each.metric.replace("search", "session"), each.events, lambda count: (count + 2) // 3)
        for each in searches
    ]


_MEDIA = {"audio": "Sound", "video": "Audiovisual", "image": "Image", "other": "Interactive_Resource"}
_REQUESTS = ("Total_Item_Requests",)
_TOTAL = [Measure("Requests", "ft_total", _REQUESTS)]
_FORMATS = [
    Measure("Requests", "ft_pdf", _REQUESTS, _as_pdf),
    Measure("Requests", "ft_html", _REQUESTS, lambda count: count - _as_pdf(count)),
    *_TOTAL,
]
_TITLES = [Measure("Requests", "ft_total", ("Unique_Title_Requests",))]
_DENIALS = [
    Measure("Access_denied", "turnaway", ("Limit_Exceeded",)),
    Measure("Access_denied", "no_license", ("No_License",)),
]
_TURNAWAYS = [Measure("Turnaways", "count", ("Limit_Exceeded",))]
_SEARCHES = [
    Measure("Searches", "search_reg", ("Searches_Regular", "Searches_Platform")),
    Measure("Searches", "search_fed", ("Searches_Automated", "Searches_Federated")),
]
_USE = [
    *_SEARCHES,
    Measure("Requests", "result_click", ("Total_Item_Investigations",), lambda views: (views * 2 + 2) // 3),
    Measure("Requests", "record_view", ("Total_Item_Investigations",)),
]
_SEARCHES_AND_SESSIONS = [*_SEARCHES, *_sessions(_SEARCHES)]
_PLAYS = [Measure("Requests", "multimedia", _REQUESTS)]
_PLAYS_BY_KIND = [Measure("Requests", metric, _REQUESTS, data_type=kind) for metric, kind in _MEDIA.items()]

# fmt: off
_IN_BOTH = {
    "JR1":    Definition("TR", "",           _journal, _FORMATS),
    "JR1a":   Definition("TR", "",           _archive, _FORMATS),
    "JR5":    Definition("TR", "",           _journal, _TOTAL),
    "BR1":    Definition("TR", "",           _book,    _TITLES),
    "BR2":    Definition("TR", "",           _chapter, _TOTAL),
    "CR1":    Definition("TR", "",           _section, _FORMATS),
}
RELEASE_4 = _IN_BOTH | {
    "JR1GOA": Definition("TR", "",           _gold,    _FORMATS),
    "JR2":    Definition("TR", "",           _journal, _DENIALS),
    "BR3":    Definition("TR", "",           _book,    _DENIALS),
    "BR4":    Definition("TR", "Platform",   _book,    _DENIALS),
    "BR7":    Definition("TR", "",           _book,    _TITLES),
    "TR1":    Definition("TR", "",           _section, _FORMATS),
    "TR2":    Definition("TR", "",           _any,     _DENIALS),
    "DB1":    Definition("DR", "Database",   _any,     _USE),
    "DB2":    Definition("DR", "Database",   _any,     _DENIALS),
    "PR1":    Definition("PR", "Platform",   _any,     _USE),
    "MR1":    Definition("DR", "Collection", _media,   _PLAYS),
    "MR2":    Definition("DR", "Collection", _media,   _PLAYS_BY_KIND),
    "CR2":    Definition("DR", "Database",   _any,     _USE),
    "CR3":    Definition("DR", "Collection", _media,   _PLAYS),
}
RELEASE_3 = _IN_BOTH | {
    "JR2":    Definition("TR", "",           _journal, _TURNAWAYS),
    "BR3":    Definition("TR", "",           _book,    _TURNAWAYS),
    "BR4":    Definition("TR", "Platform",   _book,    _TURNAWAYS),
    "DB1":    Definition("DR", "Database",   _any,     _SEARCHES_AND_SESSIONS),
    "DB2":    Definition("DR", "Database",   _any,     _TURNAWAYS),
    "DB3":    Definition("PR", "Platform",   _any,     _SEARCHES_AND_SESSIONS),
    "CR2":    Definition("DR", "Database",   _any,     _SEARCHES_AND_SESSIONS),
}
# fmt: on
_SPELLINGS = {
    fold(spelling): name
    for name in RELEASE_3 | RELEASE_4
    for spelling in (name, name.replace("MR", "MM"), LEGACY_TITLES[name])
}


def find_definition(request: ReportRequest) -> tuple[str, Definition]:
    name = _SPELLINGS.get(fold(request.report).replace("-", ""))
    if not name:
        raise Refusal(3000, f"The mock's reports are {', '.join(sorted(RELEASE_3 | RELEASE_4))}.")
    early = ["2"]  # These releases have the same reports as Release 3.
    if name == "JR5" and request.before_sushi_16:  # The vocabulary of 2004 has no place for a year.
        early = []
    elif name.startswith("BR") or request.before_sushi_16:
        early = ["2", "1"]
    tables = {"4": RELEASE_4, "3": RELEASE_3, **dict.fromkeys(early, RELEASE_3)}
    offered = {release: table[name] for release, table in tables.items() if name in table}
    if request.release not in offered:
        raise Refusal(3010, f"The mock has {name} in Release {' or '.join(offered)}.")
    return name, offered[request.release]


def count_lines(name: str, definition: Definition, records: Iterable[UsedItem]) -> Iterator[LegacyLine]:
    """An item with no usage has no line."""
    if definition.item_type == "Platform":
        if counts := _count(name, definition, (usage for record in records for usage in record.usage)):
            yield LegacyLine(UsedItem({"Platform": PLATFORM}, {}, []), PLATFORM, "Platform", counts)
        return
    for record in records:
        if counts := _count(name, definition, record.usage):
            item_type = definition.item_type or "Book"
            if not definition.item_type and _journal(record.usage[0].attributes):
                item_type = "Journal"
            yield LegacyLine(record, record.fields.get("Title") or record.fields["Database"], item_type, counts)


def _count(name: str, definition: Definition, usage: Iterable[Usage]) -> dict[str, dict[str, dict[str, int]]]:
    sums = defaultdict[str, dict[str, dict[str, int]]](dict)
    for row, counts in usage:
        if row.get("Access_Method") == "TDM" or not definition.takes(row):  # Text mining was never counted.
            continue
        year = ""
        if name == "JR5":
            year = row["YOP"]
        for event in counts:
            metrics = [each.metric for each in definition.measures if each.takes(event, row)]
            if not metrics:
                continue
            by_month = counts[event]
            for metric in metrics:
                add(sums[year], metric, by_month)
    return {year: _shares(definition, by_metric) for year, by_metric in sorted(sums.items()) if by_metric}


def _shares(definition: Definition, sums: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    return {
        metric: {month: share(count) for month, count in sums.get(metric, {}).items()}
        for _, metric, _, share, _ in definition.measures
    }
