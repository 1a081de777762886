"""Asking a COUNTER API for the JSON side."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sushi_bridge.compare.subject import MAX_JSON_BYTES, Subject
from sushi_bridge.counter import transport
from sushi_bridge.counter.query import endpoint, report_parameters
from sushi_bridge.counter.releases import Heard, ask_either_release
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.model.request import Query
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.translation.exceptions import doubts_parameters


class Sent(NamedTuple):
    status: int
    body: bytes | bytearray
    asked_plainly: bool


def ask(url: str, credentials: Mapping[str, str], subject: Subject, seconds: float, *, allow_http: bool) -> Sent:
    """For the report's metrics in every row, so that what the gateway filters out can be seen. Raises Refusal."""
    bounds = transport.Bounds(time.monotonic() + seconds, seconds, MAX_JSON_BYTES, allow_http)
    narrow = subject.recipe.query(subject.months)

    def get(query: Query, release: Release) -> Heard:
        parameters = {**credentials, **report_parameters(query, release, full_dates=True)}
        received = transport.get(endpoint(url, release, f"reports/{query.source.lower()}"), parameters, bounds)
        return Heard(release, read_reply(received.body, received.status), received)

    wide = replace(narrow, filters={"Metric_Type": narrow.filters["Metric_Type"]})
    heard = ask_either_release(lambda release: get(wide, release))
    balked = doubts_parameters(heard.reply) and not any(heard.reply.entries)
    if balked:
        heard = get(Query(narrow.source, narrow.months), heard.release)
    return Sent(heard.received.status, heard.received.body, asked_plainly=balked)
