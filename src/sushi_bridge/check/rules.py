"""Judging one message by itself, with no knowledge of the request."""

from collections.abc import Iterable, Iterator

from sushi_bridge.check.findings import Finding
from sushi_bridge.check.messages import Message
from sushi_bridge.counter import standard
from sushi_bridge.model.months import Month, MonthRange, name_months
from sushi_bridge.model.notices import ProviderException
from sushi_bridge.sushi.contract.validation import PROBLEMS

_WHY_EMPTY = {*standard.STATUSES, *standard.NO_USAGE, 3040}
# In SOAP a wrong filter may end the request, and there are two more codes for it.
_OF_SOAP_FILTERS = {3060, 3061, 3062, 3070, 3071, 3080}


def quote(exceptions: Iterable[ProviderException]) -> str:
    return ", ".join(f'{each.code} "{each.message}"' for each in exceptions) or "no exception"


def judge_form(message: Message) -> list[Finding]:
    if message.kind == "fault":
        return [Finding("soap-fault", f'A SOAP Fault: "{message.exceptions[0].message}"')]
    rule = "reconstructed-schema" if message.is_reconstructed else "schema"
    findings = [Finding(rule, str(problem)) for problem in message.problems]
    return findings + ([Finding(rule, f"Only the first {PROBLEMS} are listed.")] if len(findings) == PROBLEMS else [])


def judge_content(message: Message) -> Iterator[Finding]:
    if message.kind not in ("report", "exception"):
        return
    of_filters = set() if message.is_json else _OF_SOAP_FILTERS
    for each in message.exceptions:
        code = each.code or 0
        if code > 999 and code not in {*standard.MESSAGES, *of_filters}:
            yield Finding("invented-code", quote([each]))
        if message.is_json and each.message != standard.MESSAGES.get(code, each.message):
            yield Finding("exception-message", f'{quote([each])}; expected "{standard.MESSAGES[code]}"')
        if code in standard.STATUSES and (message.items or (message.is_json and message.kind == "report")):
            yield Finding("misplaced-exception", f"{quote([each])} comes with a report")
        if code not in standard.STATUSES and message.kind == "exception":
            yield Finding("misplaced-exception", f"{quote([each])} comes without a report")
    if message.items and 3030 in message.codes:
        yield Finding("3030-with-usage", f"3030 beside {message.items} items")
    if not message.items and not message.codes & (_WHY_EMPTY | of_filters):
        is_custom = any(code and code not in standard.MESSAGES for code in message.codes)
        yield Finding(
            "custom-exception" if is_custom else "empty-no-exception", f"No items, and {quote(message.exceptions)}"
        )


def judge_months(message: Message, asked: MonthRange | None = None) -> Iterator[Finding]:
    """Against the request, or else the message's own echo of it."""
    first, last = (Month.read(message.echo.get(name, "")) for name in ("begin", "end"))
    if asked is None and first and last:
        asked = MonthRange(first, last)
    if asked is not None and (others := [month for month in message.months if month not in asked]):
        yield Finding("other-months", f"Counts for {name_months(others)}, in a report for {asked}")
