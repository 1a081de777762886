"""Asking a COUNTER API for the JSON side."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from sushi_bridge.compare.subject import MAX_JSON_BYTES, Subject
from sushi_bridge.counter import transport
from sushi_bridge.counter.query import endpoint, report_parameters
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.model.request import Query
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.translation.exceptions import doubts_parameters

Sent = tuple[int, bytearray]  # status and body


def ask(url: str, credentials: Mapping[str, str], subject: Subject, seconds: float, *, allow_http: bool) -> Sent:
    """For the report's metrics in every row, so that what the gateway filters out can be seen. Raises Refusal."""
    bounds = transport.Bounds(time.monotonic() + seconds, seconds, MAX_JSON_BYTES, allow_http)
    narrow = subject.recipe.query(subject.months)

    def get(query: Query, release: Release) -> Sent:
        parameters = {**credentials, **report_parameters(query, release, full_dates=True)}
        status, body = transport.get(endpoint(url, release, f"reports/{query.source.lower()}"), parameters, bounds)
        return status, body

    wide = replace(narrow, filters={"Metric_Type": narrow.filters["Metric_Type"]})
    status, body = _either_release(lambda release: get(wide, release))
    reply = read_reply(body, status)
    if doubts_parameters(reply) and not any(reply.entries):
        return _either_release(lambda release: get(Query(narrow.source, narrow.months), release))
    return status, body


def _either_release(get: Callable[[Release], Sent]) -> Sent:
    """Release 5 only where 5.1 is not there: a retired Release 5 may look like a year with no usage."""
    status, body = get("5.1")
    reply = read_reply(body, status)
    codes = {each.code for each in reply.exceptions}
    is_unknown_path = status < 500 and status != 429 and not reply.broken and (reply.problem or codes == {404})
    return get("5") if is_unknown_path or codes & {3000, 3010} else (status, body)
