"""What becomes of a month's copies when a new one arrives. No I/O.

The API's copies succeed each other: a new one becomes current, or is held back or spare beside the current one. Files
are never removed, and copies.py ranks them anew for each report. So their status only records the outcome: a copy is
current while it gives some report, and spare otherwise.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sushi_bridge.model.months import MonthState
from sushi_bridge.months.copies import CLOCK_SLACK, FRESH_SECONDS, SERVED, Change, Copy, ReportCopy, Status, best_of
from sushi_bridge.reports.plans import Plan
from sushi_bridge.store.keys import Keys


class Version(NamedTuple):
    """A copy, with the plan of each report that it answers."""

    copy: Copy
    plans: Mapping[str, Plan]

    def for_report(self, report: str) -> ReportCopy:
        return ReportCopy(self.copy, self.plans[report])


class Handover(NamedTuple):
    """Another copy now gives the same figures for a report, so it inherits the record of who was given them."""

    report: str
    old_id: str
    new_id: str


class Placement:
    """One month's copies. After `add` or `accept`, the store is to take `saved`, `removed` and `handovers`."""

    def __init__(self, versions: Iterable[Version], keys: Keys, now: float) -> None:
        self._before = {each.copy.id: each for each in versions}
        self._after = dict(self._before)
        self._keys = keys
        self._now = now
        self.handovers: list[Handover] = []

    @property
    def saved(self) -> list[Copy]:
        return [each.copy for key, each in self._after.items() if each is not self._before.get(key)]

    @property
    def removed(self) -> list[str]:
        return [key for key in self._before if key not in self._after]

    def add(self, new: Version, *, is_undecided: bool) -> MonthState:
        """Gives the month's state afterwards."""
        kept = new
        if new.copy.is_imported:
            self._add_import(new)
        else:
            kept = self._add_reply(new, is_undecided=is_undecided)
        givers = self._weigh_files()
        others = [givers[report].copy for report in kept.plans if report in givers]
        if others and all(each.id != kept.copy.id for each in others):
            return others[0].month_state
        return kept.copy.month_state

    def accept(self, copy_id: str) -> None:
        """The copies that it replaces are kept, and their figures count as restated."""
        new = self._after.get(copy_id)
        if not new:
            return
        for old in self._rivals(new):
            if old.copy.status == Status.CURRENT:
                self._restate(old, new)
        self._set(copy_id, status=Status.CURRENT)
        self._weigh_files()

    def _add_import(self, new: Version) -> None:
        """Its `checked_at` keeps the order of the imports, also within one command or under a wrong clock."""
        earlier = [each.copy.checked_at + 1 for each in self._before.values() if each.copy.is_imported]
        self._put(new, checked_at=max([self._now, *earlier]))

    def _add_reply(self, new: Version, *, is_undecided: bool) -> Version:
        """Gives the API's current copy afterwards."""
        rivals = self._rivals(new)
        current = [old for old in rivals if old.copy.status == Status.CURRENT]
        for old in rivals:
            if old.copy.status != Status.CURRENT and _makes_needless(new, old, self._now):
                del self._after[old.copy.id]
        for old in current:
            status = _status_beside(new, old, self._now, is_undecided=is_undecided)
            if status is not Status.CURRENT:
                self._put(new, status=status)
                for each in current:
                    self._mark_checked(each.copy, new.copy)
                return old
        return self._succeed(new, current)

    def _succeed(self, new: Version, current: Sequence[Version]) -> Version:
        same = []
        for old in current:
            if _changes(new, old):
                self._restate(old, new)
            elif _answers_all(new, old):
                same.append(old.copy)
                del self._after[old.copy.id]
        if not same:
            return self._put(new)
        # The records of a restatement and of who was given these figures stay with them.
        return self._put(new, id=same[0].id, changes=same[0].changes, replaced_at=same[0].replaced_at)

    def _rivals(self, new: Version) -> list[Version]:
        """The API's copies that give any of the same reports."""
        return [old for old in self._before.values() if not old.copy.is_imported and _shared_reports(new, old)]

    def _restate(self, old: Version, new: Version) -> None:
        """The old copy still serves any report that the new one cannot give."""
        status = Status.REPLACED if _answers_all(new, old) else Status.SPARE
        self._set(old.copy.id, status=status, fresh_until=0, is_settled=False)
        self._record(old.copy.id, _changes(new, old))

    def _mark_checked(self, kept: Copy, new: Copy) -> None:
        """The provider has been asked, so the copy that stays is fresh again."""
        fresh_until = new.fetched_at + FRESH_SECONDS
        was_checked_since = new.fetched_at < kept.fetched_at <= kept.checked_at < fresh_until
        if not was_checked_since:
            self._set(kept.id, checked_at=new.fetched_at, fresh_until=fresh_until, is_settled=new.is_settled)

    def _weigh_files(self) -> dict[str, ReportCopy]:
        """Records where a file has won or lost a report. Gives each report's copy, unless there is no contest."""
        if not self._before or not any(each.copy.is_imported for each in self._after.values()):
            return {}
        givers = _givers(self._after.values())
        for report, old in _givers(self._before.values()).items():
            new = givers.get(report, old)
            involves_a_file = old.copy.is_imported or new.copy.is_imported
            if involves_a_file and old.copy.id != new.copy.id and old.copy.id in self._after:
                self._hand_over(report, old, new)
        giving = {held.copy.id for held in givers.values()}
        for key, each in self._after.items():
            counts = key in giving and not _is_false_zero(each, givers)
            if each.copy.status == Status.CURRENT and not counts:
                self._set(key, status=Status.SPARE)
            elif each.copy.status == Status.SPARE and counts and each.copy.is_imported:
                self._set(key, status=Status.CURRENT)
        return givers

    def _hand_over(self, report: str, old: ReportCopy, new: ReportCopy) -> None:
        if old.coverage != new.coverage:
            return  # Figures of different parts of a report do not restate each other.
        if changes := new.changes_from(old):
            self._record(old.copy.id, changes)
        else:
            self.handovers.append(Handover(report, old.copy.id, new.copy.id))

    def _record(self, copy_id: str, changes: Sequence[Change]) -> None:
        """A copy may lose its reports one at a time, so what it has recorded for others stays."""
        earlier = self._after[copy_id].copy.opened_changes(self._keys)
        recorded = {(each.report, each.metric) for each in earlier}
        whole = [*earlier, *(each for each in changes if (each.report, each.metric) not in recorded)]
        self._set(copy_id, replaced_at=self._now, changes=self._keys.seal(msgspec.msgpack.encode(whole), copy_id))

    def _set(self, copy_id: str, **fields: object) -> None:
        self._put(self._after[copy_id], **fields)

    def _put(self, version: Version, **fields: object) -> Version:
        changed = Version(replace(version.copy, **fields), version.plans)
        self._after[changed.copy.id] = changed
        return changed


