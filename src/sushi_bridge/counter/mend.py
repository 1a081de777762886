"""Reading an untidy item of either release. What cannot be read is recorded as lost, never as zero."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from sushi_bridge.counter import loose
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import TOTALS, Refusal
from sushi_bridge.model.text import clean, fold
from sushi_bridge.model.usage import DamagedRow, Entry, Item, Row
from sushi_bridge.model.vocabulary import ATTRIBUTES

_ID_FIELDS = {
    "printissn": "print_issn",
    "onlineissn": "online_issn",
    "isbn": "isbn",
    "onlineisbn": "isbn",
    "doi": "doi",
    "proprietary": "proprietary",
    "proprietaryid": "proprietary",
}
_ATTRIBUTE_KEYS = tuple(map(fold, ATTRIBUTES))
_NO_COUNTS = {"itemid", "publisherid", "performance", "attributeperformance"}

# A metric, and its months and counts as sent. The first two are "" where they cannot be read.
Series = tuple[str, Iterable[str], Iterable[object]]
_UNREADABLE: Series = ("", [""], [None])


class _CleanText(dict[str, str]):
    def __missing__(self, text: str) -> str:
        return self.setdefault(text, clean(text))


class Names:
    """One spelling, and one copy, of the text that recurs in a report."""

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self.repeated = _CleanText()
        self._isbns: dict[str, str] = {}

    def isbn(self, text: str) -> str:
        return self._isbns.setdefault(text.replace("-", "").upper(), text)


@lru_cache(maxsize=64)
def _id_field(kind: str) -> str | None:
    return _ID_FIELDS.get(fold(kind))


def identified(name: str, publisher: str, platform: str, ids: Iterable[tuple[str, str]], names: Names) -> Item:
    """An item from identifiers that come as (type, clean value)."""
    first: dict[str, str] = {}
    more: set[tuple[str, str]] = set()
    for kind, value in ids:
        name = name or value
        if value and (field := _id_field(kind)):
            value = names.isbn(value) if field == "isbn" else value.upper() if field.endswith("issn") else value
            if (other := first.setdefault(field, value)) != value:  # in one order, however they were listed
                first[field] = min(other, value)
                more.add((field, max(other, value)))
    publisher, platform = names.repeated[publisher], names.repeated[platform] or names.platform
    return Item(name, publisher, platform, more_ids=tuple(sorted(more)) if more else (), **first)


@lru_cache(maxsize=1024)
def month_of_period(begin: str, end: str) -> str:
    """The month as "2025-03", or "" if the dates cannot be read."""
    first, last = Month.read(begin), Month.read(end or begin)
    if not first or not last or last < first:
        return ""
    if first != last:
        raise Refusal(1000, TOTALS)
    return str(first)


def mend(value: object, names: Names) -> Entry:
    found = loose.fields(value)
    name = loose.text(found.get("title")) or loose.text(found.get("database"))
    publisher, platform = loose.text(found.get("publisher")), loose.text(found.get("platform"))
    item = identified(name, publisher, platform, loose.pairs(found.get("itemid"), "type"), names)
    parts = loose.listed(found.get("attributeperformance"))
    rows = [_row(loose.fields(part), found) for part in parts] or [_row(found, found)]
    return item, rows


def _row(found: Mapping[str, object], item: Mapping[str, object]) -> Row:
    counts: dict[str, dict[str, int]] = {}
    lost = []
    for metric, months, sent in _series(found):
        by_month = counts.get(metric) or {}
        for month, each in zip(months, sent, strict=True):
            count = _count_in_text(each) if type(each) is str else _count(each)
            if metric and month and count is not None:
                by_month[month] = by_month[month] + count if month in by_month else count
            elif count != 0:
                lost.append((metric, month))
        if by_month:
            counts[metric] = by_month
    data_type, section, year, access, method = [loose.text(found.get(key) or item.get(key)) for key in _ATTRIBUTE_KEYS]
    if lost:
        return DamagedRow(counts, data_type, section, year, access, method, lost)
    return Row(counts, data_type, section, year, access, method)


def _series(row: Mapping[str, object]) -> Iterator[Series]:
    performance = loose.listed(row.get("performance"))
    if not performance and _hides_counts(row):
        yield _UNREADABLE
    for part in performance:
        found = loose.fields(part)
        if "period" in found or "instance" in found:
            yield from _series_of_period(found)
        elif found:
            for metric, by_month in found.items():
                for each in [None] if by_month is None else loose.listed(by_month):
                    yield (
                        (metric, _months(tuple(each)), each.values())
                        if isinstance(each, dict)
                        else (metric, [""], [None])
                    )
        elif part not in ({}, []):
            yield _UNREADABLE


def _hides_counts(row: Mapping[str, object]) -> bool:
    """No Performance means no usage, unless the counts may be under another name or this is no item."""
    if not row or "code" in row:
        return True
    return any(value and loose.is_container(value) for key, value in row.items() if key not in _NO_COUNTS)


def _series_of_period(found: Mapping[str, object]) -> Iterator[Series]:
    period = loose.fields(found.get("period"))
    months = [month_of_period(loose.text(period.get("begindate")), loose.text(period.get("enddate")))]
    if found.get("instance") is None:
        yield "", months, [None]
    for instance in map(loose.fields, loose.listed(found.get("instance"))):
        metric = instance.get("metrictype")
        yield metric if isinstance(metric, str) else "", months, [instance.get("count")]


@lru_cache(maxsize=1024)
def _months(keys: tuple[str, ...]) -> list[str]:
    if any(key.lower().startswith("total") for key in keys):
        raise Refusal(1000, TOTALS)
    return [month_of_period(key, key) for key in keys]


@lru_cache(maxsize=4096)
def _count_in_text(sent: str) -> int | None:
    digits = re.fullmatch(r"\s*([0-9]{1,16})(\.0{1,2})?\s*", sent)  # not "12.000": to some it is twelve thousand
    return _count(int(digits[1])) if digits else None


def _count(sent: object) -> int | None:
    if type(sent) is float and sent.is_integer():
        sent = int(sent)
    return sent if type(sent) is int and 0 <= sent <= limits.COUNT else None
