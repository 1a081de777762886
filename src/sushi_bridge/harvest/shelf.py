"""Which stored reply may serve an order, and putting replies away and taking them out again."""

import re
import secrets
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import Connection

from sushi_bridge.counter.lists import read_members
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.harvest.attempt import Content, Fetched
from sushi_bridge.harvest.order import Order
from sushi_bridge.model import limits
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.months import MonthRange, MonthState
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import SHORT_SECRET, as_text, mask
from sushi_bridge.model.times import DAY, day_of
from sushi_bridge.store import replies
from sushi_bridge.store.database import Database, StoreError
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.replies import StoredReply
from sushi_bridge.translation.translate import Counted, count

_COMPLETE = {MonthState.USAGE, MonthState.NO_USAGE}
_ITEMS = re.compile(r'(?is)"report_?items".*?(?="(report_?header|exceptions?)"|$)')
_WITH_USAGE = {MonthState.USAGE, MonthState.PARTIAL}


class Facts(Struct, frozen=True):
    status: int
    plain: bool
    window: MonthRange | None
    calls: Sequence[ProviderCall]
    echoed: Sequence[str]  # secrets that may be in the body, which is kept as it came, to mask wherever it is shown


def choose(connection: Connection, scope: str, months: MonthRange, now: float) -> tuple[StoredReply | None, bool]:
    """The reply to serve, and whether it is fresh. One that is not only stands in for a provider that fails."""
    for reply in replies.covering(connection, scope, months):
        states = set(reply.states_of(months))
        # Usage may yet turn up where there was none, so an empty reply does not wait to be collected.
        fresh_until = reply.fresh_until if states & _WITH_USAGE else min(reply.fresh_until, reply.fetched_at + DAY)
        if now < fresh_until and (states <= _COMPLETE or reply.months == months):
            return reply, True
        if states <= _COMPLETE and now < reply.fetched_at + limits.REPLY_DAYS * DAY:
            return reply, False  # an older one may still be fresh, but its figures are superseded
    return None, False


def awaits_months(content: Content) -> bool:
    return isinstance(content, Counted) and content.awaits_months


def pack(
    keys: Keys, harvest: Harvest, fetched: Fetched, calls: Sequence[ProviderCall], now: float
) -> tuple[StoredReply, bytes]:
    reply_id, content = secrets.token_hex(16), fetched.content
    facts = Facts(fetched.packed.status, fetched.plain, fetched.window, calls, fetched.packed.echoed)
    sealed = keys.seal(msgspec.json.encode(facts), reply_id)
    body = keys.seal(fetched.packed.compressed, reply_id)
    reply = StoredReply(
        reply_id,
        harvest.scope,
        harvest.first_month,
        harvest.last_month,
        content.month_states if isinstance(content, Counted) else MonthState.USAGE * len(harvest.months),
        fetched_at=now,
        fresh_until=now + (1 if awaits_months(content) else limits.REPLY_DAYS) * DAY,
        collected=False,
        size=len(body) + len(sealed),
        facts=sealed,
    )
    return reply, body


def facts_of(keys: Keys, reply: StoredReply) -> Facts:
    return msgspec.json.decode(keys.open(reply.facts, reply.id), type=Facts)


def take(database: Database, reply: StoredReply) -> tuple[bytes, Facts]:
    with database.reading() as connection:
        body, facts = replies.body(connection, database.keys, reply.id), facts_of(database.keys, reply)
    if body is None:
        raise StoreError("the reply has just been removed")
    return body, facts


def masked(body: bytes, echoed: Sequence[str]) -> bytes:
    """For people. Among the items only a long secret is masked: a short one that matches there is usage."""
    if not echoed:
        return body
    text = as_text(body)
    items = _ITEMS.search(text)
    start, end = items.span() if items else (0, 0)
    long_ones = [secret for secret in echoed if len(secret) >= SHORT_SECRET]
    return (mask(text[:start], echoed) + mask(text[start:end], long_ones) + mask(text[end:], echoed)).encode()


def unpack(database: Database, order: Order, reply: StoredReply) -> Content:
    """As it was read on the day that it came."""
    body, facts = take(database, reply)
    if order.recipe.by_member:
        return read_members(body, facts.status).members
    query = Query(order.recipe.source, reply.months) if facts.plain else order.recipe.query(reply.months)
    return count(order.recipe, query, read_reply(body, facts.status), day_of(reply.fetched_at), lambda: facts.window)
