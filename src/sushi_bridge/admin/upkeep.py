"""Listing, exporting, accepting, reverting, withdrawing, moving and deleting months.

Every label in a result is as it may be shown. A change takes what was shown of it, and acts on exactly that.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import msgspec

from sushi_bridge.accounts import AccountRef, Accounts, owner_id, provider_of
from sushi_bridge.archive import Archive
from sushi_bridge.config import Config, Provider
from sushi_bridge.model.months import Month, MonthRange, name_months
from sushi_bridge.model.notices import Refusal, Unusable
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import natural_order
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.months.copies import ACCEPTABLE, Copy, Status
from sushi_bridge.months.outcomes import months_by_state
from sushi_bridge.months.placing import Placement
from sushi_bridge.reports.answers import make_answer
from sushi_bridge.reports.catalogue import recipes_of
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store import accounts, copies, deliveries, harvests, verification
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.verification import Damage


class Contents(NamedTuple):
    """The months of one account and source."""

    account: AccountRef
    source: str
    months: dict[str, set[Month]]  # as months_by_state groups them
    fetched_at: float
    copy_ids: frozenset[str]  # A change acts only on these, whatever has come since they were shown.

    @property
    def all_months(self) -> set[Month]:
        return set[Month]().union(*self.months.values())


class Revert(NamedTuple):
    """What reverting one month would do."""

    account: AccountRef
    source: str
    month: Month
    earlier_ids: frozenset[str]  # of the copies that would count again
    reverted: Sequence[Copy]  # each with the changes from its figures to theirs


class ImportedFile(NamedTuple):
    id: str  # of its delivery
    account: AccountRef
    source: str
    name: str  # It is empty where the delivery cannot be read.
    institution: str
    months: Sequence[Month]
    imported_at: float
    is_withdrawn: bool


class Restatement(NamedTuple):
    account: AccountRef
    copy: Copy
    recipients: str  # the clients that were given the old figures of a report that changed


def misled(connection: Connection, restated: Copy) -> list[tuple[str, str]]:
    """Each client with each report whose old figures it was given."""
    given = copies.recipients_of(connection, restated.id)
    return [(client, report) for client, report in given if restated.has_changed_in(report)]


def name_recipients(given: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{client} ({report})" for client, report in given)


def listing_order(provider: str, label: str) -> tuple[str, str]:
    """Every listing is in the order of the IDs that the ERM sends."""
    return natural_order(label), natural_order(provider)


@dataclass(frozen=True)
class Upkeep:
    """For one part of the archive."""

    archive: Archive
    config: Config
    choice: Choice

    def contents(self) -> list[Contents]:
        with self.archive.database.reading() as connection:
            return self._contents(connection)

    def _contents(self, connection: Connection) -> list[Contents]:
        found, owners = [], self._owners(connection)
        kept = copies.find(connection, self.archive.keys, self.choice)
        for (account_id, source), group in groupby(kept, lambda copy: (copy.account, copy.source)):
            own = list(group)
            listed = [copy for copy in own if copy.status not in (Status.SPARE, Status.BARER)] or own
            fetched_at, ids = max(copy.fetched_at for copy in listed), frozenset(copy.id for copy in own)
            found.append(Contents(owners[account_id], source, months_by_state(listed), fetched_at, ids))
        return sorted(found, key=lambda entry: (_by_account(entry), entry.source))

    def restatements(self) -> list[Restatement]:
        """Within an account, the newest comes first."""
        with self.archive.database.reading() as connection:
            owners = self._owners(connection)
            restated = copies.find(connection, self.archive.keys, self.choice, only_restated=True)
            found = [
                Restatement(owners[copy.account], copy, name_recipients(misled(connection, copy)))
                for copy in sorted(restated, key=lambda copy: (-copy.replaced_at, copy.month))
            ]
        return sorted(found, key=_by_account)

    def _owners(self, connection: Connection) -> dict[str, AccountRef]:
        known = accounts.read(connection, self.config, self.archive.keys)
        return {key: known.shown(account) for key, account in accounts.find(connection, self.choice).items()}

    def _placement(self, connection: Connection, account_id: str, source: str, month: Month, now: float) -> Placement:
        provider = self.config.providers.get(provider_of(account_id), Provider())
        recipes = recipes_of(source, self.config.reports, provider.archive_until)
        months = MonthRange(month, month)
        found = copies.in_range(connection, self.archive.keys, account_id, source, months, only_served=False)
        return self.archive.placements(connection, found, recipes, now)[month]

    @contextmanager
    def _changing(self) -> Iterator[Connection]:
        with self.archive.database.writing() as connection:
            yield connection
        self.archive.database.sync()

    def _named(self, connection: Connection, shown: Iterable[Contents], *statuses: Status) -> list[Copy]:
        ids = frozenset[str]().union(*(entry.copy_ids for entry in shown))
        return [copy for copy in copies.find(connection, self.archive.keys, self.choice, statuses) if copy.id in ids]

    def accept(self, shown: Iterable[Contents], now: float) -> int:
        """Lets the copies that were held back count, and gives the number of months."""
        with self._changing() as connection:
            held_back = self._named(connection, shown, *ACCEPTABLE)
            for copy in sorted(held_back, key=lambda copy: copy.arrived_at):
                placement = self._placement(connection, copy.account, copy.source, copy.month, now)
                placement.accept(copy.id)
                copies.save(connection, self.archive.keys, [placement])
        return len({(copy.account, copy.source, copy.month) for copy in held_back})

    def reverts(self, now: float) -> list[Revert]:
        """For each month that has an earlier copy. Nothing is changed, but that damage is set aside."""
        found = []
        with self.archive.database.writing() as connection:
            owners = self._owners(connection)
            restated = copies.find(connection, self.archive.keys, self.choice, only_restated=True)
            for account_id, source, month in sorted({(copy.account, copy.source, copy.month) for copy in restated}):
                placement = self._placement(connection, account_id, source, month, now)
                if earlier := frozenset(copy.id for copy in placement.earlier_copies()):
                    placement.revert()
                    reverted = [copy for copy in placement.saved if copy.status is Status.REVERTED]
                    found.append(Revert(owners[account_id], source, month, earlier, reverted))
        return sorted(found, key=_by_account)

    def revert(self, shown: Iterable[Revert], now: float) -> int:
        """Gives the number of months. One whose copies have changed since they were shown is left alone."""
        done = 0
        with self._changing() as connection:
            for account, source, month, earlier_ids, _ in shown:
                placement = self._placement(connection, account.id, source, month, now)
                if {copy.id for copy in placement.earlier_copies()} == earlier_ids:
                    placement.revert()
                    copies.save(connection, self.archive.keys, [placement])
                    done += 1
        return done

    def imports(self, limit: int | None = None, offset: int = 0) -> list[ImportedFile]:
        """The newest first, each with all its months."""
        by_file = defaultdict[tuple[str, str], list[Copy]](list)
        with self.archive.database.reading() as connection:
            owners = self._owners(connection)
            for copy in copies.of_latest_files(connection, self.archive.keys, self.choice, limit, offset):
                by_file[copy.delivery, copy.account].append(copy)
            opened = deliveries.by_id(connection, self.archive.keys, (key for key, _ in by_file))
        found = []
        for (key, account_id), own in by_file.items():
            name = institution = ""
            if key in opened:
                name, institution = opened[key].file_name, opened[key].summaries[0].institution
            months, imported_at = sorted(copy.month for copy in own), min(copy.arrived_at for copy in own)
            is_withdrawn = all(copy.status is Status.WITHDRAWN for copy in own)
            account = owners[account_id]
            found.append(
                ImportedFile(key, account, own[0].source, name, institution, months, imported_at, is_withdrawn)
            )
        return sorted(found, key=lambda file: -file.imported_at)

    def withdraw(self, shown: Iterable[ImportedFile], now: float) -> None:
        with self._changing() as connection:
            for file in shown:
                for month in file.months:
                    placement = self._placement(connection, file.account.id, file.source, month, now)
                    placement.withdraw(file.id)
                    copies.save(connection, self.archive.keys, [placement])
                # Replies that were held back for the sake of this file's institution are judged anew.
                foreign = copies.find(
                    connection, self.archive.keys, Choice(account_ids=[file.account.id]), [Status.FOREIGN]
                )
                copies.put(
                    connection, self.archive.keys, [msgspec.structs.replace(copy, fresh_until=0) for copy in foreign]
                )

    def verify(self) -> list[str]:
        """Reads every block, sets aside what is damaged, and gives the lines that name it."""
        database, keys = self.archive.database, self.archive.keys
        with database.snapshot() as connection:
            damage = verification.find_damage(connection, keys)
            lines = describe_damage(connection, self.config, keys, damage)
        self.archive.set_aside(damage.deliveries)
        with self._changing() as connection:
            deliveries.remove_members(connection, damage.member_lists)
        return lines

    def delete(self, shown: Iterable[Contents], now: float) -> None:
        choice = self.choice
        with self._changing() as connection:
            deliveries.remove_months(connection, self._named(connection, shown), now)
            if not (choice.first or choice.last or choice.source):
                accounts.remove(connection, choice)
            for harvest in harvests.find(connection, harvests.Filter(choice)):
                harvests.remove(connection, harvest)

    def months_in_common(self, old_starts: Iterable[str], new_start: str) -> int:
        with self.archive.database.reading() as connection:
            return sum(copies.months_in_common(connection, old_start, new_start) for old_start in old_starts)

    def move(
        self, shown: Iterable[Contents], old_starts: Sequence[str], new_start: str, target: AccountRef | None
    ) -> None:
        """A set moves whole, so none moves if one has gained a month since it was shown."""
        named = {(entry.account.id, entry.source): entry.all_months for entry in shown}
        with self._changing() as connection:
            for entry in self._contents(connection):
                is_moving = entry.account.id.startswith(tuple(old_starts))
                if is_moving and not entry.all_months <= named.get((entry.account.id, entry.source), set()):
                    raise Unusable("move: more months have come since these were shown. Nothing was changed")
            for old_start in old_starts:
                accounts.move(connection, old_start, new_start, target)


def _by_account(entry: Contents | Restatement | Revert) -> tuple[str, str]:
    return listing_order(entry.account.provider, entry.account.label)


def held_answer(archive: Archive, account: AccountRef, recipe: Recipe, request: ReportRequest, now: float) -> Answer:
    """A report with no provider call. Raises StoreError and Damaged, and so may reading its report."""
    today = day_of(now)
    with archive.database.reading() as connection:
        held = archive.look_up(connection, account, recipe, request.months().ended_before(today))
    try:
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} is made only on request. Ask the gateway for it with `fetch`.")
        answer = make_answer(request, recipe, held.judged, archive.read_blocks, today)
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
    if answer.report:
        with archive.database.writing() as connection:
            copies.note_recipients(connection, [(key, "export", recipe.name) for key in held.copy_ids])
    return answer


def describe_damage(connection: Connection, config: Config, keys: Keys, damage: Damage) -> list[str]:
    """Gives the lines that name the damage, or none where newer copies have made up for all of it."""
    months = defaultdict[tuple[str, str], set[Month]](set)
    for copy in verification.damaged_copies(connection, damage):
        if not verification.is_made_up_for(connection, copy):
            months[copy.account, copy.source].add(copy.month)
    parts = [(account_id, f"{source} of {name_months(own)}") for (account_id, source), own in months.items()]
    parts += [(account_id, "the list of members") for account_id in damage.member_lists]
    if not parts:
        return []
    known = verification.stored_accounts(connection, config, keys)
    lines = [f"  {name_account(connection, known, account_id)}: {part}" for account_id, part in parts]
    return ["these parts of the archive are damaged:", *sorted(lines, key=natural_order)]


def name_account(connection: Connection, known: Accounts, account_id: str) -> str:
    name = known.label(accounts.label_of(connection, owner_id(account_id))) or "an account"
    if account_id != owner_id(account_id):
        name += f", member {known.label(accounts.label_of(connection, account_id))}"
    return f"{name} at {provider_of(account_id)}"
