"""What one release of a provider has sent for a range of months, before the months are judged."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sushi_bridge.intake.replies import KeptReply
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month
from sushi_bridge.model.request import Query
from sushi_bridge.model.usage import Header
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.replies import RawReply


class Received(NamedTuple):
    query: Query
    extract: KeptReply
    raw: RawReply
    is_after_list: bool  # The provider's list of reports was read before this was asked for.


@dataclass
class Fetched:
    """The replies of one release for one range of months."""

    query: Query
    release: Release
    replies: list[Received] = field(default_factory=list)
    views: set[str] = field(default_factory=set)  # that were asked for
    id: str = field(default_factory=lambda: secrets.token_hex(16))

    @property
    def used(self) -> set[Month]:
        """One reply's usage does not vouch for a month that another says it leaves out."""
        extracts = [each.extract for each in self.replies]
        used = {month for each in extracts for month in each.used}
        return {month for month in used if all(month in each.used or _covers(each.header, month) for each in extracts)}

    def delivery(self, fetched_at: float = 0, said_of_all: Sequence[int] = ()) -> Delivery:
        summaries = [each.extract.summary for each in self.replies]
        return Delivery(self.id, self.query, self.release, fetched_at, summaries, frozenset(self.views), said_of_all)


def _covers(header: Header, month: Month) -> bool:
    return (header.first_month or month) <= month and month.last_day <= (header.last_day or month.last_day)
