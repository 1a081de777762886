"""Decoding a report's items, a few hundred at a time.

Tidy items of either release go through typed structs. The structs forbid unknown fields, so that an item with
"access_method" in lower case is mended and not misread. Only that item takes the slow path.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from types import GenericAlias
from typing import Generic, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from sushi_bridge.counter import loose
from sushi_bridge.counter.mend import Names, identified, is_month, mend, mend_by_platform, month_of_period
from sushi_bridge.model import usage
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import clean, clean_all
from sushi_bridge.model.usage import Entry, Header, Item, Row
from sushi_bridge.model.vocabulary import Release

T = TypeVar("T")

_DECODING_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Tidy(Struct, gc=False, forbid_unknown_fields=True):
    pass


class _Named(_Tidy, kw_only=True):
    Title: str = ""
    Database: str = ""
    Publisher: str | None = None
    Publisher_ID: Raw = Raw()
    Platform: str = ""


class _Ids51(_Tidy):
    Print_ISSN: str = ""
    Online_ISSN: str = ""
    ISBN: str = ""
    DOI: str = ""
    Proprietary: str = ""
    URI: str = ""


class _Item51(_Named):
    Attribute_Performance: list[Row]
    Item_ID: _Ids51 = msgspec.field(default_factory=_Ids51)


def _entries_51(tidy: Sequence[_Item51], names: Names) -> list[Entry | None]:
    """This works column by column, so that no Python code runs for a single item. A nameless one is left to mend."""

    def column(path: str) -> Iterator[str]:
        return map(attrgetter(path), tidy)

    items = map(
        Item,
        clean_all([each.Title or each.Database for each in tidy]),
        [names.repeated[each.Publisher or ""] for each in tidy],
        [names.repeated[each.Platform] or names.platform for each in tidy],
        map(str.upper, clean_all(list(column("Item_ID.Print_ISSN")))),
        map(str.upper, clean_all(list(column("Item_ID.Online_ISSN")))),
        *(clean_all(list(column(f"Item_ID.{kind}"))) for kind in ("ISBN", "DOI", "Proprietary")),
    )
    return [(item, each.Attribute_Performance) if item.name else None for item, each in zip(items, tidy, strict=True)]


class _Id5(_Tidy):
    Type: str
    Value: str


class _Period(_Tidy):
    Begin_Date: str
    End_Date: str


class _Instance(_Tidy):
    Metric_Type: str
    Count: usage.Count


class _Performance(_Tidy):
    Period: _Period
    Instance: list[_Instance]


class _Item5(_Named):
    Performance: list[_Performance]
    Item_ID: tuple[_Id5, ...] = ()
    Data_Type: str = ""
    Section_Type: str | None = None
    YOP: str = ""
    Access_Type: str = ""
    Access_Method: str = ""

    def entry(self, names: Names) -> Entry | None:
        counts: dict[str, dict[str, int]] = {}
        for performance in self.Performance:
            month = month_of_period(performance.Period.Begin_Date, performance.Period.End_Date)
            if not is_month(month):
                return None
            for instance in performance.Instance:
                by_month = counts.setdefault(instance.Metric_Type, {})
                by_month[month] = by_month.get(month, 0) + instance.Count
        ids = [(each.Type, clean(each.Value)) for each in self.Item_ID]
        item = identified(clean(self.Title or self.Database), self.Publisher or "", self.Platform, ids, names)
        section = self.Section_Type or ""
        return item, [Row(counts, self.Data_Type, section, self.YOP, self.Access_Type, self.Access_Method)]


def _entries_5(tidy: Sequence[_Item5], names: Names) -> list[Entry | None]:
    return [each.entry(names) for each in tidy]


class _TidyReader(Generic[T]):
    def __init__(self, kind: type[T], entries: Callable[[Sequence[T], Names], list[Entry | None]]) -> None:
        self._one = msgspec.json.Decoder(kind)
        self._all: msgspec.json.Decoder[list[T]] = msgspec.json.Decoder(GenericAlias(list, kind))
        self._entries = entries

    def read(self, window: bytes, names: Names) -> list[Entry | None]:
        """None stands for each item that is not tidy."""
        with suppress(*_DECODING_ERRORS):
            return self._entries(self._all.decode(b"".join([b"[", window, b"]"])), names)
        decoded = list(map(self._decode_one, loose.elements(window)))
        entries = iter(self._entries([each for each in decoded if each], names))
        return [next(entries) if each else None for each in decoded]

    def _decode_one(self, raw: Raw) -> T | None:
        try:
            return self._one.decode(raw)
        except _DECODING_ERRORS:
            return None


_READERS: dict[Release, _TidyReader[_Item51] | _TidyReader[_Item5]] = {
    "5.1": _TidyReader(_Item51, _entries_51),
    "5": _TidyReader(_Item5, _entries_5),
}


@dataclass(frozen=True)
class Batches:
    """The entries of Report_Items, in a batch for each window. A window holds items separated by commas."""

    windows: Sequence[bytes]
    release: Release
    header: Header

    def __iter__(self) -> Iterator[list[Entry]]:
        done = 0
        for window in self._windows_without_repeats():
            if entries := self._decode(window, done):
                yield entries
                done += len(entries)

    def _windows_without_repeats(self) -> Iterator[bytes]:
        """Some providers send their whole list twice, and it counts once."""
        first, kept = b"", None
        for number, window in enumerate(self.windows):
            first = first or next(map(bytes, loose.elements(window)), b"")
            if kept is None and first and window.rfind(first) > (-1 if number else window.find(first)):
                kept = self._items_kept()
            if kept is None:
                yield window
            else:
                yield b",".join(loose.elements(window)[: kept[number]])

    def _items_kept(self) -> list[int]:
        """For each window, how many of its items belong to the list's first occurrence."""
        hashes, starts = array("q"), []
        for window in self.windows:
            starts.append(len(hashes))
            hashes.extend(map(hash, map(bytes, loose.elements(window))))
        lengths = (length for length in range(1, len(hashes) + 1) if len(hashes) % length == 0)
        period = next(length for length in lengths if hashes[length:] == hashes[:-length])
        return [max(0, period - start) for start in starts]

    def _decode(self, window: bytes, done: int) -> list[Entry]:
        names = self._names()
        if self.header.report_id.startswith("IR"):
            values = (_decode_loosely(raw, number) for number, raw in enumerate(loose.elements(window), done + 1))
            return [entry for value in values for entry in mend_by_platform(value, names)]
        entries = _READERS[self.release].read(window, names)
        if all(entries):
            return cast(list[Entry], entries)
        numbered = enumerate(zip(entries, loose.elements(window), strict=True), done + 1)
        return [entry or mend(_decode_loosely(raw, number), names) for number, (entry, raw) in numbered]

    def _names(self) -> Names:
        header = self.header
        platforms = header.filters.get("Platform", frozenset())
        is_one_month = header.first_month and header.first_month == header.last_month
        return Names(min(platforms) if len(platforms) == 1 else "", str(header.first_month) if is_one_month else "")


def _decode_loosely(raw: Raw, number: int) -> object:
    try:
        return loose.decode(raw)
    except RecursionError:
        raise Refusal(1000, loose.TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(1000, f"Item {number} of the report cannot be read: {error}.") from None
