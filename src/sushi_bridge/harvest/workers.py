"""Running the queue: a thread for each attempt, and one that keeps time."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from sushi_bridge.config import Config
from sushi_bridge.harvest import queueing
from sushi_bridge.harvest.pacing import Pacing
from sushi_bridge.harvest.settling import Settler
from sushi_bridge.harvest.visit import Acquaintance
from sushi_bridge.harvest.watches import Watches
from sushi_bridge.model.times import Clock
from sushi_bridge.store import harvests, sweep
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.store.harvests import Harvest

TICK_SECONDS = 0.2
_SWEEP_SECONDS = 600

log = logging.getLogger(__name__)


class Workers:
    def __init__(self, database: Database, config: Callable[[], Config], clock: Clock) -> None:
        self._database = database
        self._config = config
        self._clock = clock
        self.stopping = threading.Event()
        self._handed_back = threading.Event()
        self.watches = Watches()
        self.acquaintance = Acquaintance(Pacing(database, clock, self._handed_back), clock)
        self._held: dict[str, Harvest] = {}  # by lease
        self._untold: dict[str, str] = {}  # by lease, the harvests whose result this process will hand over
        self._renewed_at = self._swept_at = 0.0
        self._settler = Settler(database, self.acquaintance, self._ending)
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
        self._handed_back.set()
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
            self.watches.tell(harvest.id, self._settler.work(harvest, self._config()))
        except StoreError:
            pass  # its lease runs out, and it is taken up again
        finally:
            self._held.pop(harvest.lease, None)
            del self._untold[harvest.lease]

    @contextmanager
    def _ending(self, harvest: Harvest) -> Iterator[Connection]:
        with self.then_starting(harvest.provider) as connection:
            yield connection
            self._held.pop(harvest.lease, None)
