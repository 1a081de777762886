"""Reading one item of any service's report, in the vocabulary of Releases 3 and 4 or in that of 2004."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from sushi_bridge.model.months import Month, read_day
from sushi_bridge.model.text import clean
from sushi_bridge.sushi.parsing import Element, Unreadable, attribute, local_name, text

_PARTS = tuple(f"{{*}}{name}" for name in ("ItemPerformance", "Begin", "End", "Category", "MetricType", "Count"))
_METRICS_2004 = {"requests": "ft_total", "searches": "search_reg", "turnaways": "count", "sessions": "count"}
_DIGITS = 16


class Slot(NamedTuple):
    """What one count is of. `year` is "", "2005", "1990-1999", "to 1999" or "from 2020"."""

    first: Month
    last: Month
    metric: str
    year: str


class Owner(NamedTuple):
    """The report and the customer that an item stands under."""

    report: str
    id: str
    name: str


class ReceivedItem(Struct, gc=False):
    owner: Owner
    name: str
    publisher: str
    platform: str
    id_types: tuple[str, ...]
    id_values: tuple[str, ...]
    slots: tuple[Slot, ...]
    counts: Sequence[int]


Cell = tuple[Slot, int]


def read_item(item: Element, owner: Owner) -> ReceivedItem:
    ids = [(text(each, "Type"), text(each, "Value")) for each in item.iterchildren("{*}ItemIdentifier")]
    names = [text(item, part) for part in ("ItemName", "ItemPublisher", "ItemPlatform")]
    return _item(owner, names, ids, _cells(item))


def read_item_2004(item: Element, owner: Owner) -> ReceivedItem:
    ids = [(kind, value) for kind in ("Print_ISSN", "Online_ISSN") if (value := attribute(item, kind.lower()))]
    name, publisher, platform = (attribute(item, part) for part in ("name", "publisher", "platform"))
    return _item(owner, [name or platform, publisher, platform], ids, _cells_2004(item))


def _item(owner: Owner, names: list[str], ids: list[tuple[str, str]], cells: Iterable[Cell]) -> ReceivedItem:
    name, publisher, platform = names
    types, values = zip(*ids, strict=True) if ids else ((), ())
    slots, counts = tuple(zip(*cells, strict=True)) or ((), ())
    packed = bytes(counts) if max(counts, default=0) < 256 else counts  # most items: an eighth of the memory for each
    return ReceivedItem(
        owner, name, sys.intern(publisher), sys.intern(platform), _shared(types), values, _shared(slots), packed
    )


@lru_cache(maxsize=256)
def _shared(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """One copy of what most items of a report have in common."""
    return value


def _cells(item: Element) -> Iterator[Cell]:
    """One flat pass in the schema's order is several times as fast as finding children."""
    begin = end = category = metric = year = ""
    for node in item.iter(*_PARTS):
        part = _part(str(node.tag))
        if part == "Count":
            yield _cell(node, _slot(begin, end, category, metric, year))
            metric = ""
        elif part == "MetricType":
            metric = node.text or ""
        elif part == "Begin":
            begin = node.text or ""
        elif part == "End":
            end = node.text or ""
        elif part == "Category":
            category = node.text or ""
        else:
            begin = end = category = ""
            year = _year(node) if node.keys() else ""


@lru_cache(maxsize=64)
def _part(tag: str) -> str:
    return tag.rpartition("}")[2]


def _cells_2004(item: Element) -> Iterator[Cell]:
    for node in item.iterchildren(*(f"{{*}}{name}" for name in _METRICS_2004)):
        category = local_name(node)
        metric = node.get("type") or _METRICS_2004[category]
        yield _cell(node, _slot(node.get("start", ""), node.get("end", ""), category, metric, ""))


def _cell(node: Element, slot: Slot | None) -> Cell:
    digits = (node.text or "").strip().removeprefix("+")
    if not (slot and digits.isdecimal() and len(digits) <= _DIGITS) or len(node):
        raise Unreadable(f"Line {node.sourceline}: expected a date, a MetricType and a whole Count.")
    return slot, int(digits)


def _year(performance: Element) -> str:
    year, first, last = (clean(performance.get(name, "")) for name in ("PubYr", "PubYrFrom", "PubYrTo"))
    if first and last:
        return first if first == last else f"{first}-{last}"
    return year or (first and f"from {first}") or (last and f"to {last}")


@lru_cache(maxsize=2**14)
def _slot(begin: str, end: str, category: str, metric: str, year: str) -> Slot | None:
    first, last_day, metric = Month.read(begin), read_day(end or begin, month_end=True), clean(metric)
    if not (first and metric):
        return None
    last = max(first, Month.of(last_day)) if last_day else first
    if last_day and last_day.day == 1 and last == first.plus(1):  # a month that ends as the next begins
        last = first
    # Before Release 4, sessions were counted under the same MetricTypes as searches.
    return Slot(first, last, f"{metric} (sessions)" if clean(category).lower() == "sessions" else metric, year)
