from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from flask import Blueprint, Response, abort, render_template

from sushi_bridge.gateway.responses import inflate
from sushi_bridge.model.exchange import OUTCOMES, Details, Exchange, ProviderCall
from sushi_bridge.store import exchanges, replies
from sushi_bridge.store.replies import ReplyFacts, StoredReply
from sushi_bridge.web.console import messages
from sushi_bridge.web.console.pages import download, gateway, given, number_given, paged

_SHOWN_BLOCKS = 8  # The envelope takes four before the first items.

views = Blueprint("exchanges", __name__)


@dataclass(frozen=True)
class Record:
    exchange: Exchange
    details: Details
    member: int  # which of the replies behind the answer is meant
    reply: StoredReply | None  # None where there was none, or it has left the record
    facts: ReplyFacts | None

    @property
    def calls(self) -> list[ProviderCall]:
        """Those that fetched the reply, and those that failed."""
        return list(dict.fromkeys([*(self.facts.calls if self.facts else []), *self.details.calls]))

    @property
    def has_whole_reply(self) -> bool:
        return bool(self.facts and not self.facts.full_size)

    def reply_chunks(self) -> tuple[int, Iterator[bytes]]:
        """The size that is kept, and those bytes as they came."""
        database, key = gateway().database, self.reply.id if self.reply else ""
        with database.reading() as connection:
            return replies.opened(replies.sealed_body(connection, key), database.keys, key)

    def answer_chunks(self) -> Iterator[bytes]:
        return map(inflate, self.details.answer)


def record_given() -> Record:
    gateway().recorder.flush()
    database, member = gateway().database, number_given("member", 0)
    with database.reading() as connection:
        exchange, details = exchanges.get(connection, database.keys, given("id")) or abort(
            404, "No such exchange is kept."
        )
        reply = replies.get(connection, details.replies[member][1]) if member < len(details.replies) else None
        facts = reply.facts_with(database.keys) if reply else None
    return Record(exchange, details, member, reply, facts)


@views.get("/exchanges")
def listing() -> str:
    gateway().recorder.flush()
    with gateway().database.reading() as connection:
        find = partial(
            exchanges.find, connection, words=given("words"), provider=given("provider"), outcome=given("outcome")
        )
        found = paged(lambda limit, offset: find(limit=limit, offset=offset))
    return render_template("console/exchanges.html", found=found, kinds=OUTCOMES)


@views.get("/exchange")
def show() -> str:
    record = record_given()
    details = record.details
    reply = None
    if record.facts:
        size, chunks = record.reply_chunks()
        start = b"".join(islice(chunks, 3))[: 2 * messages.SHOWN_BYTES]
        reply = messages.shown(messages.masked_reply(start, record.facts.echoed), record.facts.full_size or size)
    elif record.calls:
        reply = messages.shown(record.calls[-1].excerpt.encode(), record.calls[-1].size)
    return render_template(
        "console/exchange.html",
        record=record,
        request_shown=messages.shown(details.request, len(details.request)),
        reply_shown=reply,
        answer_shown=messages.shown(b"".join(islice(record.answer_chunks(), _SHOWN_BLOCKS)), details.answer_size),
    )


@views.get("/download")
def download_message() -> Response:
    record, part = record_given(), given("part")
    details, name = record.details, record.exchange.id
    if part == "request":
        return download([details.request], f"{name}-request.xml")
    if part == "calls":
        lines = (f"GET {call.url}\n{call.status or 'no reply'}\n{call.excerpt}\n\n".encode() for call in record.calls)
        return download(lines, f"{name}-calls.txt")
    if part == "answer":
        return download(record.answer_chunks(), f"{name}-answer{'' if details.answer_is_whole else '-start'}.xml")
    if not record.facts:
        abort(404, "That reply is not in the store.")
    body = messages.masked_reply(b"".join(record.reply_chunks()[1]), record.facts.echoed)
    return download([body], f"{name}-reply{'' if record.has_whole_reply else '-start'}.json")
