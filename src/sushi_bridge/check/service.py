"""Checking a live service, from finding its protocol to the last probe."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import cast

from sushi_bridge.check.calls import Caller, Reply, Target
from sushi_bridge.check.findings import Check, Finding, Outcome
from sushi_bridge.check.probes import for_month, judge_probe, judge_reply, judge_report, probes, refusal
from sushi_bridge.counter import loose, standard
from sushi_bridge.model.months import Month
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.sushi.contract.validation import TooLarge

_API_RELEASES: tuple[Release, ...] = ("5.1", "5")


def check_service(
    target: Target,
    today: date,
    release: str = "",
    report: str = "",
    month: Month | None = None,
    on_check: Callable[[Check], object] = lambda _: None,
) -> Outcome:
    session = _Session(target, release)
    checks = []
    try:
        for check in session.run(report, month or Month.of(today).plus(-2), today):
            checks.append(check.without(target.secrets))
            on_check(checks[-1])
    except TooLarge as error:
        checks.append(Check("the remaining checks", unchecked=str(error)))
    protocol = "COUNTER API" if session.is_json else "SUSHI SOAP"
    return Outcome(target.public_url + (f": {protocol}, Release {session.release}" if session.release else ""), checks)


class _Session:
    def __init__(self, target: Target, release: str) -> None:
        self._target, self._caller = target, Caller(target)
        self.release = release or ("5.1" if "/r51/" in f"{target.base}/" else "")
        self._is_chosen = bool(self.release)

    @property
    def is_json(self) -> bool:
        return self.release in _API_RELEASES

    def run(self, report: str, month: Month, today: date) -> Iterator[Check]:
        first = self._greet()
        if not first.status:
            yield Check("reachable", unchecked=first.findings[0].evidence)
            return
        yield Check("reachable")
        lists = self._lists(first) if self.is_json else []
        target = self._target
        report = (report.upper() if self.is_json else report) or self._usual_report(lists)
        good = ReportRequest(report, self.release, "", "", target.customer_id, "", target.requestor_id)
        good = for_month(good, month)
        reply = self._ask(good)
        if all(each.is_not_found for each in (*lists, reply)):
            yield Check("a service at the URL", unchecked="The server answers HTTP 404; check the URL.")
            return
        if lists:
            yield _judge_list("/status", lists[0], "serviceactive")
            yield _judge_list("/reports", lists[1], "reportid")
        checks = judge_report(reply, good)
        yield from checks
        for probe in probes(good, today, is_json=self.is_json):
            if checks[-1].unchecked:  # a refusal of these would prove nothing
                yield Check(probe.name, unchecked="No report came.")
            else:
                yield judge_probe(self._ask(probe.request), probe)

    def _greet(self) -> Reply:
        """Settles the release. An API is known by its /status; anything else is taken for SOAP."""
        if self.release:
            return self._status(self.release) if self.is_json else self._caller.reach()
        for release in _API_RELEASES:
            reply = self._status(release)
            if not reply.status:
                return reply
            if _is_api(reply):
                self.release = release
                return reply
        self.release = "4"
        return reply

    def _lists(self, status: Reply) -> list[Reply]:
        """/status and /reports. Release 5.1's /status is public, so only /reports shows that a customer lacks 5.1."""
        listing = self._ask_json(self.release, "reports", self._target.customer_id)
        may_be_older = self.release == "5.1" and not self._is_chosen and 3010 in listing.message.codes
        if may_be_older and _is_api(older := self._status("5")):
            self.release = "5"
            return self._lists(older)
        return [status, listing]

    def _usual_report(self, lists: Sequence[Reply]) -> str:
        if not lists:
            return "BR1" if self.release == "1" else "JR1"  # in SUSHI 1.6, Release 1 is the books' Code
        offered = [loose.text(entry.get("reportid")).upper() for entry in lists[-1].message.listed]
        return next((each for each in standard.SUBJECTS if each in offered), "TR")

    def _status(self, release: str) -> Reply:
        if release == "5.1":  # public
            return self._caller.ask_json("5.1", "status", {"platform": self._target.platform})
        return self._ask_json(release, "status", self._target.customer_id)

    def _ask(self, request: ReportRequest) -> Reply:
        if not self.is_json:
            return self._caller.ask_soap(request)
        path = f"reports/{request.report.lower()}"
        return self._ask_json(self.release, path, request.customer_id, begin_date=request.begin, end_date=request.end)

    def _ask_json(self, release: str, path: str, customer_id: str, **dates: str) -> Reply:
        target = self._target
        credentials = {"requestor_id": target.requestor_id, "api_key": target.api_key, "platform": target.platform}
        parameters = {
            **target.query,
            "customer_id": customer_id,
            **{k: v for k, v in credentials.items() if v},
            **dates,
        }
        return self._caller.ask_json(cast(Release, release), path, parameters)


def _is_api(status: Reply) -> bool:
    return status.status != 404 and status.message.is_json and (status.message.kind != "other" or status.status == 200)


def _judge_list(path: str, reply: Reply, key: str) -> Check:
    message, findings = reply.message, judge_reply(reply)
    if not (findings or refusal(reply) or any(key in entry for entry in message.listed)):
        findings.append(Finding("schema", f"The reply is {message.description}."))
    if any(entry.get("serviceactive") is False for entry in message.listed):
        findings.append(Finding("inactive", "Service_Active is false."))
    return Check(path, findings, refusal(reply))
