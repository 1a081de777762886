"""One attempt at an order: its calls, and what their replies come to."""

import json
import logging
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

from sushi_bridge.counter.transport import Received
from sushi_bridge.harvest.visit import Visit
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import UNEXPECTED, Notice, Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import mask, may_occur
from sushi_bridge.model.usage import Member, Reply
from sushi_bridge.store import replies
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.translate import AskPlainly, Counted, count

Content = Counted | Sequence[Member]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Packed:
    """All that is kept of a reply's bytes, so that they are freed as soon as they are read."""

    status: int
    compressed: bytes
    echoed: Sequence[str]  # the secrets that may be in them

    @classmethod
    def of(cls, received: Received, secrets: Sequence[str]) -> Self:
        body = received.body
        is_searchable = json.detect_encoding(bytes(body[:4])).startswith("utf-8")
        echoed = [secret for secret in secrets if not is_searchable or may_occur(secret, body)]
        return cls(received.status, replies.compress(body), echoed)


@dataclass(frozen=True)
class Fetched:
    """A reply that has been read to its end and found usable."""

    content: Content
    packed: Packed
    plain: bool = False  # asked for with only dates and credentials
    window: MonthRange | None = None


def attempt(visit: Visit, today: date) -> Fetched | Notice:
    order = visit.order
    try:
        if order.recipe.by_member:
            _, reply, received, _ = visit.members()
            return Fetched(_members(reply), Packed.of(received, order.secrets))
        try:
            return _report(visit, order.query, today)
        except AskPlainly:
            return _report(visit, Query(order.recipe.source, order.months), today)
    except Refusal as refusal:
        return refusal.notice.without(order.secrets)
    except Exception:
        log.error("%s", mask(traceback.format_exc(), order.secrets))
        return UNEXPECTED


def _report(visit: Visit, query: Query, today: date) -> Fetched:
    _, reply, received, _ = visit.report(query)
    # A saved Standard View may be converted, but one sent in place of the full report is a failure.
    if reply.header and reply.header.report_id not in ("", query.source):
        usable_header(reply)
        raise Refusal(1000, f"The provider was asked for {query.source} and sent {reply.header.report_id}.")
    packed = Packed.of(received, visit.order.secrets)  # first, while there is most memory to spare
    counted = count(visit.order.recipe, query, reply, today, visit.window)
    return Fetched(counted, packed, not query.filters, counted.evidence.window)


def _members(reply: Reply) -> Sequence[Member]:
    if not reply.members:
        usable_header(reply)
        raise Refusal(1000, " ".join(["The provider sent no list of members.", *map(str, reply.exceptions)]))
    return reply.members
