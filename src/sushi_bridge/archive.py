"""Reading and writing the months of each account and source report.

A delivery's blocks are written first, and one short transaction then makes its months current. So after a crash a month
is wholly its old copy or wholly its new one. months/ makes the decisions.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from secrets import token_hex

from sushi_bridge.accounts import AccountRef
from sushi_bridge.model import blocks
from sushi_bridge.model.delivery import Delivery, NewDelivery
from sushi_bridge.model.months import Month, MonthRange, MonthState
from sushi_bridge.model.usage import Member
from sushi_bridge.months.copies import ChosenCopies, Copy, MemberList, choose
from sushi_bridge.months.dates import FRESH_SECONDS
from sushi_bridge.months.placing import Placement, is_disproved, new_copy
from sushi_bridge.reports.plans import Plan, answering_plans
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store import accounts, copies, deliveries
from sushi_bridge.store.database import Connection, Database
from sushi_bridge.store.deliveries import Damaged
from sushi_bridge.store.keys import Keys

log = logging.getLogger(__name__)


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    @property
    def keys(self) -> Keys:
        return self.database.keys

    def look_up(self, connection: Connection, account: AccountRef, recipe: Recipe, months: MonthRange) -> ChosenCopies:
        """A month whose delivery is damaged counts as not held, and is set aside when it comes anew."""
        found = self._seen_by(connection, account, recipe.source, months)
        return choose(recipe, months, found, deliveries.of_copies(connection, self.keys, found))

    def reports_held(
        self, connection: Connection, account: AccountRef, recipes: Sequence[Recipe], months: MonthRange
    ) -> list[Recipe]:
        """Those of a source's recipes that the API has answered for any of these months."""
        found = [copy for copy in self._seen_by(connection, account, recipes[0].source, months) if not copy.is_imported]
        opened = deliveries.of_copies(connection, self.keys, found).values()
        return [recipe for recipe in recipes if any(Plan(recipe, delivery).is_answer for delivery in opened)]

    def _seen_by(self, connection: Connection, account: AccountRef, source: str, months: MonthRange) -> list[Copy]:
        found = copies.in_range(connection, self.keys, account.id, source, months)
        return [copy for copy in found if account.sees(copy.mark)]

    def read_blocks(self, delivery: Delivery, number: int) -> Iterator[blocks.Block]:
        """Raises Damaged, and its months then count as not held. No connection is held between blocks."""
        first = sum(summary.blocks for summary in delivery.summaries[:number])
        for place in range(first, first + delivery.summaries[number].blocks):
            try:
                data = deliveries.read_block(self.database, delivery.id, place)
            except Damaged:
                with self.database.writing() as connection:
                    _set_aside(connection, delivery.id)
                raise
            yield blocks.decode(data)

    def make_current(
        self,
        connection: Connection,
        account: AccountRef,
        new: NewDelivery,
        recipes: Sequence[Recipe],
        now: float,
        retry_at: float = 0,
    ) -> dict[Month, MonthState]:
        """Gives the state that each month has afterwards. One that is not ready stands until `retry_at`."""
        delivery = new.delivery
        deliveries.mark_used(connection, delivery.id)
        accounts.save(connection, account)
        if new.has_usage:
            copies.trust_credentials(connection, account, new)
        everyones = copies.in_range(connection, self.keys, account.id, delivery.query.source, delivery.months)
        found = [copy for copy in everyones if account.sees(copy.mark) or is_disproved(copy, new)]
        placements = self._placements(connection, found, recipes, now, delivery)
        states, mark = {}, account.mark_for(new)
        for month, verdict in new.verdicts.items():
            copy = new_copy(new, month, token_hex(8), account.id, mark, retry_at)
            states[month] = placements[month].add(copy, is_undecided=verdict.is_undecided)
        saved = copies.save(connection, self.keys, list(placements.values()))
        if restated := sorted({str(copy.month) for copy in saved if copy.replaced_at == now}):
            whose = {"provider": account.provider, "account": account.label}
            log.warning({"event": "restatement", **whose, "months": restated})
        if found or not saved:
            deliveries.mark_unused(connection, {delivery.id, *(copy.delivery for copy in found)}, now)
        return states

    def accept(self, connection: Connection, held_back: Copy, recipes: Sequence[Recipe], now: float) -> None:
        month = held_back.month
        found = copies.in_range(connection, self.keys, held_back.account, held_back.source, MonthRange(month, month))
        placement = self._placements(connection, found, recipes, now)[month]
        placement.accept(held_back.id)
        copies.save(connection, self.keys, [placement])

    def _placements(
        self, connection: Connection, found: Sequence[Copy], recipes: Sequence[Recipe], now: float, *new: Delivery
    ) -> defaultdict[Month, Placement]:
        opened = deliveries.of_copies(connection, self.keys, found)
        for key in {copy.delivery for copy in found} - opened.keys():
            _set_aside(connection, key)
        if not opened:
            recipes = []  # Plans serve only to compare copies.
        plans = {delivery.id: answering_plans(delivery, recipes) for delivery in (*opened.values(), *new)}
        by_month = defaultdict[Month, list[Copy]](list)
        for copy in found:
            if copy.delivery in opened:
                by_month[copy.month].append(copy)
        placements = {month: Placement(own, plans, now) for month, own in by_month.items()}
        return defaultdict(lambda: Placement([], plans, now), placements)

    def member_list(self, connection: Connection, account: AccountRef) -> MemberList | None:
        return deliveries.member_list(connection, self.keys, account.id)

    def save_members(self, connection: Connection, account: AccountRef, members: Sequence[Member], at: float) -> None:
        accounts.save(connection, account)
        deliveries.save_members(connection, self.keys, account.id, MemberList(members, at, at + FRESH_SECONDS))


def _set_aside(connection: Connection, delivery_id: str) -> None:
    if months := copies.set_aside(connection, delivery_id):
        log.error("%d months of the archive cannot be decrypted. They are set aside, and fetched again.", months)
