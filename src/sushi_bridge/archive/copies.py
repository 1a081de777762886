"""Which copy of a month counts, and when its provider is asked again. No I/O.

A copy is one month of one delivery. A month usually has one current copy. It has several where they answer different
reports, as imported Standard Views do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthRange, MonthState, Verdict
from sushi_bridge.model.times import DAY, HOUR, day_of
from sushi_bridge.translation.answers import JudgedMonth
from sushi_bridge.translation.months import must_be_kept
from sushi_bridge.translation.plans import Plan
from sushi_bridge.translation.recipes import Recipe

FRESH_SECONDS = 2 * DAY
_CLOCK_SLACK = HOUR / 12  # Gateways that share a store may differ by this much.


class Status(StrEnum):
    CURRENT = "current"
    HELD_BACK = "held back"  # It has less than the current copy. The operator is told, and can accept it.
    SPARE = "spare"  # It is no news, and serves only a report that the current copy cannot give.
    REPLACED = "replaced"  # The provider has restated it.
    DAMAGED = "damaged"


class Origin(StrEnum):
    API = ""
    IMPORT = "import"  # It counts where the API has given no usage.
    REPLACING = "replacing"  # It was imported with --replace, and always counts.


SERVED = (Status.CURRENT, Status.HELD_BACK, Status.SPARE)
_DOUBTS_FIRST = (
    *(MonthState.NOT_READY, MonthState.GONE, MonthState.LEFT_OUT),
    *(MonthState.PARTIAL, MonthState.USAGE, MonthState.NO_USAGE),
)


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
    origin: str = Origin.API

    @property
    def is_imported(self) -> bool:
        return self.origin != Origin.API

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
    of_api: Copy | None = None  # Behind an imported copy, this is the API's, which says when the API was last asked.
    other_parts: Sequence[Copy] = ()  # where the report's parts come from several copies

    def is_fresh(self, now: float) -> bool:
        """The API is asked in spite of an imported copy only where it may have more of this report."""
        if not self.copy.is_imported:
            return self.copy.is_fresh(now)
        is_enough = self.copy.status == Status.CURRENT and self.state is not MonthState.PARTIAL
        return is_enough or bool(self.of_api and self.of_api.is_fresh(now))

    @property
    def checked_at(self) -> float:
        return (self.of_api or self.copy).checked_at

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

    @property
    def judged(self) -> dict[Month, JudgedMonth]:
        return {month: JudgedMonth(held.plan, held.copy.verdict) for month, held in self.chosen.items()}

    @property
    def copy_ids(self) -> list[str]:
        """Of the copies whose figures an answer gives."""
        known = [held for held in self.chosen.values() if held.copy.verdict.state.is_known]
        return [copy.id for held in known for copy in (held.copy, *held.other_parts)]

    def stale(self, now: float) -> list[Month]:
        """The months for which a request asks the provider."""
        return [month for month in self.months if month not in self.chosen or not self.chosen[month].is_fresh(now)]

    def over_a_day_old(self, now: float) -> list[Month]:
        """The months for which `harvest` asks the provider."""
        old = [month for month, held in self.chosen.items() if not now - DAY < held.checked_at]
        return sorted({*old, *self.stale(now)})

    def lacking(self, now: float) -> list[Month]:
        """The stale months for which no copy can stand in."""
        not_ready = MonthState.NOT_READY
        return [m for m in self.stale(now) if m not in self.chosen or self.chosen[m].copy.month_state is not_ready]


def choose(recipe: Recipe, found: Sequence[Copy], deliveries: Mapping[str, Delivery]) -> dict[Month, Held]:
    """The copy that gives this report for each month."""
    plans = {key: Plan(recipe, delivery) for key, delivery in deliveries.items()}
    answering = {key for key, plan in plans.items() if plan.is_answer}
    candidates = [Held(copy, plans[copy.delivery]) for copy in found if copy.delivery in answering]
    chosen = {Month.stored(held.copy.month): held for held in sorted(candidates, key=_rank)}
    if not any(copy.is_imported for copy in found):
        return chosen
    of_api = {each.copy.month: each.copy for each in sorted(candidates, key=_rank) if not each.copy.is_imported}
    if len(recipe.parts) > 1:
        chosen |= _part_by_part(recipe, found, deliveries)
    for month, held in chosen.items():
        if held.copy.is_imported:
            chosen[month] = held._replace(of_api=of_api.get(held.copy.month))
    return chosen


def _rank(held: Held) -> tuple[object, ...]:
    """The highest counts."""
    copy, state = held.copy, held.copy.month_state
    is_whole = not (copy.is_imported and held.plan.is_narrow)
    # With usage, the API goes before a file. Without usage, a file's zero goes before whatever the API says.
    has_precedence = copy.is_imported != state.has_usage
    return (
        not held.plan.refusal,
        copy.status == Status.CURRENT,
        is_whole and copy.origin == Origin.REPLACING,
        is_whole and state.has_usage,
        state.has_usage,
        state is MonthState.USAGE,
        is_whole,
        has_precedence,
        copy.release,
        copy.fetched_at,
    )


def _part_by_part(recipe: Recipe, found: Sequence[Copy], deliveries: Mapping[str, Delivery]) -> dict[Month, Held]:
    """Imported views make a report together: TR1 may take its journals from one file and its books from another."""
    parts = [choose(replace(recipe, parts=(part,)), found, deliveries) for part in recipe.parts]
    plans: dict[tuple[str, ...], Plan] = {}
    chosen = {}
    for month in set(parts[0]).intersection(*parts):
        own = [part[month].copy for part in parts]
        keys = tuple(copy.delivery for copy in own)
        if len(set(keys)) == 1 or not any(copy.is_imported for copy in own):
            continue
        if keys not in plans:
            plans[keys] = Plan(recipe, *(deliveries[key] for key in keys))
        # The copy that knows least speaks for the month.
        lead, *others = sorted(own, key=lambda copy: (_DOUBTS_FIRST.index(copy.verdict.state), copy.is_imported))
        chosen[month] = Held(lead, plans[keys], other_parts=others)
    return chosen


class Version(NamedTuple):
    """A copy, with the plan of each report that it answers."""

    copy: Copy
    plans: Mapping[str, Plan]


def status_beside(new: Version, old: Version, now: float, *, is_undecided: bool) -> Status:
    """What a new copy becomes beside the month's current one. As CURRENT, it goes before that one."""
    if status := _status_by_origin(new, old):
        return status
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


