"""Records as a COUNTER Report or Standard View of either release, honouring filters and attributes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, lru_cache
from itertools import chain, groupby

from msgspec.json import encode

from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard.exceptions import EXPLAINED_IN_DATA, MESSAGES, severities
from sushi_bridge.standard.vocabulary import ATTRIBUTES, IN_RELEASE_5, Release
from sushi_bridge.tools.mock.usage import VENDOR, Usage, UsedItem, add_all

Json = dict[str, object]
Settings = dict[str, str | Sequence[str]]

# Filters that choose whole records. Each has one value.
RECORD_FILTERS = ("Platform", "Database", "Item_ID", "Author", "Item_Contributor")


@dataclass(frozen=True)
class Order:
    """One request for a report."""

    release: Release
    source: str
    customer: str
    months: MonthRange
    filters: Mapping[str, Sequence[str]]
    attributes: Sequence[str]
    switches: Mapping[str, str] = field(default_factory=dict)  # These are the other Report_Attributes.
    view: str = ""  # This is a Standard View's Report_ID.
    institution: str = "Demo University"
    always_shows_data_type: bool = True  # Release 5.1 demands this of a full report.
    end_day: date | None = None  # This is the header's End_Date, where that is not the end of the last month.
    period_end: date | None = None  # A Release 5 Period that ends in this month ends on this day.

    @cached_property
    def shown(self) -> set[str]:
        shown = set(self.attributes)
        if self.release not in standard.WITH_SECTIONS:
            shown.discard("Section_Type")
        if self.always_shows_data_type and not self.view:
            shown.update(standard.ALWAYS_SHOWN[self.release])
        return shown

    @cached_property
    def metrics(self) -> frozenset[str]:
        return frozenset(self.filters.get("Metric_Type") or standard.METRICS[self.source])

    @property
    def in_totals(self) -> bool:
        return self.switches.get("Granularity") == "Totals"

    @property
    def with_parents(self) -> bool:
        return self.view == "IR_A1" or self.switches.get("Include_Parent_Details") == "True"

    def word(self, value: str) -> str:
        if self.release == "5":
            return IN_RELEASE_5.get(value, value)
        return value

    def takes(self, attributes: Mapping[str, str]) -> bool:
        for name, allowed in self.filters.items():
            value = self.word(attributes.get(name, ""))
            if name == "YOP":
                if not any(_has_year(span, value) for span in allowed):
                    return False
            elif name in ATTRIBUTES and value not in allowed:
                return False
        return True


def _has_year(span: str, year: str) -> bool:
    """A list that was not split is no span of years, and matches none."""
    return span[:4] <= year <= span[-4:] and span.replace("-", "").isdigit()


def is_chosen(record: UsedItem, filters: Mapping[str, Sequence[str]]) -> bool:
    for name in RECORD_FILTERS:
        if name not in filters:
            continue
        own = [record.fields.get(name) or record.details.get("Authors", "")]
        if name == "Item_ID":
            own = list(record.ids.values())
        if {value.casefold() for value in own}.isdisjoint(value.casefold() for value in filters[name]):
            return False
    return True


def exception(release: Release, code: int, data: str = "") -> Json:
    fields: Json = {"Code": code}
    if release in standard.WITH_SEVERITY:
        fields["Severity"] = severities(code)[0]
    fields["Message"] = MESSAGES.get(code, "Notice from the mock")
    if data:
        fields["Data"] = data
    elif code in EXPLAINED_IN_DATA:
        fields["Data"] = "The scenario calls for it."
    return fields


def write_report(order: Order, records: Iterable[UsedItem], exceptions: Sequence[Json], today: date) -> Iterator[bytes]:
    yield b'{"Report_Header":%b,"Report_Items":[' % encode(_header(order, exceptions, today))
    items = ((record, item) for record in records for item in _items(order, record))
    if (order.release, order.source) == ("5.1", "IR"):
        groups = groupby(items, lambda pair: _parent(order, pair[0]))
        yield from _listed(_under_parent(parent, (item for _, item in group)) for parent, group in groups)
    else:
        yield from _listed([encode(item)] for _, item in items)
    yield b"]}"


def _listed(values: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    for number, chunks in enumerate(values):
        if number:
            yield b","
        yield from chunks


def _under_parent(parent: Json, items: Iterable[Json]) -> Iterable[bytes]:
    """In pieces: all items without a parent go in one list."""
    start = encode({**parent, "Items": []}).removesuffix(b"]}")
    return chain([start], _listed([encode(item)] for item in items), [b"]}"])


def _header(order: Order, exceptions: Sequence[Json], today: date) -> Json:
    report_id = order.view or order.source
    filters: Settings = {
        "Begin_Date": str(order.months.first.first_day),
        "End_Date": str(order.end_day or order.months.last.last_day),
        **order.filters,
    }
    filters |= {name: order.filters[name][0] for name in RECORD_FILTERS if name in order.filters}
    attributes: Settings = {}
    if order.attributes and not order.view:
        attributes["Attributes_To_Show"] = order.attributes
    attributes |= order.switches

    header: Json = {
        "Release": order.release,
        "Report_ID": report_id,
        "Report_Name": standard.KINDS[order.release][report_id].name,
        "Created": f"{today}T00:00:00Z",
        "Created_By": VENDOR,
        "Institution_Name": order.institution,
    }
    if order.release == "5":
        header["Customer_ID"] = order.customer
    else:
        header |= {"Institution_ID": {"Proprietary": [f"mock:{order.customer}"]}, "Registry_Record": ""}
    header["Report_Filters"] = _named(order, "Name", filters)
    if attributes:
        header["Report_Attributes"] = _named(order, "Name", attributes)
    if exceptions:
        header["Exceptions"] = exceptions
    return header


def _named(order: Order, key: str, values: Mapping[str, str | Sequence[str]]) -> object:
    """Release 5.1 writes named values as an object, and Release 5 as a list of pairs."""
    if order.release == "5.1":
        return values
    pairs = []
    for name, value in values.items():
        if not isinstance(value, str):
            value = "|".join(value)
        pairs.append({key: name, "Value": value})
    return pairs


def _items(order: Order, record: UsedItem) -> list[Json]:
    found = rows(order, record)
    if not found:
        return []
    item = {**record.fields, **_ids(order, record), **_details(order, record)}
    if order.release == "5.1":
        return [item | {"Attribute_Performance": [{**row.attributes, "Performance": row.counts} for row in found]}]
    if parent := _parent(order, record):
        item["Item_Parent"] = parent
    return [{**item, **row.attributes, "Performance": _periods(order, row)} for row in found]


def _ids(order: Order, record: UsedItem) -> Json:
    if not record.ids:
        return {}
    return {"Item_ID": _named(order, "Type", record.ids)}


def _details(order: Order, record: UsedItem) -> Json:
    details: Json = {}
    for name, value in record.details.items():
        if name not in order.shown:
            continue
        if (order.release, name) == ("5.1", "Authors"):
            details[name] = [{"Name": value}]
        elif order.release == "5.1":
            details[name] = value
        elif name == "Authors":
            details["Item_Contributors"] = [{"Type": "Author", "Name": value}]
        elif name == "Publication_Date":
            details["Item_Dates"] = _named(order, "Type", {name: value})
        else:
            details["Item_Attributes"] = _named(order, "Type", {name: value})
    return details


def _parent(order: Order, record: UsedItem) -> Json:
    if not (record.parent and order.with_parents):
        return {}
    parent = {standard.PARENT_NAME[order.release]: record.parent.fields["Title"], **_ids(order, record.parent)}
    if not order.view:
        parent["Data_Type"] = order.word(record.parent.usage[0].attributes["Data_Type"])
    return parent


def rows(order: Order, record: UsedItem) -> list[Usage]:
    """Filtered, and summed over the attributes that are not shown."""
    if not is_chosen(record, order.filters):
        return []
    sums = defaultdict[tuple[tuple[str, str], ...], dict[str, dict[str, int]]](dict)
    for attributes, counts in record.usage:
        if not order.metrics.isdisjoint(counts) and order.takes(attributes):
            key = tuple([(name, order.word(value)) for name, value in attributes.items() if name in order.shown])
            add_all(sums[key], counts, order.metrics)
    if order.in_totals:  # A total stands under the first month.
        for counts in sums.values():
            counts.update({metric: {str(order.months.first): sum(each.values())} for metric, each in counts.items()})
    return [Usage(dict(key), counts) for key, counts in sums.items() if counts]


def _periods(order: Order, row: Usage) -> list[Json]:
    instances = defaultdict[str, list[Json]](list)
    for metric, counts in row.counts.items():
        for month, count in counts.items():
            instances[month].append({"Metric_Type": metric, "Count": count})
    last = ""
    if order.in_totals:
        last = str(order.months.last)
    return [
        {"Period": _period(month, last or month, order.period_end), "Instance": instances[month]}
        for month in sorted(instances)
    ]


@lru_cache(maxsize=1024)
def _period(first: str, last: str, early_end: date | None) -> Json:
    end = Month.stored(last).last_day
    if early_end and Month.of(early_end) == Month.of(end):
        end = early_end
    return {"Begin_Date": f"{first}-01", "End_Date": str(end)}
