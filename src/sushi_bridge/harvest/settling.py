"""Making a leased harvest's attempt, and writing down how it ended."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy import Connection

from sushi_bridge.config import Config
from sushi_bridge.harvest import patience, queueing, shelf
from sushi_bridge.harvest.attempt import Fetched, attempt
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.harvest.visit import Acquaintance, Visit
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, Notice
from sushi_bridge.model.times import day_of
from sushi_bridge.store import counters, harvests, replies, sightings, sweep
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.sightings import Sighting
from sushi_bridge.translation.translate import Counted

log = logging.getLogger(__name__)


@dataclass
class Settler:
    database: Database
    shared: Acquaintance
    ending: Callable[[Harvest], AbstractContextManager[Connection]]  # the transaction that gives up a lease
    _room: sweep.Room = field(default_factory=sweep.room_for_replies)
    _sightings: dict[str, Sighting] = field(default_factory=dict)

    def work(self, harvest: Harvest, config: Config) -> Standing | None:
        """What the waiting requests are told. None where they must ask the store."""
        order = Order.from_harvest(harvest, config, self.database.keys)
        if not order:
            notice = Notice(1000, "The configuration of this provider, account or report has changed.")
            ended = replace(patience.given_up(harvest, self.shared.clock(), notice, 0), credentials=b"", calls=b"")
            return self._record(harvest, ended, None)
        visit = Visit(self.shared, order, config)
        outcome = attempt(visit, day_of(self.shared.clock()))
        if isinstance(outcome, Notice):
            with suppress(StoreError):
                return self._set_back(harvest, visit, outcome)
            return Standing(notice=patience.without_store(outcome), calls=visit.calls)
        try:
            return self._keep(harvest, visit, outcome)
        except StoreError as error:
            with suppress(StoreError):
                self._set_back(harvest, visit, Notice(1000, f"The gateway could not store the reply: {error}."))
            return Standing(content=outcome.content, calls=visit.calls)

    def _set_back(self, harvest: Harvest, visit: Visit, notice: Notice) -> Standing | None:
        settings = visit.config.harvest
        ended = patience.after_setback(harvest, self.shared.clock(), notice, settings, visit.retry_after)
        return self._record(harvest, ended.with_calls(self.database.keys, visit.calls), visit)

    def _record(self, leased: Harvest, ended: Harvest, visit: Visit | None) -> Standing | None:
        with self.ending(leased) as connection:
            if not _save(connection, leased, ended, visit):
                return None
            if ended.number in REFUSED_CREDENTIALS:
                replies.remove_scope(connection, ended.scope)
            older, is_fresh = shelf.choose(connection, ended.scope, ended.months, ended.updated_at)
        return Standing(older) if is_fresh else queueing.standing_of(ended, older, ended.updated_at)

    def _keep(self, harvest: Harvest, visit: Visit, fetched: Fetched) -> Standing:
        now, keys, content = self.shared.clock(), self.database.keys, fetched.content
        reply, body = shelf.pack(keys, harvest, fetched, visit.calls, now)
        allowed = visit.config.harvest.max_store_mib * 2**20
        if reply.size > allowed:
            raise StoreError("it is larger than max_store_mib")
        ended = patience.after_reply(harvest, now, reply.month_states, awaits_months=shelf.awaits_months(content))
        members = [] if isinstance(content, Counted) else filter(None, map(visit.order.for_member, content))
        wanted = [order.as_harvest(keys, now) for order in members]
        with self.ending(harvest) as connection:
            queueing.ask(connection, wanted, now)  # here, since the client may have stopped waiting
            if not _save(connection, harvest, ended, visit):
                return Standing(content=content, calls=visit.calls)
            self._note_sighting(connection, harvest.provider, Sighting(visit.release or "", str(fetched.window or "")))
            self._room.make(connection, allowed, reply.size)
            replies.add(connection, reply, body)
        return Standing(reply, content=content, calls=visit.calls)

    def _note_sighting(self, connection: Connection, provider: str, seen: Sighting) -> None:
        if self._sightings.get(provider) != seen:
            sightings.note(connection, provider, seen)
            self._sightings[provider] = seen


def _save(connection: Connection, leased: Harvest, ended: Harvest, visit: Visit | None) -> bool:
    """False where the harvest has been forgotten, handed back or taken over meanwhile."""
    calls = visit.calls if visit else []
    counters.add(connection, Counter(("calls", leased.provider, str(call.status)) for call in calls))
    is_ours = harvests.save_if_leased(connection, ended, leased.lease)
    if is_ours and ended.number:
        facts = {"provider": ended.provider, "state": ended.state, "number": ended.number}
        log.info({"event": "harvest", "id": ended.id[:12], **facts})
    return is_ours
