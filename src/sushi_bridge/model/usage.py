"""Usage as a provider sends it (Reply), and as a client gets it (Answer)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from sushi_bridge.model import limits
from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import Notice, ProviderException
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import Filters, ReportRequest
from sushi_bridge.model.vocabulary import Release

Count = Annotated[int, Meta(ge=0, le=limits.COUNT)]

if TYPE_CHECKING:
    MonthKey = str
else:
    # As a Literal, msgspec checks "2025-03" in C and allocates no string for it.
    MonthKey = Literal[tuple(f"{year}-{month:02}" for year in range(2000, 2100) for month in range(1, 13))]


class Item(Struct, frozen=True, gc=False, cache_hash=True):
    """A title, database or platform. Equal items are one item; all its text is clean."""

    name: str
    publisher: str = ""
    platform: str = ""
    print_issn: str = ""
    online_issn: str = ""
    isbn: str = ""
    doi: str = ""
    proprietary: str = ""
    more_ids: tuple[tuple[str, str], ...] = ()  # (field, value) where a type occurs again


class Row(Struct, gc=False, forbid_unknown_fields=True):
    """An item's counts by metric and month. Its shape is Release 5.1's, so msgspec fills it directly."""

    Performance: dict[str, dict[MonthKey, Count]]
    Data_Type: str = ""
    Section_Type: str = ""
    YOP: str = ""
    Access_Type: str = ""
    Access_Method: str = ""


class DamagedRow(Row):
    """A row with counts that could not be read: each as (metric, month), with "" for what is unknown."""

    lost: Sequence[tuple[str, str]] = ()


Entry = tuple[Item, Sequence[Row]]


@dataclass(frozen=True)
class Header:
    report_id: str = ""
    filters: Filters = field(default_factory=dict)
    first_month: Month | None = None
    last_month: Month | None = None
    totals_only: bool = False
    created: date | None = None
    created_by: str = ""
    customer_id: str = ""
    institution: str = ""


@dataclass(frozen=True)
class Member:
    customer_id: str
    name: str
    requestor_id: str = field(default="", repr=False)


@dataclass(frozen=True)
class Reply:
    """One reply of a provider. Its entries are decoded as they are read, and may raise Refusal."""

    status: int = 200
    release: Release = "5.1"
    header: Header | None = None  # None where the reply holds no report
    exceptions: Sequence[ProviderException] = ()
    entries: Iterable[Entry] = ()
    members: Sequence[Member] = ()
    problem: str = ""  # why there is neither a report nor an exception
    broken: bool = False  # it began as JSON, but is cut off or malformed


class Line(Struct, gc=False):
    """One item's counts: month after month, each with the report's metrics. None is not written."""

    item: Item
    data_type: str
    year: str  # of publication, in JR5; there an item's lines follow each other
    counts: tuple[int | None, ...]

    def without_zeros(self) -> "Line":
        return Line(self.item, self.data_type, self.year, tuple([count or None for count in self.counts]))


@dataclass(frozen=True)
class Customer:
    id: str
    name: str
    months: Sequence[Month]
    metrics: Sequence[str]
    lines: Sequence[Line]


@dataclass(frozen=True)
class Report:
    title: str
    vendor: str
    customers: Sequence[Customer]
    consortium: str = ""  # its name, where the customers are its members
    fetched_at: float = 0  # when the provider sent it, if that is known


@dataclass(frozen=True)
class Answer:
    """A report with any number of warnings, or exactly one notice and no report."""

    request: ReportRequest
    notices: Sequence[Notice]
    report: Report | None = None
    profiles: frozenset[Profile] = frozenset()

    def without(self, secrets: Sequence[str]) -> "Answer":
        return replace(self, notices=[notice.without(secrets) for notice in self.notices])
