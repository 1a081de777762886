"""The rules for the items of a report of Release 5 or 5.1, whatever its format."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

from sushi_bridge.model.months import Month
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard import vocabulary
from sushi_bridge.standard.vocabulary import ATTRIBUTES, ID_COLUMNS, TITLE_METRICS, words
from sushi_bridge.tools.check.findings import Fault
from sushi_bridge.tools.check.headers import ReportHeader, admits
from sushi_bridge.tools.check.messages import ParsedMessage
from sushi_bridge.tools.check.sums import (
    KeptRow,
    MetricCounts,
    MetricPair,
    RowSorter,
    add_up,
    judge_pairs,
    metric_pairs,
)
from sushi_bridge.tools.check.values import Elements, is_custom, judge_values

Attributes = tuple[tuple[str, str], ...]

_MONTH = re.compile(r"(?!0000)[0-9]{4}-(0[1-9]|1[0-2])")
_MOST_AUTHORS = 3
_attributes_of = attrgetter("attributes")
_TEXT_FILTERS = ("Platform", "Database", "Item_ID")
_IDENTIFIERS = (*ID_COLUMNS, "Linking_ISSN")
_OWN_IDENTIFIERS = words("DOI Proprietary_ID URI")  # An item's ISSN or ISBN may be its parent's.
# These elements have no column of their own, and are allowed wherever the other one is.
_BESIDE = {"Authors": "Author_ID", "Print_ISSN": "Linking_ISSN"}


class ItemRow(NamedTuple):
    """An item's counts for one set of attributes, or those of one of its components."""

    place: str
    attributes: Attributes
    counts: MetricCounts
    component: Elements = ()


