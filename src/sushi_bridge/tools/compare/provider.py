"""Asking a COUNTER API for the Release 5 or 5.1 side."""

import time
from collections.abc import Mapping
from dataclasses import replace

from sushi_bridge.formats.counter.reply import stream_reply
from sushi_bridge.model.request import Query
from sushi_bridge.model.usage import Reply
from sushi_bridge.providers import transport
from sushi_bridge.providers.absence import is_absent, may_be_absent
from sushi_bridge.providers.query import endpoint, report_parameters, with_query
from sushi_bridge.reports.exceptions import doubts_parameters
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.tools.compare.inputs import Input, checked
from sushi_bridge.tools.compare.subject import Subject

_NAME = "The COUNTER API's reply"
_REPLY_BYTES = 2**30


def ask(url: str, credentials: Mapping[str, str], subject: Subject, seconds: float, *, allow_http: bool) -> Input:
    """For the report's metrics in every row, so that what the report leaves out can be seen.

    Raises Refusal and Incomparable.
    """
    bounds = transport.Bounds(time.monotonic() + seconds, seconds, _REPLY_BYTES, allow_http)

    def get(query: Query, release: Release) -> Reply:
        parameters = {**credentials, **report_parameters(query, release, full_dates=True)}
        target = with_query(endpoint(url, release, f"reports/{query.source.lower()}"), parameters)
        with transport.get(target, bounds) as received:
            return stream_reply(received.chunks, received.status)[0]

    narrow = subject.recipe.query(subject.months)
    wide = replace(narrow, filters={"Metric_Type": narrow.filters["Metric_Type"]})
    release: Release = "5.1"
    reply = get(wide, release)
    if is_absent(reply) or may_be_absent(reply):
        older = get(wide, "5")
        if any(older.batches) or (is_absent(reply) and not is_absent(older)):
            release, reply = "5", older
    if doubts_parameters(reply) and not any(reply.batches):
        return checked(Input(_NAME, get(Query(narrow.source, narrow.months), release), asked_plainly=True))
    return checked(Input(_NAME, reply))
