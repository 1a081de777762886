"""A seeded body of usage. A count depends on its item, attributes and month, and never on the range asked."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from sushi_bridge.model.months import Month

PLATFORM = "Mock Platform"

_PUBLISHERS = ("Alder & Finch", "Presses du Méridien", "Northgate University Press", "Verlag Brückner")
_SUBJECTS = (
    *("Marine Ecology", "Applied Optics", "Medieval Studies", "Soil Science", "Économie Rurale"),
    *("Fluid Mechanics", "Public Health", "材料科学", "Linguistics", "Топология", "Law & Society"),
)
_DENIALS = ("Limit_Exceeded", "No_License")
_FORMS = {
    "Journal": ("Journal of {}", "{} Letters", "Annals of {}", "{}: Theory and Practice"),
    "Book": ("A Handbook of {}", "Introducing {}", "Essays in {}"),
    "Database": ("{} Abstracts", "{} Online"),
}


class Usage(NamedTuple):
    """Counts by metric and month, for one set of attributes. Attributes are in Release 5.1's words."""

    attributes: Mapping[str, str]
    counts: Mapping[str, Mapping[str, int]]


class Record(NamedTuple):
    """A title, database or platform with its usage."""

    fields: Mapping[str, str]
    ids: Mapping[str, str]
    usage: Sequence[Usage]


