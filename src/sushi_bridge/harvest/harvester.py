"""What a request asks of the queue: the replies to its orders, within its time."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty

from msgspec.structs import replace

from sushi_bridge.config import Config
from sushi_bridge.harvest import patience, queueing, shelf
from sushi_bridge.harvest.attempt import Content, attempt
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.harvest.visit import Visit
from sushi_bridge.harvest.workers import TICK_SECONDS, Workers
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.times import DAY, Clock, day_of
from sushi_bridge.store import harvests, replies
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.store.harvests import FOR_A_CLIENT, Harvest
from sushi_bridge.translation.translate import Counted

_BATCH = 100  # harvests in a transaction, which all other writing waits for


class Harvester:
    def __init__(self, database: Database, config: Callable[[], Config], clock: Clock) -> None:
        self._database = database
        self._config = config
        self._clock = clock
        self.workers = Workers(database, config, clock)
        self._direct_calls = defaultdict[str, threading.Lock](threading.Lock)

    def ask(self, orders: Sequence[Order], deadline: float) -> list[Standing]:
        """The orders are for one provider, and the deadline is on the monotonic clock."""
        if not orders:
            return []
        with self.workers.watches.seat(orders[0].provider) as seated:
            deadline = deadline if seated else 0
            try:
                wanted = [replace(self._as_harvest(order), priority=FOR_A_CLIENT) for order in orders]
                standings = self._wait({each.id: each for each in wanted}, deadline)
            except StoreError:
                return [self._ask_directly(order, deadline) for order in orders]
        return [standings[each.id] for each in wanted]

    def _as_harvest(self, order: Order) -> Harvest:
        return order.as_harvest(self._database.keys, self._clock())

    def _wait(self, wanted: Mapping[str, Harvest], deadline: float) -> dict[str, Standing]:
        with self.workers.watches.watching(wanted) as news:
            standings = self._submit(wanted.values())
            active = {key for key, standing in standings.items() if standing.active}
            with suppress(Empty):
                while active and not self.workers.stopping.is_set():
                    key, told = news.get(timeout=max(0, deadline - time.monotonic()))
                    if key in active:
                        standings |= {key: told} if told else self._submit([wanted[key]])
                        if not standings[key].active:
                            active.remove(key)
            return standings | self._submit(wanted[key] for key in active)

    def _submit(self, wanted: Iterable[Harvest]) -> dict[str, Standing]:
        standings, rest = dict[str, Standing](), iter(wanted)
        while batch := list(islice(rest, _BATCH)):
            # Apart from the writing, so that a fresh reply waits for no lock and is served from a full disk.
            with self._database.reading() as connection:
                chosen = {each.id: shelf.choose(connection, each.scope, each.months, self._clock()) for each in batch}
            standings |= {key: Standing(reply) for key, (reply, is_fresh) in chosen.items() if is_fresh}
            if missing := [each for each in batch if each.id not in standings]:
                with self.workers.then_starting(*{each.provider for each in missing}) as connection:
                    standings |= queueing.ask(connection, missing, self._clock())
        return standings

    def _ask_directly(self, order: Order, deadline: float) -> Standing:
        """Without the store: one call at a time from this process, inside the request's own time."""
        lock = self._direct_calls[order.provider]
        seconds = deadline - time.monotonic()
        if seconds <= 0 or not lock.acquire(timeout=seconds):
            return Standing(notice=patience.without_store(Notice(1000, "The provider's turn did not come in time.")))
        try:
            visit = Visit(self.workers.acquaintance, order, self._config(), deadline)
            outcome = attempt(visit, day_of(self._clock()))
        finally:
            lock.release()
        if not isinstance(outcome, Notice):
            return Standing(content=outcome.content, calls=visit.calls)
        return Standing(notice=patience.without_store(outcome), calls=visit.calls)

    def open(self, order: Order, standing: Standing) -> Content:
        """Raises the standing's notice where it has no reply."""
        content = standing.content
        if content and (not isinstance(content, Counted) or content.recipe.parts == order.recipe.parts):
            return content
        if standing.notice and not standing.reply:
            raise Refusal.of(standing.notice)
        if standing.reply:
            with suppress(StoreError):
                return shelf.unpack(self._database, order, standing.reply)
        raise Refusal(1000, "The gateway could not read the reply from its store. Ask again.")

    def behind(self, standing: Standing) -> tuple[list[ProviderCall], Sequence[str] | None]:
        """The calls that fetched its reply and those that failed, and the secrets in the reply if that is known."""
        keys = self._database.keys if standing.reply or standing.harvest else None
        facts = shelf.facts_of(keys, standing.reply) if keys and standing.reply else None
        failed = standing.harvest.last_calls(keys) if keys and standing.harvest else []
        return [*(facts.calls if facts else standing.calls), *failed], facts.echoed if facts else None

    def collect(self, standings: Iterable[Standing]) -> None:
        """From now on these replies are fresh for a day at most."""
        if uncollected := [each.reply for each in standings if each.reply and not each.reply.collected]:
            with suppress(StoreError), self._database.writing() as connection:
                replies.mark_collected(connection, uncollected, self._clock() + DAY)

    def fetch_ahead(self, orders: Iterable[Order]) -> Iterator[tuple[Order, Standing]]:
        """Each order once it has a reply or has had an attempt. Clients' requests go first."""
        wanted = {harvest.id: (order, harvest) for order in orders for harvest in [self._as_harvest(order)]}
        unknown = set(wanted)
        while wanted:
            for key, standing in self._submit(wanted[key][1] for key in wanted if key in unknown).items():
                if not standing.active:
                    yield wanted.pop(key)[0], standing
            time.sleep(TICK_SECONDS if wanted else 0)
            with self._database.reading() as connection:
                unknown = wanted.keys() - harvests.active_ids(connection, self._clock())
