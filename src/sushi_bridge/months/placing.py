"""What becomes of a month's copies when a new one arrives.

The API's copies succeed each other: a new one becomes current, or is held back or spare beside the current one. Files
are never removed, and copies.py ranks them anew for each report. So their status only records the outcome: a copy is
current while it gives some report, and spare otherwise.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

from msgspec.structs import replace

from sushi_bridge.model.delivery import NewDelivery
from sushi_bridge.model.months import Month, MonthState
from sushi_bridge.months.copies import SERVED, SUCCESSORS, Change, Copy, ReportCopy, Status, best_of, in_order
from sushi_bridge.months.dates import CLOCK_SLACK, FRESH_SECONDS
from sushi_bridge.reports.plans import Plan

Plans = Mapping[str, Mapping[str, Plan]]
"""For each delivery's ID, the plan of each report that it answers."""


class Handover(NamedTuple):
    """Another copy now gives the same figures for a report, so it inherits the record of who was given them."""

    report: str
    old_id: str
    new_id: str


def new_copy(new: NewDelivery, month: Month, copy_id: str, account: str, mark: str, retry_at: float) -> Copy:
    """One that is not ready stands until `retry_at`."""
    delivery, verdict = new.delivery, new.verdicts[month]
    is_awaited = verdict.state is MonthState.NOT_READY or 3031 in delivery.said_of_all
    return Copy(
        id=copy_id,
        account=account,
        source=delivery.query.source,
        month=month,
        delivery=delivery.id,
        status=Status.CURRENT,
        state=verdict.state,
        reason=verdict.reason,
        release=delivery.release,
        fetched_at=delivery.fetched_at,
        checked_at=delivery.fetched_at,
        fresh_until=retry_at if is_awaited else delivery.fetched_at + FRESH_SECONDS,
        is_settled=new.is_settled and not is_awaited,
        mark=mark,
        origin=new.origin,
    )


def is_disproved(copy: Copy, new: NewDelivery) -> bool:
    """Usage also restates a month that was empty under other credentials, since a client may have been told so."""
    verdict = new.verdicts.get(copy.month)
    return bool(verdict and verdict.state.has_usage and not copy.state.has_usage)