class ItemJudge:
    """A reader gives it each item and parent in a `with` block. Leaving the block judges them together."""

    def __init__(self, header: ReportHeader, message: ParsedMessage) -> None:
        self._header, self._message, self._log = header, message, message.log
        self._subject = standard.SUBJECTS[header.source]
        self._allowed = standard.allowed_values(header.release, header.source)
        self.data_types = self._allowed["Data_Type"]
        self._elements = _allowed_elements(header)
        self._may_split = header.release == "5" or header.is_tabular
        self._text_filters = {name: values for name, values in header.stated_filters if name in _TEXT_FILTERS}
        self._months: set[str] = set()
        self._pairs: list[MetricPair] = []  # These two are known only when all rows have been read.
        self._section_pairs: list[MetricPair] = []
        # A report has few kinds of row and of item, so each kind is judged once.
        self._row_faults = lru_cache(4096)(lambda *kind: list(self._judge_row(*kind)))
        self._name_faults = lru_cache(256)(lambda *kind: list(self._judge_names(*kind)))

    def __enter__(self) -> Self:
        self._sorter = RowSorter()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._finish()
        finally:
            self._sorter.close()

    def add_item(self, place: str, elements: Elements, rows: Sequence[ItemRow], parent: Elements = ()) -> None:
        """`parent` only tells one parent from another here. `add_parent` judges it."""
        named = dict(elements)
        name = named.get(self._subject, "")
        self._judge_elements(place, elements, "", needs_identifier=self._subject in ("Title", "Item") and not name)
        if self._text_filters:
            self._log.add_all(self._judge_text_filters(named), place)
        if "Parent_Data_Type" in self._header.filters and not parent:
            self._log.add("parent", f'"{name}" has no parent, though this view is of articles in journals', place)
        if not rows:
            self._log.add("zero-count", f'"{name}" has no counts', place)
        self._message.first_item = self._message.first_item or elements

        item, parent_key = _as_key(elements), ""
        if parent:
            parent_key = _as_key(parent)
            if _OWN_IDENTIFIERS.isdisjoint(named):  # Section 7.3 then identifies an item by its name and its parent.
                item += parent_key
        for row in rows:
            self._add_row(row, item, name, place, parent_key)
            if self._message.totals is not None:
                parent_type = [pair for pair in parent if pair[0] == "Parent_Data_Type"]
                self._message.totals.add(name, [*row.attributes, *parent_type], row.counts)

    def add_parent(self, place: str, parent: Elements, item_types: Collection[str]) -> None:
        if not self._may_split:  # It is kept as a row without counts, which shows whether it comes again.
            name = dict(parent).get("Parent_Title", "The list of items without a parent")
            self._sorter.add(KeptRow(item=f"parent {_as_key(parent)}", name=name, place=place))
        if not parent:
            return
        self._judge_elements(place, parent, "Parent_", needs_identifier=True)
        if "Parent_Data_Type" not in self._elements:
            return
        parent_type = dict(parent).get("Parent_Data_Type")
        if parent_type is None:
            self._log.add("parent", "The parent has no Data_Type", place)
        elif (self._header.release, parent_type) == ("5", "Unspecified"):
            self._log.add("validator-differs", "The parent's Data_Type is Unspecified", place)
        elif self._header.release == "5.1":
            for item_type in sorted(self.data_types.intersection(item_types)):
                allowed = standard.PARENT_TYPES.get(item_type, ["no parent"])
                if parent_type not in allowed:
                    reason = f"An item of Data_Type {item_type} is under a {parent_type}"
                    self._log.add("parent", f"{reason}; expected {' or '.join(allowed)}", place)

    def _judge_elements(self, place: str, elements: Elements, prefix: str, *, needs_identifier: bool) -> None:
        self._log.add_all(judge_values(elements, self._header.release), place)
        names = tuple([name for name, _ in elements])
        self._log.add_all(self._name_faults(names, prefix, needs_identifier), place)

    def _judge_names(self, names: Sequence[str], prefix: str, needs_identifier: bool) -> Iterator[Fault]:
        times = Counter(names)
        yield from self._judge_unasked(times)
        identifiers = [prefix + name for name in _IDENTIFIERS if prefix + name in times]
        if needs_identifier and not identifiers:
            yield "no-identifier", f"The {prefix.rstrip('_').lower() or 'item without a name'} has no identifier"
        for name in (*identifiers, f"{prefix}Publication_Date", f"{prefix}Article_Version"):
            if times[name] > 1:
                yield "identifier", f"{name} has {times[name]} values"
        if times[f"{prefix}Authors"] > _MOST_AUTHORS:
            yield "many-authors", f"{prefix}Authors has {times[f'{prefix}Authors']} names"
        if prefix == "Component_" and "Component_Data_Type" not in times:
            yield "shown-elements", "The component has no Data_Type"

    def _judge_unasked(self, names: Iterable[str]) -> Iterator[Fault]:
        if not self._header.has_settings:
            return
        if unasked := [name for name in names if name not in self._elements]:
            yield "shown-elements", f"{', '.join(unasked)} does not belong in {self._header.report_id} with this header"

    def _judge_text_filters(self, named: dict[str, str]) -> Iterator[Fault]:
        filters = self._text_filters
        if "Platform" in filters and named.get("Platform") != "|".join(filters["Platform"]):
            yield "validator-differs", "Platform is not the same as in the header's filter"
        if "Database" in filters and named.get("Database", "").lower() != "|".join(filters["Database"]).lower():
            yield "outside-filter", f'"{named.get("Database")}" is not the Database of the filter'
        # In an Item Report the identifier may be that of a parent, which the report need not show.
        if "Item_ID" in filters and self._header.source == "TR":
            wanted = "|".join(filters["Item_ID"]).lower().replace("-", "")
            own = [named[name].lower().replace("-", "") for name in _IDENTIFIERS if name in named]
            if not any(each in wanted or each.endswith(f":{wanted}") for each in own):
                yield "outside-filter", f'"{named.get("Title")}" lacks the Item_ID of the filter'

    def _add_row(self, row: ItemRow, item: str, name: str, item_place: str, parent: str) -> None:
        self._log.add_all(self._row_faults(row.attributes, tuple(row.counts), bool(row.component)), row.place)
        if row.component:
            self._judge_elements(row.place, row.component, "Component_", needs_identifier=True)
        for metric, by_month in row.counts.items():
            if not self._months.issuperset(by_month):
                self._add_months(by_month, row.place)
            if not (by_month and all(by_month.values())):
                self._log.add("zero-count", f'"{name}" has {metric} with a zero or with no count', row.place)
                row.counts[metric] = {month: count for month, count in by_month.items() if count}
        attributes, section, part, data_type = _split_attributes(row.attributes)
        if row.component:
            part += _as_key(row.component)
        part += parent  # Rows under different parents must not be merged, or the difference would be lost.
        kept = KeptRow(
            item=item,
            attributes=attributes,
            section=section,
            part=part,
            counts=row.counts,
            name=name,
            place=row.place,
            item_place=item_place,
            data_type=data_type,
            parent=parent,
        )
        self._sorter.add(kept)

    def _add_months(self, months: Iterable[str], place: str) -> None:
        for month in months:
            if _MONTH.fullmatch(month):
                self._months.add(month)
            else:
                self._log.add("whole-months", f'There is a count for "{month}"; expected a month as yyyy-mm', place)

    def _judge_row(self, attributes: Attributes, metrics: Sequence[str], is_component: bool) -> Iterator[Fault]:
        row = dict(attributes)
        for name, value in (*attributes, *(("Metric_Type", metric) for metric in metrics)):
            yield from self._judge_attribute(name, value)
        yield from self._judge_unasked(row)
        known = [metric for metric in metrics if metric in self._allowed["Metric_Type"]]
        if self._header.has_settings:
            yield from self._judge_missing(row, known)
            yield from self._judge_components(known, is_component)
        if row.get("Data_Type") in self.data_types:
            yield from self._judge_data_type(row["Data_Type"], known)
        if row.get("Section_Type") in ("Book", "Chapter") and row.get("Data_Type") in vocabulary.SERIAL_TYPES:
            yield "section-type", f"A {row['Data_Type']} has the Section_Type {row['Section_Type']}"

    def _judge_attribute(self, name: str, value: str) -> Iterator[Fault]:
        header = self._header
        wanted = header.filters.get(name)
        if name not in self._allowed:
            yield from judge_values([(name, value)], header.release)
        elif name != "YOP" and is_custom(value):
            if header.has_settings and value not in (wanted or ()):
                yield "custom-value", f"{name} is {value}, which no filter in the header asks for"
            return
        elif value not in self._allowed[name]:
            yield "unknown-value", f'{name} is "{value}", which {header.source} of Release {header.release} lacks'
            return
        if wanted and not admits(name, wanted, value):
            yield "outside-filter", f"{name} is {value}, but the filter is {name}={'|'.join(wanted)}"
        if (name, value) == ("Data_Type", "Unspecified"):
            yield "unspecified", "Data_Type is Unspecified"

    def _judge_missing(self, row: dict[str, str], metrics: Sequence[str]) -> Iterator[Fault]:
        """Each attribute that is asked for has a value, but two of them apply only to some metrics."""
        for name in ATTRIBUTES:
            if name in self._elements and name not in row and name != "Section_Type":
                yield "shown-elements", f"{name} is missing, though {self._header.report_id} with this header has it"
        for name in self._header.extensions:
            if name in standard.EXTENSIONS and name not in row:
                yield "validator-differs", f"{name} is asked for, but has no value"
        for metric in metrics:
            if "Section_Type" in self._elements and ("Section_Type" in row) == (metric in TITLE_METRICS):
                yield "section-type", f"{metric} has {_with('Section_Type', row)}"
                break
            if "Format" in self._elements and ("Format" in row) != (metric == "Total_Item_Requests"):
                yield "format-metric", f"{metric} has {_with('Format', row)}"
                break

    def _judge_components(self, metrics: Sequence[str], is_component: bool) -> Iterator[Fault]:
        of_components = standard.COMPONENT_METRICS[self._header.release]
        for metric in metrics:
            if is_component and metric not in of_components:
                yield "component-metric", f"A component has {metric}"
            elif not is_component and metric in of_components and "Component_Title" in self._elements:
                yield "beside-components", f"The item itself has {metric}"

    def _judge_data_type(self, data_type: str, metrics: Sequence[str]) -> Iterator[Fault]:
        release, source = self._header.release, self._header.source
        is_database = data_type in vocabulary.DATABASE_TYPES[release]
        for metric in metrics:
            if metric in TITLE_METRICS:
                fits = data_type in vocabulary.BOOK_TYPES
            elif metric == "Searches_Platform" or data_type == "Platform":
                fits = (metric, data_type) == ("Searches_Platform", "Platform")
            elif source == "DR" and metric in vocabulary.DENIALS | vocabulary.DATABASE_SEARCHES:
                fits = is_database
            else:
                fits = release == "5" or not is_database  # Release 5 has no other Data_Type for some databases' items.
            if not fits:
                yield "metric-data-type", f"{metric} is counted for the Data_Type {data_type}"

    def _finish(self) -> None:
        header = self._header
        self._message.months.update(map(Month.stored, self._months))
        metrics = set(header.filters.get("Metric_Type") or standard.METRICS[header.source])
        if "Section_Type" in header.filters:  # A title has no section, so this filter may drop its metrics.
            metrics -= TITLE_METRICS
        # Counts that could not be read, or that a filter has dropped, would look like missing partners.
        if not self._message.is_well_formed or "Format" in header.filters:
            metrics.clear()
        self._pairs = metric_pairs(metrics)
        self._section_pairs = metric_pairs(metrics - TITLE_METRICS)
        for _, rows in groupby(self._sorter.merged(self._log, may_split=self._may_split), attrgetter("item")):
            self._judge_item(rows)

    def _judge_item(self, rows: Iterable[KeptRow]) -> None:
        first = None
        data_types: set[str] = set()
        has_requests = False
        for _, group in groupby(rows, _attributes_of):
            alike = list(group)
            first = first or alike[0]
            if self._pairs:
                self._judge_sums(alike)
            for row in alike:
                if row.parent != first.parent:
                    self._log.add("parent", f'"{row.name}" has another parent at {first.item_place}', row.item_place)
                elif row.item_place != first.item_place and not self._may_split:
                    self._log.add("split-item", f'"{row.name}" is here and at {first.item_place}', row.item_place)
                if row.data_type in self.data_types:
                    data_types.add(row.data_type)
                has_requests = has_requests or "Total_Item_Requests" in row.counts
        if first is None or len(data_types) < 2 or self._header.release == "5":
            return
        if reason := _judge_mix(self._header.source, data_types, has_requests):
            self._log.add("mixed-data-types", f'"{first.name}" {reason}', first.item_place)

    def _judge_sums(self, rows: Sequence[KeptRow]) -> None:
        """Of the rows that differ only in their section, format or component."""
        first = rows[0]
        is_book = first.data_type in vocabulary.BOOK_TYPES
        if not first.data_type and "Data_Type" in self._header.filters:
            is_book = vocabulary.BOOK_TYPES.issuperset(self._header.filters["Data_Type"])
        fault = judge_pairs(add_up(rows), self._pairs, is_book=is_book)
        sections = [row for row in rows if row.section]
        if sections and sections[0].section != sections[-1].section:
            for _, alike in groupby(sections, attrgetter("section")):
                fault = fault or judge_pairs(add_up(list(alike)), self._section_pairs, is_book=is_book)
        if fault:
            self._log.add(fault[0], f'"{first.name}" has {fault[1]}', first.place)


