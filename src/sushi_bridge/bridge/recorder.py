"""Leaving the record of an exchange: a log line at once, and the rest from a thread, so that no answer waits."""

import logging
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import asdict

from sushi_bridge.bridge.copying import Copy
from sushi_bridge.bridge.trail import Trail
from sushi_bridge.config import Config
from sushi_bridge.model import limits
from sushi_bridge.model.exchange import Details, Exchange, Outcome
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Answer
from sushi_bridge.store import counters, exchanges, sweep
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.sushi.security import masked_request

DURATIONS = (0.01, 0.05, 0.25, 1, 5, 15, 30, float("inf"))  # the histogram's buckets, in seconds
_GATHER_SECONDS = 0.1
_BACKLOG = 1000
_LABEL_CHARACTERS = 100

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, database: Database, config: Callable[[], Config]) -> None:
        self._database = database
        self._config = config
        self._room = sweep.room_for_exchanges()
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._records: list[tuple[Exchange, Details]] = []
        self._amounts = defaultdict[counters.Key, float](float)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self.flush()

    def add(self, trail: Trail, address: str, body: bytes, answer: Answer, copy: Copy) -> None:
        exchange = _summary(trail, answer, "fault" if trail.is_fault else _outcome(answer))
        said = [f"{notice.number} {notice.data}"[: limits.DATA_CHARACTERS] for notice in answer.notices[:10]]
        log.info({"event": "exchange", **asdict(exchange), "address": address, "exceptions": said})
        details = _details(trail, address, body, answer, copy) if trail.is_worth_keeping else None
        number = exchange.number if exchange.number >= 1000 else 0  # a provider's own numbers are without end
        bucket = DURATIONS[bisect_left(DURATIONS, exchange.seconds)]
        with self._lock:
            self._amounts["exchanges", exchange.provider, f"{exchange.outcome} {number}"] += 1
            self._amounts["durations", exchange.provider, str(bucket)] += 1
            self._amounts["seconds", exchange.provider, ""] += exchange.seconds
            if details and len(self._records) < _BACKLOG:
                self._records.append((exchange, details))

    def _run(self) -> None:
        while not self._stopping.wait(_GATHER_SECONDS):
            self.flush()

    def flush(self) -> None:
        """While the store is away, records are dropped and totals wait."""
        with self._flushing:
            with self._lock:
                records, amounts, self._records = self._records, dict(self._amounts), []
            if not amounts:
                return
            with suppress(StoreError):
                with self._database.writing() as connection:
                    counters.add(connection, amounts)
                    if records:
                        added = exchanges.add(connection, self._database.keys, records)
                        self._room.make(connection, self._config().console.max_exchanges_mib * 2**20, added)
                with self._lock:
                    for key, amount in amounts.items():
                        self._amounts[key] -= amount
                        if not self._amounts[key]:
                            del self._amounts[key]


def _details(trail: Trail, address: str, body: bytes, answer: Answer, copy: Copy) -> Details:
    return Details(
        address,
        [(seconds, mask(text, trail.secrets)[: limits.DATA_CHARACTERS]) for seconds, text in trail.decisions],
        answer.notices,
        trail.calls,
        trail.replies,
        masked_request(body, trail.secrets),
        copy.blocks,
        copy.size,
        copy.is_whole,
    )


def _outcome(answer: Answer) -> Outcome:
    if answer.report:
        return "warning" if answer.notices else "report"
    return "queued" if answer.notices[0].queued else "error"


def _summary(trail: Trail, answer: Answer, outcome: Outcome) -> Exchange:
    request = answer.request
    months = " to ".join(dict.fromkeys(str(day)[:7] for day in (request.first_day, request.last_day) if day))
    account, report = (
        mask(text[: 3 * limits.ID_CHARACTERS], trail.secrets)[:_LABEL_CHARACTERS]
        for text in (request.customer_id, request.report)
    )
    return Exchange(
        *(trail.id, round(trail.at, 6), round(trail.seconds, 4), trail.provider, trail.client, account, report, months),
        outcome=outcome,
        number=answer.notices[0].number if answer.notices else 0,
        lines=sum(len(customer.lines) for customer in answer.report.customers) if answer.report else 0,
    )
