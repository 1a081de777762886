"""Listing, exporting, accepting, moving and deleting months. Every label in a result is as it may be shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from sushi_bridge.accounts import AccountRef, provider_of
from sushi_bridge.archive import Archive
from sushi_bridge.config import Config, Provider
from sushi_bridge.model.months import Month
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import natural_order
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.months.copies import Copy, Status
from sushi_bridge.months.outcomes import months_by_state
from sushi_bridge.reports.answers import make_answer
from sushi_bridge.reports.catalogue import recipes_of
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store import accounts, copies, deliveries, harvests
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection


class Contents(NamedTuple):
    """The months of one account and source."""

    account: AccountRef
    source: str
    months: dict[str, set[Month]]  # as months_by_state groups them
    fetched_at: float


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
        found = []
        with self.archive.database.reading() as connection:
            owners = self._owners(connection)
            kept = copies.find(connection, self.archive.keys, self.choice)
            listed = (copy for copy in kept if copy.status is not Status.SPARE)
            for (account_id, source), group in groupby(listed, lambda copy: (copy.account, copy.source)):
                own = list(group)
                fetched_at = max(copy.fetched_at for copy in own)
                found.append(Contents(owners[account_id], source, months_by_state(own), fetched_at))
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

    def accept(self, now: float) -> int:
        """Lets the copies that are held back count, and gives the number of months."""
        with self.archive.database.writing() as connection:
            held_back = list(copies.find(connection, self.archive.keys, self.choice, Status.HELD_BACK))
            for copy in sorted(held_back, key=lambda copy: copy.fetched_at):
                provider = self.config.providers.get(provider_of(copy.account), Provider())
                recipes = recipes_of(copy.source, self.config.reports, provider.archive_until)
                self.archive.accept(connection, copy, recipes, now)
        return len({(copy.account, copy.source, copy.month) for copy in held_back})

    def delete(self, now: float) -> None:
        choice = self.choice
        with self.archive.database.writing() as connection:
            deliveries.remove_months(connection, choice, now)
            if not (choice.first or choice.last or choice.source):
                accounts.remove(connection, choice)
            for harvest in harvests.find(connection, harvests.Filter(choice)):
                harvests.remove(connection, harvest)

    def months_in_common(self, old_starts: Iterable[str], new_start: str) -> int:
        with self.archive.database.reading() as connection:
            return sum(copies.months_in_common(connection, old_start, new_start) for old_start in old_starts)

    def move(self, old_starts: Iterable[str], new_start: str, target: AccountRef | None) -> None:
        with self.archive.database.writing() as connection:
            for old_start in old_starts:
                accounts.move(connection, old_start, new_start, target)


def _by_account(entry: Contents | Restatement) -> tuple[str, str]:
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
