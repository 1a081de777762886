"""Records as a COUNTER Report of either release, honouring filters and attributes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import chain

import msgspec

from sushi_bridge.mock.usage import Record, Usage
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import MESSAGES
from sushi_bridge.model.vocabulary import ATTRIBUTES, Release

Json = dict[str, object]

_NAMES = {"TR": "Title", "DR": "Database", "PR": "Platform"}
_IN_RELEASE_5 = {
    "Open": "OA_Gold",
    "Database_Aggregated": "Database",
    **dict.fromkeys(("Audiovisual", "Image", "Sound"), "Multimedia"),
}


@dataclass(frozen=True)
class Order:
    """One request for a report."""

    release: Release
    source: str
    customer: str
    months: MonthRange
    filters: Mapping[str, Sequence[str]]
    attributes: Sequence[str]

    def takes(self, name: str, value: str) -> bool:
        allowed = self.filters.get(name)
        if allowed and name == "YOP":
            return any(span[:4] <= value <= span[-4:] for span in allowed)
        return not allowed or value in allowed


def exception(release: Release, code: int, data: str = "") -> Json:
    severity = {"Severity": "Error" if 2000 <= code <= 3030 else "Warning"} if release == "5" else {}
    message = MESSAGES.get(code, "Notice from the mock")
    return {"Code": code, **severity, "Message": message, **({"Data": data} if data else {})}


def write_report(order: Order, records: Iterable[Record], exceptions: Sequence[Json], today: date) -> Iterator[bytes]:
    items = (item for record in records for item in _items(order, record))
    first = next(items, None)
    if first is None and not exceptions:
        exceptions = [exception(order.release, 3030)]
    yield b'{"Report_Header":%b,"Report_Items":[' % msgspec.json.encode(_header(order, exceptions, today))
    for number, item in enumerate(chain([first], items) if first else ()):
        yield (b"," if number else b"") + msgspec.json.encode(item)
    yield b"]}"


def _header(order: Order, exceptions: Sequence[Json], today: date) -> Json:
    dates = {"Begin_Date": str(order.months.first.first_day), "End_Date": str(order.months.last.last_day)}
    shown = {"Attributes_To_Show": order.attributes} if order.attributes else {}
    header: Json = {
        "Release": order.release,
        "Report_ID": order.source,
        "Created": f"{today}T00:00:00Z",
        "Created_By": "Mock Provider",
        "Institution_Name": "Demo University",
    }
    if order.release == "5":
        filters = {**{name: [day] for name, day in dates.items()}, **order.filters}
        header |= {
            "Report_Name": f"{_NAMES[order.source]} Master Report",
            "Customer_ID": order.customer,
            "Report_Filters": _name_value_list(filters),
            "Report_Attributes": _name_value_list(shown),
        }
    else:
        header |= {
            "Report_Name": f"{_NAMES[order.source]} Report",
            "Institution_ID": {"Proprietary": [f"mock:{order.customer}"]},
            "Registry_Record": "",
            "Report_Filters": {**dates, **order.filters},
            **({"Report_Attributes": shown} if shown else {}),
        }
    return header | ({"Exceptions": exceptions} if exceptions else {})


def _name_value_list(values: Mapping[str, Sequence[str]]) -> list[Json]:
    return [{"Name": name, "Value": "|".join(value)} for name, value in values.items()]


def _items(order: Order, record: Record) -> Iterator[Json]:
    rows = _rows(order, record.usage)
    if order.release == "5":
        ids = {"Item_ID": [{"Type": kind, "Value": value} for kind, value in record.ids.items()]}
        for row in rows:
            yield {
                **record.fields,
                **(ids if record.ids else {}),
                **row.attributes,
                "Performance": _periods(row),
            }
    elif rows:
        performance = [{**row.attributes, "Performance": row.counts} for row in rows]
        yield {
            **record.fields,
            **({"Item_ID": record.ids} if record.ids else {}),
            "Attribute_Performance": performance,
        }


def _rows(order: Order, usages: Iterable[Usage]) -> list[Usage]:
    """Filtered, and summed over the attributes that are not shown."""
    shown = {*order.attributes, "Data_Type"} - {"Section_Type"} if order.release == "5.1" else order.attributes
    sums = defaultdict[tuple[tuple[str, str], ...], defaultdict[str, Counter[str]]](lambda: defaultdict(Counter))
    for usage in usages:
        attributes = dict(usage.attributes)
        if order.release == "5":
            attributes = {name: _IN_RELEASE_5.get(value, value) for name, value in attributes.items()}
        if all(order.takes(name, attributes.get(name, "")) for name in ATTRIBUTES):
            key = tuple((name, value) for name, value in attributes.items() if name in shown)
            for metric, counts in usage.counts.items():
                if counts and order.takes("Metric_Type", metric):
                    sums[key][metric].update(counts)
    return [Usage(dict(key), counts) for key, counts in sums.items()]


def _periods(row: Usage) -> list[Json]:
    instances = defaultdict[str, list[Json]](list)
    for metric, counts in row.counts.items():
        for month, count in counts.items():
            instances[month].append({"Metric_Type": metric, "Count": count})
    return [{"Period": _period(month), "Instance": instances[month]} for month in sorted(instances)]


@cache
def _period(key: str) -> Json:
    month = Month(*map(int, key.split("-")))
    return {"Begin_Date": str(month.first_day), "End_Date": str(month.last_day)}