def _allowed_elements(header: ReportHeader) -> set[str]:
    names = {*header.columns, *header.extensions}
    for prefix in ("", "Parent_", "Component_"):
        if f"{prefix}Proprietary_ID" in names and not header.is_tabular:  # The API allows every kind in any Item_ID.
            names.update(prefix + name for name in ID_COLUMNS)
        names.update(prefix + beside for name, beside in _BESIDE.items() if prefix + name in names)
    if "Component_Title" in names:
        names.add("Component_Article_Version")  # The API has it, though the tables do not.
    return names


def _as_key(elements: Elements) -> str:
    """The same for the same elements, in any order and letter case."""
    return "\x1f".join(map("=".join, sorted(elements))).lower()


@lru_cache(4096)
def _split_attributes(attributes: Attributes) -> tuple[str, str, str, str]:
    """The key of the attributes that no metric is counted across, then Section_Type, Format and Data_Type."""
    row = dict(attributes)
    section, part = row.pop("Section_Type", ""), row.pop("Format", "")
    return _as_key(list(row.items())), section, part, row.get("Data_Type", "")


def _with(name: str, row: dict[str, str]) -> str:
    if name in row:
        return f"the {name} {row[name]}"
    return f"no {name}"


def _judge_mix(source: str, data_types: set[str], has_requests: bool) -> str:
    """What is wrong with these Data_Types for one item of Release 5.1."""
    kinds = sorted(data_types & vocabulary.DATABASE_TYPES["5.1"])
    if source in ("TR", "IR") or len(kinds) > 1:
        return f"has the Data_Types {' and '.join(kinds or sorted(data_types))}"
    if not kinds:
        return ""
    if foreign := data_types & standard.NOT_IN_DATABASE[kinds[0]]:
        return f"is a {kinds[0]}, but has content of the Data_Type {min(foreign)}"
    if kinds == ["Database_AI"] and has_requests:
        return "is a Database_AI, which holds no full text, but has requests"
    return ""
