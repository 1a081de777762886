"""A whole comparison: its verdict, and everything that the formats show."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from sushi_bridge.client.tables import shorten
from sushi_bridge.compare.counts import ComparedItem, Count, Said, Status, shown
from sushi_bridge.compare.grid import Grid
from sushi_bridge.compare.sides import PARTIAL, JsonSide, SoapSide
from sushi_bridge.compare.subject import Choices, Incomparable, choose_customer, find_subject
from sushi_bridge.compare.tables import Tables
from sushi_bridge.counter.loose import Body
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Header, Reply
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.results import Result, read_result
from sushi_bridge.translation.caveats import CAVEATS

# A saved reply comes without the secrets that it was asked with, but providers quote the URL.
_QUOTED_SECRET = re.compile(r"(?i)((?:api_?key|requestor_?id|password)(?:=|%3D))[^\s&\"]+")
_IN_SOAP = "In the SOAP"
_TRANSLATED = "The JSON, translated"


def compare(soap: bytes | Iterable[bytes] | Result, json: Body, choices: Choices | None = None) -> "Comparison":
    """Raises Incomparable. `soap` may come in chunks, and is then never held whole."""
    choices = choices or Choices()
    result = soap if isinstance(soap, Result) else read_soap(soap, choices)
    reply = read_reply(json, choices.status)
    try:
        if reply.problem and choices.status == 200:
            raise Incomparable(f"The JSON side cannot be read. {reply.problem}")
        return Comparison(result, reply, choices)
    except Refusal as refusal:
        problem = f"The JSON side cannot be read. {refusal.notice.data}"
    except Incomparable as error:
        problem = str(error)
    raise Incomparable(_masked(problem, choices, result))


def read_soap(body: bytes | Iterable[bytes], choices: Choices) -> Result:
    try:
        return read_result(body, bare=True)
    except Unreadable as error:
        hint = " The SOAP response comes first, and the JSON report second." if "is JSON" in str(error) else ""
        raise Incomparable(_masked(f"The SOAP side cannot be read. {error}{hint}", choices, Result())) from None


def _masked(text: str, choices: Choices, result: Result) -> str:
    echoed = [result.echo.requestor_id, result.echo.requestor_email] if result.echo else []
    return _QUOTED_SECRET.sub(r"\1***", mask(text, [*choices.secrets, *echoed]))


class Comparison:
    def __init__(self, result: Result, reply: Reply, choices: Choices) -> None:
        subject, header = find_subject(result, choices), reply.header or Header()
        customer = choose_customer(subject, header, choices.member)
        received = [item for item in subject.items if item.owner == customer]
        grid = Grid(subject, {slot for slots in {item.slots for item in received} for slot in slots})
        json = JsonSide(subject, grid, reply, choices, soap_failed=not result.items)
        self.tables = Tables(subject, grid, SoapSide(subject, grid, result, received), json)

        self.recipe = subject.recipe
        self.months = str(subject.months)
        self.soap_label = f"{subject.recipe.name}, Release {subject.request.release}"
        self.json_label = f"{header.report_id or 'report'}, Release {reply.release}" if reply.header else "no report"
        self.soap_customer = _masked(customer.name or customer.id, choices, result) if customer else ""
        self.json_customer = _masked(header.institution or header.customer_id, choices, result)

        self.items = self.tables.items  # the largest differences first
        self.statuses = Counter(item.status for item in self.items)
        self.differing = sum(item.differing for item in self.items)
        self.totals = self.tables.totals()  # by metric, month after month
        self.uncompared_months = list(self.tables.uncompared_months())
        self.uncompared_metrics = list(self.tables.uncompared_metrics())
        self.accounting = json.ledger.accounting

        def said(number: object, severity: str, *words: str) -> Said:
            text = _masked(": ".join(filter(None, words)), choices, result)
            return Said("" if number is None else str(number), severity, text)

        self.exceptions = {
            _IN_SOAP: [said(e.number, e.severity, e.message, e.data) for e in result.exceptions],
            "In the JSON": [said(e.code, "", e.message, e.data) for e in reply.exceptions],
            _TRANSLATED: [said(notice.number, "", notice.message, notice.data) for notice in json.notices],
        }

        self.findings = list(self._findings(result))  # each is a reason why the sides do not agree
        other_customers = len({item.owner for item in subject.items}) - 1
        self.notes = [*self._notes(other_customers), *self._caveats(reply.release)]

    @property
    def agrees(self) -> bool:
        return not self.findings

    @property
    def verdict(self) -> str:
        if self.findings:
            return "The two sides differ." if self.has_common_ground else "No count can be compared."
        if not self.tables.compared:
            return "Both sides say that there was no usage."
        return f"The two sides agree on {_some(self.tables.compared, 'count')} that both know."

    @property
    def has_totals(self) -> bool:
        return bool(self.tables.soap.periods or self.tables.json.periods)

    @property
    def has_common_ground(self) -> bool:
        soap, json = self.tables.soap, self.tables.json
        return bool(soap.periods & json.periods and soap.metrics & json.metrics)

    def _findings(self, result: Result) -> Iterator[str]:
        soap, json = self.tables.soap, self.tables.json
        if not self.has_common_ground:
            silent = [name for name, side in (("The SOAP side", soap), ("The JSON", json)) if not side.periods]
            yield from [f"{name} gives no usage; see the exceptions." for name in silent] or [
                "No month and metric is known to both sides."
            ]
            return
        if self.differing:
            each, count = max(self.differences(self.items[:1]), key=lambda found: abs(found[1].difference or 0))
            where = ", ".join(filter(None, [f'"{shorten(each.item.name)}"', *count[:3]]))
            yield (
                f"Differing: {self.differing:,} of {_some(self.tables.compared, 'count')}, "
                f"{'such as' if self.differing > 1 else 'which is'} {where}: "
                f"SOAP {shown(count.soap)}, JSON {shown(count.json)}."
            )
        for status in (Status.SOAP_ONLY, Status.JSON_ONLY):
            if self.statuses[status]:
                yield f"With usage {status}: {_some(self.statuses[status], 'item')}."
        if names := self.tables.passed_over:
            yield (
                f"Not compared, with usage only in SOAP counts that are passed over: {_some(len(names), 'item')}, "
                f'{"such as" if len(names) > 1 else "which is"} "{shorten(names[0])}".'
            )
        one_sided = (soap.periods ^ json.periods) | ((soap.metrics ^ json.metrics) & set(self.totals))
        if one_sided:
            yield f"Known to one side only: {', '.join(sorted(one_sided))}."
        if json.ledger.holes:
            yield f"With unreadable counts in the JSON: {_some(len(json.ledger.holes), 'item')}."
        if result.items and result.failed:
            yield "The SOAP response has an Error beside its report, so a client may discard it."

    def _notes(self, other_customers: int) -> Iterator[str]:
        """What a reader must know before trusting the verdict."""
        if self.has_common_ground:
            for name, side in (("The SOAP side", _IN_SOAP), ("The JSON", _TRANSLATED)):
                yield from (
                    f"{name} is incomplete. {n.text}" for n in self.exceptions[side] if n.number == str(PARTIAL)
                )
            if uncompared := [*self.uncompared_months, *self.uncompared_metrics]:
                yield f"Not compared: {', '.join(each.name for each in uncompared)}."
        if skipped := self.tables.grid.skipped:
            yield f"SOAP counts outside the dates, or totals of shorter periods, are passed over: {', '.join(skipped)}."
        if other_customers > 0:
            yield f"Not compared: {_some(other_customers, 'other customer')} of the SOAP side."
        if by_name := sum(each.pair.matched_by == "name" and bool(each.identifiers) for each in self.items):
            yield f"Matched by name, with no identifier in common: {_some(by_name, 'item')}."

    def _caveats(self, release: str) -> Iterator[str]:
        for caveat in CAVEATS:
            metrics = " and ".join(sorted(caveat.metrics & self.tables.differing_metrics))
            if metrics and self.recipe.name in caveat.reports and release in caveat.releases:
                yield f"Defined differently in a native {self.recipe.name}: {metrics}. From the JSON: {caveat.text}."

    def counts(self, item: ComparedItem) -> list[Count]:
        return self.tables.counts(item.pair)

    def differences(self, items: Iterable[ComparedItem] | None = None) -> Iterator[tuple[ComparedItem, Count]]:
        for item in self.items if items is None else items:
            if item.differing:
                yield from ((item, count) for count in self.counts(item) if count.difference)


def _some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
