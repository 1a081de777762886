"""Decoding a report's items one at a time.

A tidy item of either release goes through a typed struct. The structs forbid unknown fields, so that
an item with "access_method" in lower case is mended and not misread. Only that item takes the slow path.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Raw, Struct

from sushi_bridge.counter import loose
from sushi_bridge.counter.mend import Names, identified, mend, month_of_period
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import clean
from sushi_bridge.model.usage import Count, Entry, Item, Row
from sushi_bridge.model.vocabulary import Release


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

    def entry(self, names: Names) -> Entry | None:
        name, ids = self.Title or self.Database, self.Item_ID
        if not name:
            return None
        item = Item(
            clean(name),
            names.repeated[self.Publisher or ""],
            names.repeated[self.Platform] or names.platform,
            ids.Print_ISSN and clean(ids.Print_ISSN).upper(),
            ids.Online_ISSN and clean(ids.Online_ISSN).upper(),
            ids.ISBN and names.isbn(clean(ids.ISBN)),
            ids.DOI and clean(ids.DOI),
            clean(ids.Proprietary),
        )
        return (item, self.Attribute_Performance) if item.name else None


class _Id5(_Tidy):
    Type: str
    Value: str


class _Period(_Tidy):
    Begin_Date: str
    End_Date: str


class _Instance(_Tidy):
    Metric_Type: str
    Count: Count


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
            if not month:
                return None
            for instance in performance.Instance:
                by_month = counts.setdefault(instance.Metric_Type, {})
                by_month[month] = by_month.get(month, 0) + instance.Count
        ids = [(each.Type, clean(each.Value)) for each in self.Item_ID]
        item = identified(clean(self.Title or self.Database), self.Publisher or "", self.Platform, ids, names)
        section = self.Section_Type or ""
        return item, [Row(counts, self.Data_Type, section, self.YOP, self.Access_Type, self.Access_Method)]


_DECODERS: dict[Release, msgspec.json.Decoder[_Item51] | msgspec.json.Decoder[_Item5]] = {
    "5.1": msgspec.json.Decoder(_Item51),
    "5": msgspec.json.Decoder(_Item5),
}


@dataclass(frozen=True)
class Entries:
    items: Sequence[Raw]
    release: Release
    platform: str  # for items that name none

    def __iter__(self) -> Iterator[Entry]:
        decode = _DECODERS[self.release].decode
        names = Names(self.platform)
        for number, raw in enumerate(self.items, 1):
            try:
                entry = decode(raw).entry(names)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                entry = None
            yield entry or mend(_decode_loosely(raw, number), names)


def _decode_loosely(raw: Raw, number: int) -> object:
    try:
        return loose.decode(raw)
    except RecursionError:
        raise Refusal(1000, loose.TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(1000, f"Item {number} of the report cannot be read: {error}.") from None
