"""One try at a job: its calls first, and then what they brought goes into the archive."""

import logging
import traceback
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy

from sqlalchemy import Connection

from sushi_bridge.archive.storage import Archive, NewDelivery
from sushi_bridge.harvest import failures
from sushi_bridge.harvest.releases import Fetcher
from sushi_bridge.harvest.session import ProviderSession
from sushi_bridge.model.months import Month, MonthState
from sushi_bridge.model.notices import UNEXPECTED, Notice, Refusal
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Member
from sushi_bridge.store import counters, provider_status, replies

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, archive: Archive, session: ProviderSession) -> None:
        """Raises StoreError."""
        self._archive = archive
        self.session = session
        job, now = session.job, session.providers.clock()
        self.account = job.account(archive.database.keys)
        with archive.database.reading() as connection:
            self._status = provider_status.load(connection, job.provider, job.settings.url, now)
            history = archive.history(connection, self.account, job.recipe.source)
            # A new copy must give every report that the old one gave, or a restatement would reach only some.
            held = archive.reports_held(connection, self.account, job.recipes, job.months) if history else []
        self._status_before = deepcopy(self._status)
        self._fetcher = Fetcher(session, self._status, [job.recipe, *held], history)
        self.members: Sequence[Member] = []
        self.arrivals: Sequence[NewDelivery] = []

    def fetch(self) -> Notice | None:
        """Makes the calls, and gives the reason if they bring nothing."""
        job = self.session.job
        try:
            if job.recipe.by_member:
                self.members = self._fetcher.members()
            else:
                self.arrivals = self._fetcher.months()
        except Refusal as refusal:
            return refusal.notice.without(job.secrets)
        except OSError as error:
            return Notice(1000, f"The gateway could not write the reply to its temporary folder: {error.strerror}.")
        except Exception:
            log.error("%s", mask(traceback.format_exc(), job.secrets))
            return UNEXPECTED
        return None

    @property
    def size(self) -> int:
        return sum(arrival.size for arrival in self.arrivals)

    @property
    def is_undecided(self) -> bool:
        return any(verdict.is_undecided for arrival in self.arrivals for verdict in arrival.verdicts.values())

    def write_blocks(self) -> None:
        for arrival in self.arrivals:
            self._archive.write_blocks(arrival, self.session.providers.clock())

    def note_success(self, connection: Connection, now: float) -> None:
        keys, job, fetcher = self._archive.database.keys, self.session.job, self._fetcher
        failures.note_success(connection, keys, job)
        failures.note_releases(connection, keys, job, fetcher.answered, fetcher.release_failures, now)

    def make_current(self, connection: Connection, now: float, retry_at: float) -> dict[Month, MonthState]:
        """Gives the state that each month has afterwards."""
        job, states = self.session.job, dict[Month, MonthState]()
        if self.members:
            self._archive.save_members(connection, self.account, self.members, now)
        for arrival in self.arrivals:
            states |= self._archive.make_current(connection, self.account, arrival, job.recipes, now, retry_at)
        return states

    def record(self, connection: Connection, now: float) -> int:
        """Keeps the raw replies, the count of calls, and what was learned of the provider. Gives the bytes added."""
        job, calls = self.session.job, self.session.calls
        counters.add(connection, Counter(("calls", job.provider, str(call.status)) for call in calls))
        if self._status != self._status_before:
            provider_status.save(connection, job.provider, self._status)
        kept, size = {arrival.delivery.id for arrival in self.arrivals}, 0
        for fetched, window in self._fetcher.fetched:
            if fetched.id not in kept:
                continue
            for number, reply in enumerate(fetched.replies):
                reply_id = replies.reply_id(fetched.id, number)
                size += replies.add(connection, self._archive.database.keys, reply_id, reply.raw, window, calls, now)
        return size
