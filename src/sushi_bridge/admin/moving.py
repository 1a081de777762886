"""Giving sets of months to another account or provider name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from sushi_bridge.accounts import AccountRef
from sushi_bridge.admin.sets import read_overlap, recipes_for
from sushi_bridge.admin.sums import sum_of
from sushi_bridge.admin.upkeep import Contents, Upkeep
from sushi_bridge.model.delivery import NewDelivery
from sushi_bridge.model.notices import Unusable
from sushi_bridge.months.moving import Overlap, month_of_move, restated_by_move
from sushi_bridge.store import accounts, copies, deliveries
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection


class SharedMonth(NamedTuple):
    """One for which the old and the new set have different figures."""

    account: AccountRef  # the old one, as it is shown
    new_id: str
    source: str
    overlap: Overlap
    is_month_of_move: bool

    @property
    def facts(self) -> object:
        return self.account.id, self.source, self.overlap.month, self.overlap.totals


class Sum(NamedTuple):
    shared: SharedMonth
    new: NewDelivery


class MovePlan(NamedTuple):
    """What is shown before a move."""

    contents: Sequence[Contents]
    months_in_common: int
    differing: Sequence[SharedMonth]

    @property
    def splits(self) -> list[SharedMonth]:
        return [shared for shared in self.differing if shared.is_month_of_move]


@dataclass(frozen=True)
class Move:
    """An account's ID starts with its provider's name, and a member's with its consortium's ID. The start changes."""

    upkeep: Upkeep
    old_starts: Sequence[str]
    new_start: str
    target: AccountRef | None  # None where a whole provider moves

    def plan(self) -> MovePlan:
        with self.upkeep.archive.database.reading() as connection:
            return self._plan(connection)

    def _plan(self, connection: Connection) -> MovePlan:
        contents, in_common, differing = [], 0, list[SharedMonth]()
        listed = self.upkeep.read_contents(connection)
        for start in self.old_starts:
            in_common += copies.months_in_common(connection, start, self.new_start)
            for entry in listed:
                if entry.account.id.startswith(start):
                    contents.append(entry)
                    differing += self._differing(connection, entry, self.new_start + entry.account.id[len(start) :])
        return MovePlan(contents, in_common, differing)

    def _differing(self, connection: Connection, entry: Contents, new_id: str) -> Iterator[SharedMonth]:
        config, keys = self.upkeep.config, self.upkeep.archive.keys
        old, new = (copies.months_with_usage(connection, key)[entry.source] for key in (entry.account.id, new_id))
        for month in sorted(old & new):
            overlap = read_overlap(connection, config, keys, entry.account.id, new_id, entry.source, month)
            if overlap.differs:
                yield SharedMonth(entry.account, new_id, entry.source, overlap, month == month_of_move(old, new))

    def sums(self, plan: MovePlan) -> list[Sum]:
        """Nothing is stored yet. Raises Unusable for a month that cannot be added up exactly."""
        found = []
        for split in plan.splits:
            recipes = recipes_for(self.upkeep.config, split.new_id, split.source)
            whose = f"{split.account.label}'s {split.source}"
            found.append(Sum(split, sum_of(self.upkeep.archive, split.overlap, recipes, whose)))
        return found

    def run(self, shown: MovePlan, sums: Sequence[Sum], now: float) -> None:
        """A set moves whole, so none moves if it has changed since it was shown."""
        archive = self.upkeep.archive
        for added in sums:
            deliveries.write(archive.database, added.new, now)
        with archive.database.writing() as connection:
            plan = self._plan(connection)
            if not _is_covered(plan, shown):
                raise Unusable("move: more has come since these months were shown. Nothing was changed")
            for old_start in self.old_starts:
                accounts.move(connection, old_start, self.new_start, self.target)
            self._record(connection, plan.differing, now)
            for shared, new in sums:
                account = accounts.find(connection, Choice(account_ids=[shared.new_id]))[shared.new_id]
                recipes = recipes_for(self.upkeep.config, account.id, shared.source)
                archive.make_current(connection, account, new, recipes, now)
        archive.database.sync()

    def _record(self, connection: Connection, differing: Iterable[SharedMonth], now: float) -> None:
        """`status` then goes on showing both figures, and `revert` can bring the others back."""
        keys = self.upkeep.archive.keys
        for shared in differing:
            moved = {copy.id: copy for copy in copies.of_account(connection, keys, shared.new_id, shared.overlap.month)}
            for copy in restated_by_move(shared.overlap, now):
                restated = replace(moved[copy.id], status=copy.status, replaced_at=now, changes=copy.changes)
                copies.put(connection, keys, [restated])


def _is_covered(plan: MovePlan, shown: MovePlan) -> bool:
    named = {(entry.account.id, entry.source): entry.all_months for entry in shown.contents}
    if any(entry.all_months - named.get((entry.account.id, entry.source), set()) for entry in plan.contents):
        return False
    return [split.facts for split in plan.splits] == [split.facts for split in shown.splits]
