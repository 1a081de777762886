"""Which copy of a month counts, and when its provider is asked again. No I/O.

A copy is one month of one delivery. A month usually has one current copy. It has several where they answer different
reports, as imported Standard Views do. So the choice is made for each report, by `best_of`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from msgspec import Struct

from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthRange, MonthState, Verdict
from sushi_bridge.model.times import DAY, HOUR, day_of
from sushi_bridge.months.rules import must_be_kept
from sushi_bridge.reports.answers import JudgedMonth
from sushi_bridge.reports.plans import Plan
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store.keys import Keys

FRESH_SECONDS = 2 * DAY
CLOCK_SLACK = HOUR / 12  # Gateways that share a store may differ by this much.


class Status(StrEnum):
    CURRENT = "current"
    HELD_BACK = "held back"  # It has less than the current copy. The operator is told, and can accept it.
    SPARE = "spare"  # Another copy goes before it. It serves only a report that no such copy gives.
    REPLACED = "replaced"  # The provider has restated it.
    DAMAGED = "damaged"


class CopyOrigin(StrEnum):
    API = ""
    IMPORT = "import"  # It counts where the API has given no usage.
    REPLACING = "replacing"  # It was imported with --replace, and always counts.


SERVED = (Status.CURRENT, Status.HELD_BACK, Status.SPARE)
_DOUBTS_FIRST = (
    MonthState.NOT_READY,
    MonthState.GONE,
    MonthState.LEFT_OUT,
    MonthState.PARTIAL,
    MonthState.USAGE,
    MonthState.NO_USAGE,
)


class Change(Struct, frozen=True):
    """Of a restatement. The totals are equal where usage has only moved between items or years."""

    report: str
    metric: str
    old: int
    new: int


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
    checked_at: float  # when the provider was last asked for this month, whatever it sent; or when it was imported
    fresh_until: float
    is_settled: bool  # Once it is older than providers must keep, it is not asked for again.
    is_withheld: bool = False  # The provider has refused the request's own credentials.
    replaced_at: float = 0
    changes: bytes = b""  # what its restatement changed, sealed
    mark: str = ""  # Only an account that has this among its marks sees the copy.
    origin: str = CopyOrigin.API

    @property
    def is_imported(self) -> bool:
        return self.origin != CopyOrigin.API

    @property
    def month_state(self) -> MonthState:
        return MonthState(self.state)

    @property
    def verdict(self) -> Verdict:
        if self.status != Status.CURRENT and self.month_state is MonthState.NO_USAGE:
            return Verdict(MonthState.LEFT_OUT, "empty now, though the provider has sent usage for it before")
        return Verdict(self.month_state, self.reason)

    def opened_changes(self, keys: Keys) -> list[Change]:
        if not self.changes:
            return []
        try:
            return msgspec.msgpack.decode(keys.open(self.changes, self.id), type=list[Change])
        except InvalidTag:
            return []

    def is_fresh(self, now: float) -> bool:
        if self.is_settled and self.month_state.is_known and not must_be_kept(Month.stored(self.month), day_of(now)):
            return True
        return is_within(self.checked_at, now, self.fresh_until)


def is_within(checked_at: float, now: float, fresh_until: float) -> bool:
    """What was checked in the future was checked under a wrong clock."""
    return checked_at - CLOCK_SLACK <= now < fresh_until


def filters_of(plan: Plan) -> frozenset[str]:
    """Those that have kept out usage which the report needs, as TR_J1's keep open access out of JR1."""
    return frozenset(name for reading in plan.readings for name in reading.narrower_filters)


class ReportCopy(NamedTuple):
    """A copy, as one report reads it."""

    copy: Copy
    plan: Plan
    of_api: Copy | None = None  # Behind an imported copy, this is the API's, which says when the API was last asked.
    other_parts: Sequence[Copy] = ()  # where the report's parts come from several copies

    def is_fresh(self, now: float) -> bool:
        """The API is asked in spite of an imported copy only where it may have more of this report."""
        if not self.copy.is_imported:
            return self.copy.is_fresh(now)
        if self.state in (MonthState.USAGE, MonthState.NO_USAGE):
            return True
        return bool(self.of_api and self.of_api.is_fresh(now))

    @property
    def checked_at(self) -> float:
        """When the provider last spoke of this month."""
        if self.of_api:
            return self.of_api.checked_at
        if self.copy.is_imported:
            return self.copy.fetched_at
        return self.copy.checked_at

    @property
    def month(self) -> Month:
        return Month.stored(self.copy.month)

    @property
    def state(self) -> MonthState:
        """For this report, which may lack something in a month that is otherwise whole."""
        state = self.copy.verdict.state
        if state.is_known and not self.is_whole:
            return MonthState.PARTIAL
        return state

    @property
    def is_whole(self) -> bool:
        is_partial = self.copy.month_state is MonthState.PARTIAL
        return not (is_partial or self.plan.refusal or self.plan.gaps([self.month]))

    @property
    def filters(self) -> frozenset[str]:
        return filters_of(self.plan)

    @property
    def coverage(self) -> tuple[frozenset[str], bool]:
        """Only copies with the same coverage count the same usage. An Item Report may count other media than DR."""
        return self.filters, any(each.summary.scope.report_id.startswith("IR") for each in self.plan.readings)

    @property
    def total(self) -> int:
        return sum(self.plan.figures(self.month).totals.values())

    def changes_from(self, old: "ReportCopy") -> list[Change]:
        """Empty unless this copy has other figures than the old one gave."""
        if old.plan.refusal or not (old.copy.month_state.is_known and self.copy.month_state.is_known):
            return []
        before, after = old.plan.figures(self.month), self.plan.figures(self.month)
        moved = {route.metric for route, _ in before.checksums.items() ^ after.checksums.items()}
        changes = []
        for metric in self.plan.recipe.metrics:
            old_total, new_total = before.totals.get(metric, 0), after.totals.get(metric, 0)
            if metric in moved or old_total != new_total:
                changes.append(Change(self.plan.recipe.name, metric, old_total, new_total))
        return changes


