"""What the gateway has learned of each provider."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from sqlalchemy import Connection, bindparam, select

from sushi_bridge.model.times import DAY
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.database import upsert
from sushi_bridge.store.tables import provider_status

HABIT_DAYS = 7  # After this the usual call is tried again, since providers mend their faults.

_GET = select(provider_status.c.data).where(provider_status.c.provider == bindparam("key"))


class Habits(Struct):
    """How one release of a provider has to be asked."""

    root: str = ""  # the URL at which its paths begin
    full_dates: bool | None = None
    separator: str = "%7C"
    month_by_month: bool = False
    hiding_access_method: set[str] = field(default_factory=set)  # reports that need it as a filter
    without_full_report: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)  # that have stood in for a full report

    def describe(self, usual_root: str) -> Iterator[str]:
        """Each way in which it departs from the usual, for people."""
        if self.root not in ("", usual_root):
            yield f"is at {self.root}"
        if self.full_dates is False:
            yield "takes dates only as yyyy-mm"
        if self.separator != Habits().separator:
            yield f"splits lists only at {'a comma' if self.separator == ',' else 'an unescaped |'}"
        if self.month_by_month:
            yield "sends totals unless it is asked month by month"
        if self.hiding_access_method:
            yield f"needs Access_Method as a filter for {', '.join(sorted(self.hiding_access_method))}"
        if self.without_full_report:
            yield f"does not offer {', '.join(sorted(self.without_full_report))}"
        if self.views:
            yield f"is asked for {', '.join(sorted(self.views))} in place of the full report"


def _no_habits() -> dict[Release, Habits]:
    return {"5.1": Habits(), "5": Habits()}


class ProviderStatus(Struct):
    url: str = ""  # that all this was learned of
    release: str = ""  # that answered last
    window: str = ""  # as last seen
    habits: dict[Release, Habits] = field(default_factory=_no_habits)
    habits_since: float = 0
    absent_since: dict[str, float] = field(default_factory=dict)  # of Release 5.1, by source report
    sources_with_window: set[str] = field(default_factory=set)
    list_failing_since: float = 0
    list_failed_at: float = 0


def load(connection: Connection, provider: str, url: str, now: float) -> ProviderStatus:
    data = connection.scalar(_GET, {"key": provider})
    status = msgspec.json.decode(data, type=ProviderStatus) if data else ProviderStatus()
    if status.url not in ("", url):
        status = ProviderStatus()
    status.url = url
    if abs(now - status.habits_since) > HABIT_DAYS * DAY:
        status.habits, status.habits_since = _no_habits(), now
    return status


def save(connection: Connection, provider: str, status: ProviderStatus) -> None:
    upsert(connection, provider_status, [{"provider": provider, "data": msgspec.json.encode(status).decode()}])
