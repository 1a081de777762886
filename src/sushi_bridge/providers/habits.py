"""What the gateway has learned of a provider. It is stored, so a new field needs a default.

A new habit is a field of Habits, a row of DEPARTURES, and the step in asking.py that finds it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field

from sushi_bridge.model.times import DAY
from sushi_bridge.months.releases import Availability
from sushi_bridge.providers.query import roots
from sushi_bridge.standard.vocabulary import Release

HABIT_DAYS = 7  # After this the usual call is tried again, since providers mend their faults.


class Habits(Struct):
    """How one release of a provider has to be asked."""

    root: str = ""  # the URL at which its paths begin
    full_dates: bool | None = None
    separator: str = "%7C"
    month_by_month: bool = False
    hiding_access_method: set[str] = field(default_factory=set)  # reports that need it as a filter
    without_full_report: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)  # that have stood in for a full report


# For each habit that is not the usual one, the words for people.
DEPARTURES: dict[str, Callable[[Any], str]] = {
    "root": lambda root: f"is at {root}",
    "full_dates": lambda _: "takes dates only as yyyy-mm",
    "separator": lambda mark: f"splits lists only at {'a comma' if mark == ',' else 'an unescaped |'}",
    "month_by_month": lambda _: "sends totals unless it is asked month by month",
    "hiding_access_method": lambda ids: f"needs Access_Method as a filter for {', '.join(sorted(ids))}",
    "without_full_report": lambda ids: f"does not offer {', '.join(sorted(ids))}",
    "views": lambda ids: f"is asked for {', '.join(sorted(ids))} in place of the full report",
}


def _no_habits() -> dict[Release, Habits]:
    return {"5.1": Habits(), "5": Habits()}


class ProviderStatus(Availability):
    url: str = ""  # that all this was learned of
    release: str = ""  # that answered last
    habits: dict[Release, Habits] = field(default_factory=_no_habits)
    habits_since: float = 0

    def forget_old_habits(self, now: float) -> None:
        if abs(now - self.habits_since) > HABIT_DAYS * DAY:
            self.habits, self.habits_since = _no_habits(), now

    def describe_habits(self, url: str, release_5_url: str) -> Iterator[str]:
        """What has been found to work where the usual call did not, in sentences."""
        urls = {"5.1": url, "5": release_5_url or url}
        for release, habits in self.habits.items():
            unknown, usual = Habits(), Habits(roots(urls[release], release)[0], full_dates=True)
            for name, words in DEPARTURES.items():
                value = getattr(habits, name)
                if value not in (getattr(unknown, name), getattr(usual, name)):
                    yield f"Release {release} {words(value)}."
