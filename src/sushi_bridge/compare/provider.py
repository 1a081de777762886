"""Asking a COUNTER API for the JSON side."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sushi_bridge.compare.subject import MAX_JSON_BYTES, Subject
from sushi_bridge.counter import transport
from sushi_bridge.counter.query import endpoint, report_parameters, with_query
from sushi_bridge.counter.releases import is_absent, may_be_absent
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.model.request import Query
from sushi_bridge.model.usage import Reply
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.translation.exceptions import doubts_parameters


class Sent(NamedTuple):
    release: Release
    query: Query
    reply: Reply
    body: bytes

    @property
    def has_items(self) -> bool:
        return any(self.reply.batches)


def ask(url: str, credentials: Mapping[str, str], subject: Subject, seconds: float, *, allow_http: bool) -> Sent:
    """For the report's metrics in every row, so that what the report leaves out can be seen. Raises Refusal."""
    bounds = transport.Bounds(time.monotonic() + seconds, seconds, MAX_JSON_BYTES, allow_http)
    narrow = subject.recipe.query(subject.months)

    def get(query: Query, release: Release) -> Sent:
        parameters = {**credentials, **report_parameters(query, release, full_dates=True)}
        target = with_query(endpoint(url, release, f"reports/{query.source.lower()}"), parameters)
        with transport.get(target, bounds) as received:
            body = b"".join(received.chunks)
        return Sent(release, query, read_reply(body, received.status), body)

    wide = replace(narrow, filters={"Metric_Type": narrow.filters["Metric_Type"]})
    sent = get(wide, "5.1")
    if is_absent(sent.reply) or may_be_absent(sent.reply):
        older = get(wide, "5")
        if older.has_items or (is_absent(sent.reply) and not is_absent(older.reply)):
            sent = older
    if doubts_parameters(sent.reply) and not sent.has_items:
        return get(Query(narrow.source, narrow.months), sent.release)
    return sent