@dataclass(frozen=True)
class Library:
    """What one customer used."""

    journals: int = 12
    books: int = 8
    databases: int = 3
    seed: int = 1

    def records(self, source: str, months: Sequence[Month]) -> Iterator[Record]:
        keys = list(map(str, months))
        if source == "TR":
            yield from (self._journal(number, keys) for number in range(self.journals))
            yield from (self._book(number, keys) for number in range(self.books))
        elif source == "DR":
            yield from (self._database(number, keys) for number in range(self.databases))
        else:
            yield self._platform(months)

    def _journal(self, number: int, months: list[str]) -> Record:
        key, chance = self._chance("Journal", number)
        scale = int(chance.paretovariate(1.5) * 12)
        years = chance.sample([f"{year:04}" for year in (1, 1988, 1996, *range(2012, 2020))], 2)
        kinds = [(year, "Controlled", "Regular") for year in years]
        kinds += [(years[0], "Open", "Regular")] if number % 3 == 0 else []
        kinds += [(years[0], "Controlled", "TDM")] if number % 5 == 1 else []
        usage = [_title_usage(key, "Journal", "Article", *kind, scale, months) for kind in kinds]
        ids = {"Print_ISSN": _issn(2 * number), "Online_ISSN": _issn(2 * number + 1)}
        return _record("Title", "Journal", number, chance, ids | {"DOI": f"10.5555/j{number}"}, usage)

    def _book(self, number: int, months: list[str]) -> Record:
        key, chance = self._chance("Book", number)
        section = "Book" if number % 4 == 3 else "Chapter"
        kind = (str(chance.randint(1995, 2019)), "Controlled", "Regular")
        usage = _title_usage(key, "Book", section, *kind, chance.randint(4, 40), months)
        # Unique_Title metrics belong to no section.
        whole = {name: value for name, value in usage.attributes.items() if name != "Section_Type"}
        titles = {month: (count + 2) // 3 for month, count in usage.counts["Total_Item_Requests"].items()}
        by_title = Usage(whole, {"Unique_Title_Investigations": titles, "Unique_Title_Requests": titles})
        return _record("Title", "Book", number, chance, {"ISBN": _isbn(number)}, [usage, by_title])

    def _database(self, number: int, months: list[str]) -> Record:
        key, chance = self._chance("Database", number)
        scales = {"Searches_Regular": 900, "Searches_Automated": 2000, "Searches_Federated": 150}
        searches = {metric: _draw(f"{key}{metric}", scale, months) for metric, scale in scales.items()}
        usage = [Usage(_regular("Database_Aggregated"), searches | _denials(key, months))]
        for data_type in ("Journal", "Book", "Audiovisual", "Image", "Sound")[: 2 + 3 * (number % 2)]:
            usage.append(Usage(_regular(data_type), _item_counts(f"{key}{data_type}", 300, months)))
        return _record("Database", "Database", number, chance, {}, usage)

    def _platform(self, months: Sequence[Month]) -> Record:
        drawn = _draw(f"{self.seed}/PR", 4000, list(map(str, months)))
        searches = Usage(_regular("Platform"), {"Searches_Platform": drawn})
        titles = [usage for record in self.records("TR", months) for usage in record.usage]
        wanted = ("Data_Type", "Access_Method")
        content = [
            Usage(
                {name: usage.attributes[name] for name in wanted},
                {metric: counts for metric, counts in usage.counts.items() if metric not in _DENIALS},
            )
            for usage in titles
        ]
        return Record({"Platform": PLATFORM}, {}, [searches, *content])

    def _chance(self, kind: str, number: int) -> tuple[str, random.Random]:
        key = f"{self.seed}/{kind}/{number}/"
        return key, random.Random(crc32(key.encode()))


def _regular(data_type: str) -> dict[str, str]:
    return {"Data_Type": data_type, "Access_Method": "Regular"}


def _record(
    name_field: str, kind: str, number: int, chance: random.Random, ids: dict[str, str], usage: list[Usage]
) -> Record:
    series, place = divmod(number, len(_SUBJECTS) * len(_FORMS[kind]))
    name = _FORMS[kind][place % len(_FORMS[kind])].format(_SUBJECTS[place % len(_SUBJECTS)])
    fields = {
        name_field: f"{name} {series + 1}" if series else name,
        "Publisher": chance.choice(_PUBLISHERS),
        "Platform": PLATFORM,
    }
    return Record(fields, ids | {"Proprietary": f"mock:{kind[0]}{number}"}, usage)


def _title_usage(
    key: str, data_type: str, section: str, year: str, access: str, method: str, scale: int, months: list[str]
) -> Usage:
    attributes = {
        "Data_Type": data_type,
        "Section_Type": section,
        "YOP": year,
        "Access_Type": access,
        "Access_Method": method,
    }
    key = f"{key}{year}{access}{method}"
    denials = _denials(key, months) if (access, method) == ("Controlled", "Regular") else {}
    return Usage(attributes, _item_counts(key, scale, months) | denials)


def _item_counts(key: str, scale: int, months: list[str]) -> dict[str, dict[str, int]]:
    requests = _draw(key, scale, months)
    return {
        "Total_Item_Investigations": {month: count * 5 // 3 for month, count in requests.items()},
        "Total_Item_Requests": requests,
        "Unique_Item_Investigations": {month: count * 4 // 3 for month, count in requests.items()},
        "Unique_Item_Requests": {month: (count * 3 + 3) // 4 for month, count in requests.items()},
    }


def _denials(key: str, months: list[str]) -> dict[str, dict[str, int]]:
    return {metric: _draw(f"{key}{metric}", 3, months) for metric in _DENIALS}


def _draw(key: str, scale: int, months: list[str]) -> dict[str, int]:
    """Up to `scale` a month. Months without usage are left out, as the Code demands."""
    start = crc32(key.encode())
    # CRC is linear, so neighbouring months would differ by the same bits without the multiplication.
    drawn = ((month, (crc32(month.encode(), start) * 2654435761 >> 24) % (scale + 1)) for month in months)
    return {month: count for month, count in drawn if count}


def _issn(number: int) -> str:
    digits = f"{7_000_000 + number}"
    check = -sum(int(digit) * weight for digit, weight in zip(digits, range(8, 1, -1), strict=True)) % 11
    return f"{digits[:4]}-{digits[4:]}{'X' if check == 10 else check}"


def _isbn(number: int) -> str:
    digits = f"9798{number:08}"
    check = -sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10
    return f"979-8-{digits[4:8]}-{digits[8:]}-{check}"
