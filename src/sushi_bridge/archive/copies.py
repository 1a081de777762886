"""Which copy of a month counts, and when its provider is asked again. No I/O.

A copy is one month of one delivery. A month usually has one current copy. It has several where they answer different
reports, as replies from a store of version 0.2.0 do.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from sushi_bridge.model.months import Month, MonthRange, MonthState, Verdict
from sushi_bridge.model.times import DAY, HOUR, day_of
from sushi_bridge.translation.months import must_be_kept
from sushi_bridge.translation.plans import Plan

FRESH_SECONDS = 2 * DAY
_CLOCK_SLACK = HOUR / 12  # Gateways that share a store may differ by this much.


class Status(StrEnum):
    CURRENT = "current"
    HELD_BACK = "held back"  # It has less than the current copy. The operator is told, and can accept it.
    SPARE = "spare"  # It is no news, and serves only a report that the current copy cannot give.
    REPLACED = "replaced"  # The provider has restated it.
    DAMAGED = "damaged"


SERVED = (Status.CURRENT, Status.HELD_BACK, Status.SPARE)


class Copy(Struct, frozen=True):
    id: str
    account: str
    source: str
    month: str
    delivery: str
    status: str
    state: str  # a MonthState
    reason: str
    release: str
    fetched_at: float
    checked_at: float  # when the provider was last asked for this month, whatever it sent
    fresh_until: float
    is_settled: bool  # Once it is older than providers must keep, it is not asked for again.
    is_withheld: bool = False  # The provider has refused the request's own credentials.
    replaced_at: float = 0
    changes: bytes = b""  # what its restatement changed, sealed
    mark: str = ""  # Only an account that has this among its marks sees the copy.

    @property
    def month_state(self) -> MonthState:
        return MonthState(self.state)

    @property
    def verdict(self) -> Verdict:
        if self.status != Status.CURRENT and self.month_state is MonthState.NO_USAGE:
            return Verdict(MonthState.LEFT_OUT, "empty now, though the provider has sent usage for it before")
        return Verdict(self.month_state, self.reason)

    def is_fresh(self, now: float) -> bool:
        if self.is_settled and self.month_state.is_known and not must_be_kept(Month.stored(self.month), day_of(now)):
            return True
        return is_within(self.checked_at, now, self.fresh_until)


def is_within(checked_at: float, now: float, fresh_until: float) -> bool:
    """What was checked in the future was checked under a wrong clock."""
    return checked_at - _CLOCK_SLACK <= now < fresh_until


class Held(NamedTuple):
    copy: Copy
    plan: Plan

    @property
    def state(self) -> MonthState:
        """For this report, which may lack something in a month that is otherwise whole."""
        state = self.copy.verdict.state
        if state.is_known and (self.plan.refusal or self.plan.gaps([Month.stored(self.copy.month)])):
            return MonthState.PARTIAL
        return state


@dataclass(frozen=True)
class Holding:
    """What the archive has for one report over a range of months."""

    months: MonthRange
    chosen: Mapping[Month, Held]
    held_back: Sequence[Month] = ()  # for which the provider has since sent less

    @property
    def missing(self) -> list[Month]:
        return [month for month in self.months if month not in self.chosen]

    def stale(self, now: float) -> list[Month]:
        """The months for which a request asks the provider."""
        return [month for month in self.months if month not in self.chosen or not self.chosen[month].copy.is_fresh(now)]

    def over_a_day_old(self, now: float) -> list[Month]:
        """The months for which `harvest` asks the provider."""
        old = [month for month, held in self.chosen.items() if not now - DAY < held.copy.checked_at]
        return sorted({*old, *self.stale(now)})

    def lacking(self, now: float) -> list[Month]:
        """The stale months for which no copy can stand in."""
        not_ready = MonthState.NOT_READY
        return [m for m in self.stale(now) if m not in self.chosen or self.chosen[m].copy.month_state is not_ready]


def choose(candidates: Iterable[Held]) -> dict[Month, Held]:
    def rank(held: Held) -> tuple[object, ...]:
        copy, state = held.copy, held.copy.month_state
        standing = not held.plan.refusal, copy.status == Status.CURRENT
        return standing, state.has_usage, state is MonthState.USAGE, copy.release, copy.fetched_at

    answers = sorted((held for held in candidates if held.plan.is_answer), key=rank)
    return {Month.stored(held.copy.month): held for held in answers}


class Version(NamedTuple):
    """A copy, with the plan of each report that it answers."""

    copy: Copy
    plans: Mapping[str, Plan]


def status_beside(new: Version, old: Version, now: float, *, is_undecided: bool) -> Status:
    """What a new copy becomes beside the month's current one. As CURRENT, it goes before that one."""
    new_state, old_state = new.copy.month_state, old.copy.month_state
    is_older = new.copy.fetched_at < old.copy.fetched_at <= now + _CLOCK_SLACK
    if not old_state.has_usage:
        loses_a_zero = old_state is MonthState.NO_USAGE and (new_state is MonthState.GONE or is_undecided)
        return Status.SPARE if not new_state.has_usage and (loses_a_zero or is_older) else Status.CURRENT
    if new_state in (MonthState.GONE, MonthState.NOT_READY):
        return Status.SPARE
    if not new_state.has_usage or any(_has_less(new, old, name) for name in shared_reports(new, old)):
        return Status.SPARE if is_older else Status.HELD_BACK
    if new.copy.release != old.copy.release:
        return Status.CURRENT if new.copy.release > old.copy.release else Status.SPARE
    return Status.SPARE if is_older else Status.CURRENT


def makes_needless(new: Version, old: Version, now: float) -> bool:
    """Of an old copy that is not current. It may hold a report's only usage, or a restatement's record."""
    if old.copy.changes:
        return False
    return not old.copy.month_state.has_usage or status_beside(new, old, now, is_undecided=False) is Status.CURRENT


def shared_reports(one: Version, other: Version) -> list[str]:
    return [name for name in one.plans if name in other.plans]


def _has_less(new: Version, old: Version, report: str) -> bool:
    """A partial copy replaces only another partial one, and only if it has at least as much usage."""
    if _is_whole(new, report):
        return False
    month = Month.stored(new.copy.month)
    new_total, old_total = (sum(each.plans[report].figures(month).totals.values()) for each in (new, old))
    return _is_whole(old, report) or new_total < old_total


def _is_whole(version: Version, report: str) -> bool:
    plan = version.plans[report]
    is_partial = version.copy.month_state is MonthState.PARTIAL
    return not (is_partial or plan.refusal or plan.gaps([Month.stored(version.copy.month)]))


class Change(Struct, frozen=True):
    """The totals are equal where usage has only moved between items or years."""

    report: str
    metric: str
    old: int
    new: int


def changes(new: Version, old: Version) -> Sequence[Change]:
    """Empty unless the new copy restates figures that the old one gave."""
    if not (old.copy.month_state.is_known and new.copy.month_state.is_known):
        return []
    month, found = Month.stored(new.copy.month), []
    for report in shared_reports(new, old):
        if old.plans[report].refusal:
            continue
        before, after = old.plans[report].figures(month), new.plans[report].figures(month)
        moved = {route.metric for route, _ in before.checksums.items() ^ after.checksums.items()}
        for metric in new.plans[report].recipe.metrics:
            totals = before.totals.get(metric, 0), after.totals.get(metric, 0)
            if metric in moved or totals[0] != totals[1]:
                found.append(Change(report, metric, *totals))
    return found
