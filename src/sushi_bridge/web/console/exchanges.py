from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from flask import Blueprint, Response, abort, render_template

from sushi_bridge.bridge.copying import inflate
from sushi_bridge.harvest import shelf
from sushi_bridge.model.exchange import OUTCOMES, Details, Exchange
from sushi_bridge.store import exchanges, replies
from sushi_bridge.store.replies import StoredReply
from sushi_bridge.web.console import messages
from sushi_bridge.web.console.pages import bridge, download, given, number_given, paged

views = Blueprint("exchanges", __name__)


@dataclass(frozen=True)
class Record:
    exchange: Exchange
    details: Details
    member: int  # which of a consortium's replies is meant
    reply: StoredReply | None  # None where there was none, or it has left the store

    def answer_chunks(self) -> Iterator[bytes]:
        return map(inflate, self.details.answer)


def record_given() -> Record:
    bridge().recorder.flush()
    database, member = bridge().database, number_given("member", 0)
    with database.reading() as connection:
        exchange, details = exchanges.get(connection, database.keys, given("id")) or abort(
            404, "No such exchange is kept."
        )
        reply = replies.get(connection, details.replies[member][1]) if member < len(details.replies) else None
    return Record(exchange, details, member, reply)


@views.get("/exchanges")
def listing() -> str:
    bridge().recorder.flush()
    with bridge().database.reading() as connection:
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
    if record.reply:
        body, facts = shelf.take(bridge().database, record.reply)
        reply = messages.shown(shelf.masked(body[: 2 * messages.SHOWN_BYTES], facts.echoed), len(body))
    elif details.calls:
        reply = messages.shown(details.calls[-1].excerpt.encode(), details.calls[-1].size)
    return render_template(
        "console/exchange.html",
        record=record,
        request_shown=messages.shown(details.request, len(details.request)),
        reply_shown=reply,
        answer_shown=messages.shown(next(record.answer_chunks()), details.answer_size),
    )


@views.get("/download")
def download_message() -> Response:
    record, part = record_given(), given("part")
    details, name = record.details, record.exchange.id
    if part == "request":
        return download([details.request], f"{name}-request.xml")
    if part == "calls":
        lines = (f"GET {call.url}\n{call.status or 'no reply'}\n{call.excerpt}\n\n".encode() for call in details.calls)
        return download(lines, f"{name}-calls.txt")
    if part == "answer":
        return download(record.answer_chunks(), f"{name}-answer{'' if details.answer_is_whole else '-start'}.xml")
    body, facts = shelf.take(bridge().database, record.reply or abort(404, "That reply is not in the store."))
    return download([shelf.masked(body, facts.echoed)], f"{name}-reply.json")