@dataclass(frozen=True)
class ChosenCopies:
    """What the archive has for one report over a range of months."""

    months: MonthRange
    chosen: Mapping[Month, ReportCopy]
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
        ready = {month for month, held in self.chosen.items() if held.copy.month_state is not MonthState.NOT_READY}
        return [month for month in self.stale(now) if month not in ready]


def choose(recipe: Recipe, found: Sequence[Copy], deliveries: Mapping[str, Delivery]) -> dict[Month, ReportCopy]:
    """The copy that gives this report for each month."""
    plans = {key: Plan(recipe, delivery) for key, delivery in deliveries.items()}
    answering = {key for key, plan in plans.items() if plan.is_answer}
    candidates = defaultdict[Month, list[ReportCopy]](list)
    for copy in found:
        if copy.delivery in answering:
            candidates[Month.stored(copy.month)].append(ReportCopy(copy, plans[copy.delivery]))
    chosen = {month: best_of(own) for month, own in candidates.items()}
    if len(recipe.parts) > 1 and any(copy.is_imported for copy in found):
        chosen |= _part_by_part(recipe, found, deliveries)
    for month, held in chosen.items():
        if held.copy.is_imported:
            of_api = [each.copy for each in candidates[month] if not each.copy.is_imported]
            chosen[month] = held._replace(of_api=max(of_api, key=lambda copy: copy.checked_at, default=None))
    return chosen


def best_of(candidates: Sequence[ReportCopy]) -> ReportCopy:
    """Of one month's copies for one report.

    The API's best copy meets the files. Among copies with the same coverage, precedence decides. Copies that differ
    in coverage hold different parts of the report, so the fullest of those winners counts.
    """
    if len(candidates) == 1:
        return candidates[0]
    contenders = [each for each in candidates if each.copy.is_imported]
    if replies := [each for each in candidates if not each.copy.is_imported]:
        contenders.append(max(replies, key=_rank_of_reply))
    if len(contenders) == 1:
        return contenders[0]
    winners = {each.coverage: each for each in sorted(contenders, key=_precedence)}
    return max(winners.values(), key=_fullness)


# In each of these three ranks the highest counts, and an earlier line goes before all later ones.
def _rank_of_reply(held: ReportCopy) -> tuple[object, ...]:
    copy = held.copy
    return (
        not held.plan.refusal,
        copy.status == Status.CURRENT,
        copy.month_state.has_usage,
        copy.month_state is MonthState.USAGE,
        copy.release,
        copy.fetched_at,
    )


def _precedence(held: ReportCopy) -> tuple[object, ...]:
    copy, has_usage = held.copy, held.copy.month_state.has_usage
    lacks_counts = copy.month_state is MonthState.PARTIAL or any(held.plan.doubted([held.month]))
    return (
        not held.plan.refusal,
        _replacing_since(copy),
        has_usage,
        not lacks_counts,
        lacks_counts and held.total,
        has_usage and not copy.is_imported,
        copy.is_imported,  # A file's zero goes before whatever the API says of an empty month.
        copy.release,
        copy.fetched_at,
        copy.checked_at,
    )


def _fullness(held: ReportCopy) -> tuple[object, ...]:
    copy, has_usage = held.copy, held.copy.month_state.has_usage
    is_unfiltered = not held.filters
    return (
        not held.plan.refusal,
        is_unfiltered and copy.origin == CopyOrigin.REPLACING,
        has_usage,
        is_unfiltered,
        _replacing_since(copy),
        held.total > 0 and not copy.is_imported,
        held.total,
        copy.month_state.is_known,
    )


def _replacing_since(copy: Copy) -> float:
    """The last file that was imported with --replace counts."""
    if copy.origin != CopyOrigin.REPLACING:
        return 0
    return copy.checked_at


def _part_by_part(recipe: Recipe, found: Sequence[Copy], deliveries: Mapping[str, Delivery]) -> dict[Month, ReportCopy]:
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
        chosen[month] = ReportCopy(lead, plans[keys], other_parts=others)
    return chosen
