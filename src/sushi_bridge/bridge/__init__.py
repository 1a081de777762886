"""One exchange, from the request's bytes to the response's, with its record."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from sushi_bridge.access.guard import Caller, Guard
from sushi_bridge.bridge.answering import Answering
from sushi_bridge.bridge.copying import Copy
from sushi_bridge.bridge.recorder import Recorder
from sushi_bridge.bridge.spooling import Spooled, spool
from sushi_bridge.bridge.trail import Trail
from sushi_bridge.config import Config
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.model import limits
from sushi_bridge.model.notices import Notice
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import Clock
from sushi_bridge.model.usage import Answer
from sushi_bridge.store.database import Database, StoreError, WrongStore
from sushi_bridge.sushi.contract.service import Dispatcher
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.requests import Call, Dialect
from sushi_bridge.sushi.responses import fault_status, write_fault, write_response

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incoming:
    provider: str  # as the URL names it
    body: bytes
    caller: Caller
    profile: str = ""
    takes_gzip: bool = False


@dataclass(frozen=True)
class Outgoing:
    exchange_id: str
    status: int
    content_type: str
    body: Spooled


class Bridge:
    """Works on the queue between entering and leaving."""

    def __init__(self, config: Callable[[], Config], clock: Clock = time.time) -> None:
        self.config = config
        self.clock = clock
        self.database = Database(config().state_dir, config().server.database_url)
        self.harvester = Harvester(self.database, config, clock)
        self.recorder = Recorder(self.database, config)
        self._guard = Guard(clock)
        self._dispatcher = Dispatcher()

    def __enter__(self) -> Self:
        """Raises WrongStore. A store that is only away is tried again with each use."""
        try:
            self.database.open()
        except WrongStore:
            raise
        except StoreError:
            log.warning("Until the store can be used, providers are called directly and nothing is retried.")
        self.harvester.workers.start()
        self.recorder.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.harvester.workers.stop()
        self.recorder.stop()
        self.database.close()

    def exchange(self, incoming: Incoming) -> Outgoing:
        trail = Trail(self.clock())
        try:
            if len(incoming.body) > limits.REQUEST_BYTES:
                raise Unreadable(f"The request is larger than the limit of {limits.REQUEST_BYTES} bytes.")
            return self._dispatcher.dispatch(incoming.body, lambda call: self._respond(incoming, call, trail))
        except Unreadable as unreadable:
            return self._fault(incoming, unreadable, trail)

    def _respond(self, incoming: Incoming, call: Call, trail: Trail) -> Outgoing:
        caller = replace(incoming.caller, logins=[*incoming.caller.logins, *filter(None, [call.login])])
        answering = Answering(self.config(), self._guard, self.harvester, caller, trail, call.request)
        answer = answering.run(incoming.provider, incoming.profile)
        now = datetime.fromtimestamp(self.clock(), UTC)
        try:
            body = self._send(incoming, trail, answer, write_response(answer, call.dialect, now))
        except OSError as error:
            failure = Notice(1000, f"The gateway could not write the report to its temporary folder: {error.strerror}.")
            answer = replace(answer, notices=[failure], report=None)
            body = self._send(incoming, trail, answer, write_response(answer, call.dialect, now))
        return Outgoing(trail.id, 401 if answering.challenges else 200, call.dialect.content_type, body)

    def _fault(self, incoming: Incoming, unreadable: Unreadable, trail: Trail) -> Outgoing:
        config, soap = self.config(), unreadable.soap
        trail.provider, trail.is_fault = config.provider_named(incoming.provider), True
        trail.is_worth_keeping = self._guard.is_within_rate(config, incoming.caller.origin)
        answer = Answer(ReportRequest(), [Notice(0, str(unreadable), own_message="SOAP Fault")])
        body = self._send(incoming, trail, answer, iter([write_fault(str(unreadable), soap)]))
        return Outgoing(trail.id, fault_status(soap), Dialect(soap).content_type, body)

    def _send(self, incoming: Incoming, trail: Trail, answer: Answer, chunks: Iterator[bytes]) -> Spooled:
        copy = Copy(trail, self.config().console.max_message_mib * 2**20)
        body = spool(chunks, f"exchange {trail.id}", copy, may_gzip=incoming.takes_gzip)
        trail.note(f"The response is written: {copy.size:,} bytes.")
        self.recorder.add(trail, incoming.caller.origin.party, incoming.body, answer, copy)
        return body