def _givers(versions: Iterable[Version]) -> dict[str, ReportCopy]:
    """The copy that counts for each report."""
    candidates: dict[str, list[ReportCopy]] = {}
    for each in versions:
        if each.copy.status in SERVED:
            for report in each.plans:
                candidates.setdefault(report, []).append(each.for_report(report))
    return {report: best_of(own) for report, own in candidates.items()}


def _is_false_zero(version: Version, givers: Mapping[str, ReportCopy]) -> bool:
    """Whether the copy is empty though another has usage that it should show. It is then no zero for any report."""
    if version.copy.month_state is not MonthState.NO_USAGE:
        return False
    for report in version.plans.keys() & givers.keys():
        own, giver = version.for_report(report), givers[report]
        if own.filters <= giver.filters and giver.total:
            return True
    return False


def _status_beside(new: Version, old: Version, now: float, *, is_undecided: bool) -> Status:
    """What the API's new copy becomes beside its current one. As CURRENT, it goes before that one."""
    new_state, old_state = new.copy.month_state, old.copy.month_state
    is_older = new.copy.fetched_at < old.copy.fetched_at <= now + CLOCK_SLACK
    if not old_state.has_usage:
        loses_a_zero = old_state is MonthState.NO_USAGE and (new_state is MonthState.GONE or is_undecided)
        if not new_state.has_usage and (loses_a_zero or is_older):
            return Status.SPARE
        return Status.CURRENT
    if new_state in (MonthState.GONE, MonthState.NOT_READY):
        return Status.SPARE
    if not new_state.has_usage or _has_less(new, old):
        if is_older:
            return Status.SPARE
        return Status.HELD_BACK
    if new.copy.release > old.copy.release:
        return Status.CURRENT
    if new.copy.release < old.copy.release or is_older:
        return Status.SPARE
    return Status.CURRENT


def _makes_needless(new: Version, old: Version, now: float) -> bool:
    """Of an old copy that is not current. It may hold a report's only usage, or a restatement's record."""
    if old.copy.changes or not _answers_all(new, old):
        return False
    return not old.copy.month_state.has_usage or _status_beside(new, old, now, is_undecided=False) is Status.CURRENT


def _answers_all(new: Version, old: Version) -> bool:
    return new.plans.keys() >= old.plans.keys()


def _shared_reports(one: Version, other: Version) -> list[str]:
    return [report for report in one.plans if report in other.plans]


def _has_less(new: Version, old: Version) -> bool:
    """A partial copy replaces only another partial one, and only if it has at least as much usage."""
    for report in _shared_reports(new, old):
        newer, older = new.for_report(report), old.for_report(report)
        if not newer.is_whole and (older.is_whole or newer.total < older.total):
            return True
    return False


def _changes(new: Version, old: Version) -> list[Change]:
    reports = _shared_reports(new, old)
    return [change for each in reports for change in new.for_report(each).changes_from(old.for_report(each))]
