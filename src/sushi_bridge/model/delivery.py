"""What is known of a provider's replies without reading their blocks. The archive stores it in this form."""

from collections.abc import Sequence

from msgspec import Struct

from sushi_bridge.model.blocks import CountKind
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.model.request import Filters, Query
from sushi_bridge.standard.vocabulary import Release


class Scope(Struct, frozen=True):
    """What a reply says about the rows that it holds."""

    report_id: str
    release: Release  # by the reply's shape
    filters: Filters  # that the provider applied
    implied: Filters  # for each attribute, the folded values that a row without it can have
    may_hide_sections: bool


class Summary(Struct, frozen=True):
    """Of one reply. Each list of figures has a row for each kind, and a column for each month."""

    scope: Scope
    kinds: Sequence[CountKind]
    totals: Sequence[Sequence[int]]
    checksums: Sequence[Sequence[int]]  # They change when a count moves from one item to another.
    repeated_kinds: frozenset[int]  # in which an item had the same counts twice
    blocks: int
    exceptions: Sequence[ProviderException]
    institution: str
    created_by: str
    customer_ids: frozenset[str] = frozenset()


class Delivery(Struct, frozen=True):
    """What one release of a provider sent for a range of months: a full report, Standard Views, or a file."""

    id: str
    query: Query  # what was wanted, however the provider had to be asked for it
    release: Release  # by the path that was asked
    fetched_at: float
    summaries: Sequence[Summary]
    views: frozenset[str] = frozenset()  # that were asked for, whether or not the provider has them
    said_of_all: Sequence[int] = ()  # a 3031 or 3032 that no month explains, and that so concerns them all
    file_name: str = ""  # where it was imported
    digest: str = ""  # of an imported file's content

    @property
    def months(self) -> MonthRange:
        return self.query.months

    @property
    def exceptions(self) -> list[ProviderException]:
        return list(dict.fromkeys(each for summary in self.summaries for each in summary.exceptions))


def months_with_usage(summaries: Sequence[Summary], months: MonthRange) -> set[Month]:
    """Of any kind: usage that no report takes still shows that the month was processed."""
    rows = [
        totals
        for summary in summaries
        for kind, totals in zip(summary.kinds, summary.totals, strict=True)
        if not kind.is_lost
    ]
    return {month for month, column in zip(months, zip(*rows, strict=True), strict=False) if any(column)}
