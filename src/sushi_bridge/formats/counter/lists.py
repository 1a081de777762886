"""Reading a provider's lists: /status, /reports for the months that it holds, and /members."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from sushi_bridge.formats.counter import loose
from sushi_bridge.formats.counter.reply import read_reply
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.usage import Member, Reply


def _entries(body: loose.Body) -> list[dict[str, object]]:
    if len(body) > limits.HEADER_BYTES:
        return []
    try:
        listed = loose.decode(b"".join(loose.as_utf8([bytes(body)])))
    except (msgspec.DecodeError, UnicodeError, RecursionError, Refusal):
        return []
    return list(map(loose.fields, loose.listed(listed)))


ReportList = Mapping[str, MonthRange | None]
"""The IDs of the reports that a provider lists, each with the months that it holds if it states them."""


def read_report_list(body: loose.Body) -> ReportList:
    """Empty if the body is no such list."""
    listed = {}
    for report in _entries(body):
        first = Month.read(loose.text(report.get("firstmonthavailable")))
        last = Month.read(loose.text(report.get("lastmonthavailable")))
        if report_id := loose.text(report.get("reportid")).upper():
            listed[report_id] = MonthRange(first, last) if first and last and first <= last else None
    return listed


def read_status(body: loose.Body) -> bool | None:
    """Whether a /status or /reports shows a service at work. None where it is neither."""
    entries = _entries(body)
    said = [loose.text(entry["serviceactive"]).lower() != "false" for entry in entries if "serviceactive" in entry]
    if said:
        return all(said)
    return any("reportid" in entry for entry in entries) or None


def read_members(body: loose.Body, status: int) -> Reply:
    entries = _entries(body) if status == 200 else []
    members = [
        Member(
            loose.text(entry.get("customerid")),
            loose.text(entry.get("institutionname") or entry.get("name")),
            loose.text(entry.get("requestorid")),
        )
        for entry in entries
    ]
    failed = any(entry.keys() & {"code", "number", "exception", "exceptions"} for entry in entries)
    if failed or not any(member.customer_id for member in members):
        reply = read_reply(body, status)
        if reply.exceptions or reply.broken:
            return reply
        return replace(reply, problem="The reply is not a list of members.")
    # A member that is listed twice would be counted twice.
    distinct = {member.customer_id or place: member for place, member in enumerate(members)}
    return Reply(members=list(distinct.values()))
