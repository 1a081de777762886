"""Adding a backup's months to a store that has usage, and mending damaged ones.

As with a harvest, blocks are written first, and a short transaction then makes their months current. So a merge that is
cut short has lost nothing, and another one finishes it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from sushi_bridge.accounts import owner_id
from sushi_bridge.admin.damage import describe_damage, name_account
from sushi_bridge.admin.sets import recipes_for
from sushi_bridge.archive import Archive
from sushi_bridge.config import Config
from sushi_bridge.model.months import Month, MonthRange, name_months
from sushi_bridge.model.text import natural_order
from sushi_bridge.model.times import Clock
from sushi_bridge.months.copies import LOST, Copy, Status
from sushi_bridge.months.merging import MergedMonth, merge
from sushi_bridge.reports.plans import Plan, answering_plans
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store import accounts, copies, deliveries, merging, verification
from sushi_bridge.store.backup_format import RowBatch
from sushi_bridge.store.database import Connection
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.verification import Damage
from sushi_bridge.upgrade import OldStore

_EVER = MonthRange(Month(1000, 1), Month(9999, 12))


class MergeResult(NamedTuple):
    """Each list has the lines that name the accounts and their months."""

    added: list[str]
    mended: list[str]
    held_back: list[str]
    damage: list[str]  # that is left
    old_replies: int  # of version 0.2.0, which wait for their client's credentials


def merge_backup(
    archive: Archive, config: Config, revision: str, batches: Iterable[RowBatch], clock: Clock
) -> MergeResult:
    """Raises BackupError and StoreError."""
    with merging.unpacked(revision, batches, archive.keys) as database:
        saved = Archive(database)
        OldStore(saved, clock)(config)
        with database.snapshot() as connection:
            damage = verification.find_damage(connection, archive.keys)
        saved.set_aside(damage.deliveries)
        with database.reading() as connection:
            return _Merge(archive, config, connection, damage, clock).run()


class _Plans(dict[str, dict[str, Plan]]):
    """A delivery is opened only where copies must be compared, and in whichever store it can be read."""

    def __init__(self, connections: Sequence[Connection], keys: Keys, recipes: Sequence[Recipe]) -> None:
        self._connections, self._keys, self._recipes = connections, keys, recipes

    def __missing__(self, key: str) -> dict[str, Plan]:
        self[key] = {}
        for connection in self._connections:
            if delivery := deliveries.by_id(connection, self._keys, [key]).get(key):
                self[key] = answering_plans(delivery, self._recipes)
                break
        return self[key]


@dataclass
class _Parts:
    """Of the archive, for the result."""

    months: defaultdict[tuple[str, str], set[Month]] = field(default_factory=lambda: defaultdict(set))
    member_lists: list[str] = field(default_factory=list)

    def add(self, copy: Copy) -> None:
        self.months[copy.account, copy.source].add(copy.month)

    def lines(self, connection: Connection, config: Config, keys: Keys) -> list[str]:
        known = accounts.read(connection, config, keys)
        parts = [(key, f"{source} of {name_months(own)}") for (key, source), own in self.months.items()]
        parts += [(key, "the list of members") for key in self.member_lists]
        return sorted((f"  {name_account(connection, known, key)}: {part}" for key, part in parts), key=natural_order)


class _Change(NamedTuple):
    own: Sequence[Copy]
    merged: MergedMonth

    @property
    def new(self) -> list[Copy]:
        """The copies that the store does not have yet, or not in this way."""
        return [copy for copy in self.merged.copies if copy not in self.own]

    @property
    def gained(self) -> set[str]:
        """The IDs of the deliveries that come into use."""
        return {copy.delivery for copy in self.new} - {copy.delivery for copy in self.own} - {""}


class _Merge:
    def __init__(self, archive: Archive, config: Config, backup: Connection, unusable: Damage, clock: Clock) -> None:
        """`unusable` is what is damaged in the backup."""
        self._archive, self._database, self._keys = archive, archive.database, archive.keys
        self._config, self._backup, self._unusable, self._clock = config, backup, unusable, clock
        self._added, self._mended, self._held_back = _Parts(), _Parts(), _Parts()
        self._moved: dict[str, str] = {}  # the IDs that the backup's accounts have been given since

    def run(self) -> MergeResult:
        damage = self._mend_blocks()
        for account_id, source in merging.sources(self._backup):
            for saved in self._by_owner_and_year(account_id, source):
                self._merge_months(saved)
        lists_left = self._merge_member_lists(damage.member_lists)
        old_replies = merging.copy_unclaimed_replies(self._backup, self._database)
        self._database.sync()
        with self._database.reading() as connection:
            unreadable = {*damage.deliveries, *self._unusable.deliveries}
            left = Damage([key for key in unreadable if not self._is_whole(connection, key)], lists_left)
            added, mended, held_back = (
                parts.lines(connection, self._config, self._keys)
                for parts in (self._added, self._mended, self._held_back)
            )
            return MergeResult(
                added, mended, held_back, describe_damage(connection, self._config, self._keys, left), old_replies
            )

    def _is_whole(self, connection: Connection, key: str) -> bool:
        return verification.is_whole(connection, self._keys, key)

    def _mend_blocks(self) -> Damage:
        """Gives the damage that is left. That is set aside, so that other copies of the backup can make up for it."""
        with self._database.snapshot() as connection:
            damage = verification.find_damage(connection, self._keys)
        whole = [key for key in damage.deliveries if self._is_whole(self._backup, key)]
        for key in whole:
            merging.copy_delivery(self._backup, self._database, key, self._clock())
        with self._database.reading() as connection:
            for copy in verification.damaged_copies(connection, Damage(whole)):
                self._mended.add(copy)
        left = set(damage.deliveries).difference(whole)
        self._archive.set_aside(left)
        return Damage(left, damage.member_lists)

    def _by_owner_and_year(self, account_id: str, source: str) -> Iterable[list[Copy]]:
        """The backup's copies, which follow those that have been moved to another account since."""
        saved = copies.in_range(self._backup, self._keys, account_id, source, _EVER, only_served=False)
        with self._database.reading() as connection:
            owners = merging.owners(connection, saved)
            owner = min(owners.values(), default=account_id)
            is_withheld = merging.is_withheld(connection, owner)
        if owner != account_id:
            self._moved[owner_id(account_id)] = owner_id(owner)
        groups = defaultdict[tuple[str, int], list[Copy]](list)
        for copy in saved:
            own = replace(copy, account=owners.get(copy.id, owner), is_withheld=copy.is_withheld or is_withheld)
            groups[own.account, own.month.year].append(own)
        return groups.values()

    def _merge_months(self, saved: Sequence[Copy]) -> None:
        """A gateway may change them while their blocks are copied, so they are then decided again."""
        ready = set[str]()
        while True:
            with self._database.writing() as connection:
                changes = self._decide(connection, saved)
                needed = set[str]().union(*(change.gained for change in changes))
                if needed <= ready:
                    self._save(connection, changes)
                    return
            for key in needed - ready:
                with self._database.reading() as connection:
                    is_there = self._is_whole(connection, key)
                if not is_there:
                    merging.copy_delivery(self._backup, self._database, key, self._clock())
            ready |= needed

    def _decide(self, connection: Connection, saved: Sequence[Copy]) -> list[_Change]:
        account_id, source = saved[0].account, saved[0].source
        recipes = recipes_for(self._config, account_id, source)
        plans = _Plans([connection, self._backup], self._keys, recipes)
        months = sorted({copy.month for copy in saved})
        held = copies.in_range(connection, self._keys, account_id, source, MonthRange.around(months), only_served=False)
        changes = []
        for month in months:
            own = [copy for copy in held if copy.month == month]
            merged = merge(own, [copy for copy in saved if copy.month == month], plans, self._clock())
            changes.append(_Change(own, merged))
        return changes

    def _save(self, connection: Connection, changes: Sequence[_Change]) -> None:
        for change in changes:
            merging.save_month(self._backup, connection, self._keys, change.own, change.merged)
            self._note(change)
        new = [copy for change in changes for copy in change.new]
        if not new:
            return
        merging.copy_account(self._backup, connection, new[0].account)
        if owner_id(new[0].account) != new[0].account:
            merging.copy_account(self._backup, connection, owner_id(new[0].account))
        for key in {copy.delivery for copy in new if copy.status not in LOST}.difference(self._unusable.deliveries):
            deliveries.mark_used(connection, key)
        deliveries.mark_unused(connection, {copy.delivery for change in changes for copy in change.own}, self._clock())

    def _note(self, change: _Change) -> None:
        was_held_back = {copy.id for copy in change.own if copy.status is Status.HELD_BACK}
        for copy in change.new:
            if change.merged.is_mended:
                self._mended.add(copy)
            elif change.merged.is_added:
                self._added.add(copy)
            if copy.status is Status.HELD_BACK and copy.id not in was_held_back:
                self._held_back.add(copy)

    def _merge_member_lists(self, damaged: Iterable[str]) -> set[str]:
        """Gives the accounts whose lists are still damaged."""
        left = set(damaged)
        for saved_id in merging.consortia(self._backup):
            account_id = self._moved.get(saved_id, saved_id)
            listed = deliveries.member_list(self._backup, self._keys, saved_id)
            with self._database.writing() as connection:
                if listed and not deliveries.member_list(connection, self._keys, account_id):
                    merging.copy_account(self._backup, connection, account_id)
                    deliveries.save_members(connection, self._keys, account_id, listed)
                    (self._mended if account_id in left else self._added).member_lists.append(account_id)
                    left.discard(account_id)
        return left