class Placement:
    """One month's copies. After `add` or `accept`, the store is to take `saved`, `removed` and `handovers`."""

    def __init__(self, copies: Iterable[Copy], plans: Plans, now: float) -> None:
        self._before = {copy.id: copy for copy in copies}
        self._after = dict(self._before)
        self._plans = plans
        self._now = now
        self.handovers: list[Handover] = []

    @property
    def saved(self) -> list[Copy]:
        return [copy for key, copy in self._after.items() if copy is not self._before.get(key)]

    @property
    def removed(self) -> list[str]:
        return [key for key in self._before if key not in self._after]

    def add(self, new: Copy, *, is_undecided: bool = False) -> MonthState:
        """Gives the month's state afterwards."""
        kept = new
        if new.is_imported:
            # Its `checked_at` keeps the order of the imports, also within one command or under a wrong clock.
            earlier = [copy.checked_at + 1 for copy in self._before.values() if copy.is_imported]
            self._put(new, checked_at=max([self._now, *earlier]))
        else:
            kept = self._add_reply(new, is_undecided=is_undecided)
        givers = self._weigh_files()
        others = [givers[report].copy for report in self._plans[kept.delivery] if report in givers]
        if others and all(other.id != kept.id for other in others):
            return others[0].state
        return kept.state

    def accept(self, copy_id: str) -> None:
        """The copies that it replaces are kept, and their figures count as restated."""
        new = self._after.get(copy_id)
        if not new:
            return
        for old in self._rivals(new):
            if old.is_current:
                self._restate(old, new)
        self._set(copy_id, status=Status.CURRENT)
        self._weigh_files()

    def _add_reply(self, new: Copy, *, is_undecided: bool) -> Copy:
        """Gives the API's current copy afterwards."""
        rivals = self._rivals(new)
        current = [old for old in rivals if old.is_current]
        for old in rivals:
            if not old.is_current and self._makes_needless(new, old):
                del self._after[old.id]
        for old in current:
            status = self._status_beside(new, old, is_undecided=is_undecided)
            if status is not Status.CURRENT:
                self._put(new, status=status)
                for kept in current:
                    self._mark_checked(kept, new)
                return old
        return self._succeed(new, current)

    def _succeed(self, new: Copy, current: Sequence[Copy]) -> Copy:
        same = []
        for old in current:
            if self._changes(new, old):
                self._restate(old, new)
            elif self._answers_all(new, old):
                same.append(old)
                del self._after[old.id]
        if not same:
            return self._put(new)
        # The records of a restatement and of who was given these figures stay with them.
        return self._put(new, id=same[0].id, changes=same[0].changes, replaced_at=same[0].replaced_at)

    def _status_beside(self, new: Copy, old: Copy, *, is_undecided: bool) -> Status:
        """What the API's new copy becomes beside its current one. As CURRENT, it goes before that one."""
        if old.fetched_at > self._now + CLOCK_SLACK:  # It was fetched under a wrong clock.
            old = replace(old, fetched_at=0)
        pairs = self._pairs(new, old)
        if old.state.has_usage and new.state in (MonthState.GONE, MonthState.NOT_READY):
            return Status.SPARE
        if old.state.has_usage and any(starmap(_has_less, pairs)):
            return Status.SPARE if new.fetched_at < old.fetched_at else Status.HELD_BACK
        if old.state is MonthState.NO_USAGE and (new.state is MonthState.GONE or is_undecided):
            return Status.SPARE
        return Status.CURRENT if in_order(pairs[0], SUCCESSORS)[0].copy is new else Status.SPARE

    def _makes_needless(self, new: Copy, old: Copy) -> bool:
        """Of an old copy that is not current. It may hold a report's only usage, or a restatement's record."""
        if old.replaced_at or not self._answers_all(new, old):
            return False
        return not old.state.has_usage or self._status_beside(new, old, is_undecided=False) is Status.CURRENT

    def _rivals(self, new: Copy) -> list[Copy]:
        """The API's copies that give any of the same reports."""
        return [old for old in self._before.values() if not old.is_imported and self._pairs(new, old)]

    def _restate(self, old: Copy, new: Copy) -> None:
        """The old copy still serves any report that the new one cannot give."""
        status = Status.REPLACED if self._answers_all(new, old) else Status.SPARE
        self._set(old.id, status=status, fresh_until=0, is_settled=False)
        self._record(old.id, self._changes(new, old))

    def _mark_checked(self, kept: Copy, new: Copy) -> None:
        """The provider has been asked, so the copy that stays is fresh again."""
        fresh_until = new.fetched_at + FRESH_SECONDS
        was_checked_since = new.fetched_at < kept.fetched_at <= kept.checked_at < fresh_until
        if not was_checked_since:
            self._set(kept.id, checked_at=new.fetched_at, fresh_until=fresh_until, is_settled=new.is_settled)

    def _weigh_files(self) -> dict[str, ReportCopy]:
        """Records where a file has won or lost a report. Gives each report's copy, unless there is no contest."""
        if not self._before or not any(copy.is_imported for copy in self._after.values()):
            return {}
        givers = self._givers(self._after.values())
        for report, old in self._givers(self._before.values()).items():
            new = givers.get(report, old)
            involves_a_file = old.copy.is_imported or new.copy.is_imported
            if involves_a_file and old.copy.id != new.copy.id and old.copy.id in self._after:
                self._hand_over(report, old, new)
        giving = {held.copy.id for held in givers.values()}
        for key, copy in self._after.items():
            counts = key in giving and not self._is_false_zero(copy, givers)
            if copy.is_current and not counts:
                self._set(key, status=Status.SPARE)
            elif copy.status is Status.SPARE and counts and copy.is_imported:
                self._set(key, status=Status.CURRENT)
        return givers

    def _givers(self, copies: Iterable[Copy]) -> dict[str, ReportCopy]:
        """The copy that counts for each report."""
        candidates = defaultdict[str, list[ReportCopy]](list)
        for copy in copies:
            if copy.status in SERVED:
                for report, plan in self._plans[copy.delivery].items():
                    candidates[report].append(ReportCopy(copy, plan))
        return {report: best_of(own) for report, own in candidates.items()}

    def _is_false_zero(self, copy: Copy, givers: Mapping[str, ReportCopy]) -> bool:
        """Whether the copy is empty though another has usage that it should show. It is then no zero for any report."""
        if copy.state is not MonthState.NO_USAGE:
            return False
        for report, plan in self._plans[copy.delivery].items():
            giver = givers.get(report)
            if giver and giver.total and plan.narrower_filters <= giver.plan.narrower_filters:
                return True
        return False

    def _hand_over(self, report: str, old: ReportCopy, new: ReportCopy) -> None:
        if old.coverage != new.coverage:
            return  # Figures of different parts of a report do not restate each other.
        if changes := new.changes_from(old):
            self._record(old.copy.id, changes)
        else:
            self.handovers.append(Handover(report, old.copy.id, new.copy.id))

    def _record(self, copy_id: str, changes: Sequence[Change]) -> None:
        """A copy may lose its reports one at a time, so what it has recorded for others stays."""
        earlier = self._after[copy_id].changes
        recorded = {(change.report, change.metric) for change in earlier}
        added = [change for change in changes if (change.report, change.metric) not in recorded]
        self._set(copy_id, replaced_at=self._now, changes=[*earlier, *added])

    def _pairs(self, new: Copy, old: Copy) -> list[tuple[ReportCopy, ReportCopy]]:
        """The two copies, as each report that both answer reads them."""
        own, others = self._plans[new.delivery], self._plans[old.delivery]
        return [(ReportCopy(new, own[name]), ReportCopy(old, others[name])) for name in own if name in others]

    def _changes(self, new: Copy, old: Copy) -> list[Change]:
        return [change for newer, older in self._pairs(new, old) for change in newer.changes_from(older)]

    def _answers_all(self, new: Copy, old: Copy) -> bool:
        return self._plans[new.delivery].keys() >= self._plans[old.delivery].keys()

    def _set(self, copy_id: str, **fields: object) -> None:
        self._put(self._after[copy_id], **fields)

    def _put(self, copy: Copy, **fields: object) -> Copy:
        changed = replace(copy, **fields)
        self._after[changed.id] = changed
        return changed


def _has_less(new: ReportCopy, old: ReportCopy) -> bool:
    """A partial copy replaces only another partial one, and only if it has at least as much usage."""
    if not new.copy.state.has_usage:
        return True
    return not new.is_whole and (old.is_whole or new.total < old.total)
