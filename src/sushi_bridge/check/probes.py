"""The requests that a check makes, and what each reply must be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from sushi_bridge.check.calls import Reply
from sushi_bridge.check.findings import Check, Finding
from sushi_bridge.check.rules import judge_content, judge_form, judge_months, quote
from sushi_bridge.counter import standard
from sushi_bridge.model.months import Month, read_day
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import fold
from sushi_bridge.sushi.requests import plain_release

SLOW_SECONDS = 30

_UNKNOWN_CUSTOMER = "sushi-bridge-check-no-such-customer"
_UNKNOWN_REPORT = "ZZ9"
_BEFORE_COUNTER = Month(2000, 1)
_NAME_THE_FAULT = ("no-answer", "unreadable", "soap-fault", "empty-no-exception", "custom-exception")
_HARMLESS = ("platform=", "granularity=month", "includeparentdetails=false", "includecomponentdetails=false")


class Probe(NamedTuple):
    """A request that has no usage to get."""

    name: str
    request: ReportRequest
    codes: Sequence[int]  # any of these is right
    if_usage: str = "unexpected-usage"
    if_3030: str = "catch-all-3030"
    status: int | None = None  # right whatever comes with it


def for_month(request: ReportRequest, month: Month) -> ReportRequest:
    return replace(request, begin=str(month.first_day), end=str(month.last_day))


def probes(good: ReportRequest, today: date, *, is_json: bool) -> list[Probe]:
    reversed_dates = replace(good, end=str(good.months().first.plus(-2).last_day))
    old = Probe("month too old", for_month(good, _BEFORE_COUNTER), [3032])
    return [
        # 2020 also stands for a key that does not cover the customer.
        Probe("unknown customer", replace(good, customer_id=_UNKNOWN_CUSTOMER), [2010, 2020] if is_json else [2010]),
        Probe("end before begin", reversed_dates, [3020]),
        Probe("unknown report", replace(good, report=_UNKNOWN_REPORT), [3000], status=404 if is_json else None),
        # The Code asks for 3020 where even the first month has not ended.
        Probe("month too recent", for_month(good, Month.of(today)), [3031, 3020], if_usage="unfinished-month"),
        old if is_json else old._replace(codes=[3032, 3020, 3040], if_3030="3030-for-old-month"),
    ]


def judge_reply(reply: Reply) -> list[Finding]:
    """What holds for every reply."""
    message = reply.message
    findings = [*reply.findings, *judge_form(message), *judge_content(message)]
    if reply.seconds > SLOW_SECONDS:
        findings.append(Finding("slow", f"The reply took {reply.seconds:.0f} seconds."))
    expected = standard.STATUSES.get(min(message.codes, default=0), 200) if message.kind == "exception" else 200
    is_challenge = reply.status == 401 and not message.is_json
    if message.kind in ("report", "exception", "list") and reply.status != expected and not is_challenge:
        evidence = f"HTTP {reply.status} with {quote(message.exceptions)}; expected {expected}"
        findings.append(Finding("http-status" if message.is_json else "soap-status", evidence))
    return findings


def refusal(reply: Reply) -> str:
    """Why the service would not do what it was asked, if it said so."""
    refusals = [each for each in reply.message.exceptions if each.code in standard.STATUSES]
    return " ".join(map(str, refusals)) or (f"The service is busy: HTTP {reply.status}." if reply.is_busy else "")


def judge_report(reply: Reply, request: ReportRequest) -> list[Check]:
    message, findings = reply.message, judge_reply(reply)
    if message.kind in ("request", "list"):
        findings.append(Finding("unreadable", f"The reply is {message.description}."))
    name = f"{request.report} for {request.months()}"
    if refusal(reply) or message.kind != "report":
        return [Check(name, findings, refusal(reply)), Check("echo of the request", unchecked="No report came.")]
    findings += judge_months(message, request.months())
    if not message.items:
        findings.append(Finding("no-usage", f"No items, and {quote(message.exceptions)}"))
    unchecked = "" if message.items else "No item came."
    return [Check(name, findings, unchecked), Check("echo of the request", list(_judge_echo(reply, request)))]


def _judge_echo(reply: Reply, request: ReportRequest) -> Iterator[Finding]:
    echo = reply.message.echo
    pairs = {
        "customer": (request.customer_id, echo.get("customer", request.customer_id)),
        "report": (fold(request.report), fold(echo["report"])),
        "release": (request.release, plain_release(echo["release"])),
        "begin": (request.first_day, read_day(echo["begin"])),
        "end": (request.last_day, read_day(echo["end"], month_end=True)),
    }
    if reply.message.codes & {3031, 3032}:  # these may move the dates
        del pairs["begin"], pairs["end"]
    for name, (sent, echoed) in pairs.items():
        if sent != echoed:
            written = getattr(request, "customer_id" if name == "customer" else name)
            yield Finding("echo", f'The {name} was "{written}", and comes back as "{echo[name]}".')
    if echo.get("requestor", request.requestor_id) != request.requestor_id:
        yield Finding("echo", "The requestor ID does not come back as it was sent.")
    imposed = [each for each in reply.message.settings if not each.lower().startswith(_HARMLESS)]
    if imposed and "_" not in request.report:  # a Standard View has filters of its own
        yield Finding("imposed", f"The header has {', '.join(imposed)}.")


def judge_probe(reply: Reply, probe: Probe) -> Check:
    if reply.status == probe.status:
        return Check(probe.name)
    message, findings = reply.message, judge_reply(reply)
    if reply.is_busy:
        return Check(probe.name, findings, refusal(reply))
    came = quote(message.exceptions)
    expected = f"; expected {' or '.join(map(str, probe.codes))}{f' or HTTP {probe.status}' if probe.status else ''}"
    asked = f"Asked for {probe.request.report}, {probe.request.begin} to {probe.request.end}"
    if message.items:
        findings.append(Finding(probe.if_usage, f"{asked}: {message.items} items and {came}{expected}"))
    elif 3030 in message.codes:
        findings.append(Finding(probe.if_3030, f"{asked}: {came}{expected}"))
    elif message.codes.isdisjoint(probe.codes) and not any(each.rule in _NAME_THE_FAULT for each in findings):
        findings.append(Finding("wrong-exception", f"{asked}: {came}{expected}"))
    return Check(probe.name, findings)
