"""Running the queue: a thread for each attempt, and one that keeps time."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from sushi_bridge.config import Config
from sushi_bridge.harvest import patience, queueing, shelf
from sushi_bridge.harvest.attempt import Fetched, attempt
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.pacing import Pacing
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.harvest.visit import Acquaintance, Visit
from sushi_bridge.harvest.watches import Watches
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, Notice
from sushi_bridge.model.times import Clock, day_of
from sushi_bridge.store import counters, harvests, replies, sightings, sweep
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.sightings import Sighting
from sushi_bridge.translation.translate import Counted

TICK_SECONDS = 0.2
_SWEEP_SECONDS = 600

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, database: Database, config: Callable[[], Config], clock: Clock) -> None:
        self._database = database
        self._config = config
        self._clock = clock
        self.stopping = threading.Event()
        self.watches = Watches()
        self.acquaintance = Acquaintance(Pacing(database, clock, self.stopping), clock)
        self._held: dict[str, Harvest] = {}  # by lease
        self._untold: dict[str, str] = {}  # by lease, the harvests whose result this process will hand over
        self._renewed_at = self._swept_at = 0.0
        self._sightings: dict[str, Sighting] = {}
        self._room = sweep.room_for_replies()
        self._timekeeper = threading.Thread(target=self._keep_time, daemon=True)

    def start(self) -> None:
        self._timekeeper.start()

    def stop(self) -> None:
        """Calls under way are handed back, for another gateway or the next start."""
        if self.stopping.is_set():
            return
        self.stopping.set()
        self._timekeeper.join()
        if self._held:
            with suppress(StoreError), self._database.writing() as connection:
                harvests.hand_back(connection, list(self._held), self._clock())
        for harvest_id in self.watches.watched():
            self.watches.tell(harvest_id, None)

    @contextmanager
    def then_starting(self, *providers: str) -> Iterator[Connection]:
        """A writing transaction. When it is through, these providers' due harvests are under way."""
        taken: list[Harvest] = []
        try:
            with self._database.writing() as connection:
                yield connection
                for provider in providers:
                    while harvest := self._take_up(connection, provider):
                        self._held[harvest.lease] = harvest
                        taken.append(harvest)
        except BaseException:
            for harvest in taken:
                del self._held[harvest.lease]
            raise
        for harvest in taken:
            self._untold[harvest.lease] = harvest.id
            threading.Thread(target=self._work, args=[harvest], daemon=True).start()

    def _take_up(self, connection: Connection, provider: str) -> Harvest | None:
        settings = self._config().providers.get(provider)
        held = [lease for lease, each in self._held.copy().items() if each.provider == provider]
        if not settings or len(held) >= settings.max_calls or self.stopping.is_set():
            return None
        return queueing.take_up(connection, provider, self._clock(), settings.max_calls, held)

    def _keep_time(self) -> None:
        while not self.stopping.wait(TICK_SECONDS):
            try:
                self._tick(self._clock())
            except StoreError:
                continue  # which the database has logged
            except Exception:
                log.exception("The queue failed unexpectedly.")

    def _tick(self, now: float) -> None:
        if self._held and abs(now - self._renewed_at) > queueing.LEASE_SECONDS / 5:
            with self._database.writing() as connection:
                harvests.extend_leases(connection, list(self._held), now + queueing.LEASE_SECONDS)
            self._renewed_at = now
        elsewhere = self.watches.watched() - set(self._untold.copy().values())
        with self._database.reading() as connection:
            providers = self._config().providers.keys() & harvests.providers_with_work(connection, now)
            ended = elsewhere and elsewhere - harvests.active_ids(connection, now)
        for harvest_id in ended:
            self.watches.tell(harvest_id, None)
        if providers:
            with self.then_starting(*providers):
                pass
        if abs(now - self._swept_at) > _SWEEP_SECONDS:
            self._swept_at = now
            with self._database.writing() as connection:
                sweep.sweep_by_age(connection, now, self._config().console.exchange_days)

    def _work(self, harvest: Harvest) -> None:
        try:
            self.watches.tell(harvest.id, self._attempt(harvest))
        except StoreError:
            pass  # its lease runs out, and it is taken up again
        finally:
            self._held.pop(harvest.lease, None)
            del self._untold[harvest.lease]

    def _attempt(self, harvest: Harvest) -> Standing | None:
        config = self._config()
        order = (
            Order.from_harvest(harvest, config, self._database.keys) if harvest.provider in config.providers else None
        )
        if not order:
            notice = Notice(1000, "The configuration of this provider or report has changed.")
            harvest = replace(harvest, calls=b"[]")
            return self._record(harvest, replace(patience.given_up(harvest, self._clock(), notice, 0), credentials=b""))
        visit = Visit(self.acquaintance, order, config)
        outcome = attempt(visit, day_of(self._clock()))
        if self.stopping.is_set():
            return None
        harvest = replace(harvest, calls=msgspec.json.encode(visit.calls))
        if isinstance(outcome, Notice):
            with suppress(StoreError):
                return self._set_back(harvest, outcome, visit.retry_after)
            return Standing(notice=patience.without_store(outcome), calls=visit.calls)
        try:
            return self._keep(harvest, visit, outcome)
        except StoreError as error:
            with suppress(StoreError):
                self._set_back(harvest, Notice(1000, f"The gateway could not store the reply: {error}."))
            return Standing(content=outcome.content, calls=visit.calls)

    def _set_back(self, harvest: Harvest, notice: Notice, retry_after: str = "") -> Standing | None:
        first_retry = self._config().harvest.first_retry_seconds
        return self._record(harvest, patience.after_setback(harvest, self._clock(), notice, first_retry, retry_after))

    def _record(self, leased: Harvest, ended: Harvest) -> Standing | None:
        with self.then_starting(leased.provider) as connection:
            if not self._end(connection, leased, ended):
                return None
            if ended.number in REFUSED_CREDENTIALS:
                replies.remove_scope(connection, ended.scope)
            older, is_fresh = shelf.choose(connection, ended.scope, ended.months, ended.updated_at)
        return Standing(older) if is_fresh else queueing.standing_of(ended, older, ended.updated_at)

    def _keep(self, harvest: Harvest, visit: Visit, fetched: Fetched) -> Standing:
        now, keys, content = self._clock(), self._database.keys, fetched.content
        reply, body = shelf.pack(keys, harvest, fetched, shelf.facts_about(fetched, visit.order, visit.calls), now)
        allowed = visit.config.harvest.max_store_mib * 2**20
        if reply.size > allowed:
            raise StoreError("it is larger than max_store_mib")
        ended = patience.after_reply(harvest, now, reply.month_states, awaits_months=shelf.awaits_months(content))
        with self.then_starting(harvest.provider) as connection:
            # The members' reports are queued here, since the client may have stopped waiting.
            for order in [] if isinstance(content, Counted) else filter(None, map(visit.order.for_member, content)):
                queueing.ask(connection, order.as_harvest(keys, now), now)
            if not self._end(connection, harvest, ended):
                return Standing(content=content, calls=visit.calls)
            self._note_sighting(connection, visit, fetched)
            self._room.make(connection, allowed, reply.size)
            replies.add(connection, reply, body)
        return Standing(reply, content=content, calls=visit.calls)

    def _note_sighting(self, connection: Connection, visit: Visit, fetched: Fetched) -> None:
        provider, seen = visit.order.provider, Sighting(visit.release or "", str(fetched.window or ""))
        if self._sightings.get(provider) != seen:
            sightings.note(connection, provider, seen)
            self._sightings[provider] = seen

    def _end(self, connection: Connection, leased: Harvest, ended: Harvest) -> bool:
        """False where the harvest has been forgotten, or taken over, meanwhile."""
        is_ours = harvests.save_if_leased(connection, ended, leased.lease)
        counters.add(connection, Counter(("calls", leased.provider, str(call.status)) for call in leased.last_calls))
        self._held.pop(leased.lease, None)
        if is_ours and ended.number:
            facts = {"provider": ended.provider, "state": ended.state, "number": ended.number}
            log.info({"event": "harvest", "id": ended.id[:12], **facts})
        return is_ours