def _status_by_origin(new: Version, old: Version) -> Status | None:
    """None where both came the same way, and the newer and fuller one is to count."""
    if new.copy.origin == Origin.REPLACING:
        return Status.CURRENT
    if old.copy.origin == Origin.REPLACING:
        return Status.SPARE
    had_usage = old.copy.month_state.has_usage
    if new.copy.is_imported and old.copy.is_imported:
        only_adds_reports = not answers_all(old, new) and not changes(new, old)
        return Status.CURRENT if only_adds_reports else None
    if new.copy.is_imported:
        return Status.SPARE if had_usage else Status.CURRENT
    if old.copy.is_imported:
        has_less = had_usage and any(_has_less(new, old, name) for name in shared_reports(new, old))
        return Status.CURRENT if new.copy.month_state.has_usage and not has_less else Status.SPARE
    return None


def answers_all(new: Version, old: Version) -> bool:
    """Whether the new copy gives every report that the old one gives."""
    shared = shared_reports(new, old)
    return all(name in shared or (name in new.plans and not new.plans[name].is_narrow) for name in old.plans)


def makes_needless(new: Version, old: Version, now: float) -> bool:
    """Of an old copy that is not current. It may hold a report's only usage, or a restatement's record."""
    if old.copy.changes or old.copy.is_imported:
        return False
    return not old.copy.month_state.has_usage or status_beside(new, old, now, is_undecided=False) is Status.CURRENT


def shared_reports(one: Version, other: Version) -> list[str]:
    """A file that holds only a part of a report, as TR_J1 does of JR1, is no rival of a copy that holds all of it."""
    shared = [name for name in one.plans if name in other.plans]
    if one.copy.is_imported or other.copy.is_imported:
        return [name for name in shared if one.plans[name].is_narrow == other.plans[name].is_narrow]
    return shared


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
