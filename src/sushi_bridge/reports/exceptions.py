"""Turning what a provider said, and what it left unsaid, into notices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sushi_bridge.model.months import Month, MonthState, Verdict, name_months
from sushi_bridge.model.notices import BY_STATUS, INCOMPLETE, Notice, ProviderException, Refusal
from sushi_bridge.model.usage import Header, Reply

FINAL = {1000, 1010, 1011, 1020, 1030, 2000, 2010, 2011, 2020, 2030, 3000, 3010, 3020}
ABOUT_USAGE = {3030, 3031, 3032, 3040}
ABOUT_PARAMETERS = {3050, 3060, 3061, 3062, 3063}

NUMBERS = {
    MonthState.NOT_READY: 3031,
    MonthState.GONE: 3032,
    MonthState.LEFT_OUT: 3040,
    MonthState.NO_USAGE: 3030,
    MonthState.USAGE: 3030,
    MonthState.PARTIAL: 3030,
}
"""The exception that tells of such a month where a report has no lines. The first that occurs is the report's."""

_FILTER_MISSING = 3070  # SUSHI has no such number, and says this with 1030.
_LABELS = {3031: "Not ready", 3032: "No longer available", 3040: "Left out", 3030: "No usage"}
_OTHER_USAGE = "the reply holds other usage, but none that was asked for"
_FIREWALL = (
    "The provider answered HTTP 403 with a web page, as a firewall does. This says nothing about the customer ID. "
    "Ask the provider to let the gateway through, or set user_agent."
)


def _is_custom(exception: ProviderException) -> bool:
    return exception.code is not None and 0 <= exception.code <= 999


def _is_unknown(exception: ProviderException) -> bool:
    return not _is_custom(exception) and exception.code not in FINAL | ABOUT_USAGE | ABOUT_PARAMETERS


def _quoting(number: int, own_words: Iterable[str], exceptions: Sequence[ProviderException]) -> Notice:
    data = " ".join(filter(None, (*own_words, *map(str, exceptions))))
    return Notice(number, data, next((each.help_url for each in exceptions if each.help_url), ""))


def _refuse(number: int, own_words: Iterable[str], exceptions: Sequence[ProviderException]) -> Refusal:
    return Refusal.of(_quoting(number, own_words, exceptions))


def usable_header(reply: Reply) -> Header:
    """Refuses every reply that is a failure, whatever items it holds."""
    codes = reply.codes
    if final := FINAL & codes:
        lowest = min(final)
        raise _refuse(lowest, [], [each for each in reply.exceptions if each.code == lowest])
    if _FILTER_MISSING in codes and not (reply.status == 200 and any(reply.batches)):
        raise _refuse(1030, [], reply.exceptions)
    if reply.status == 403 and reply.is_web_page:
        raise Refusal(1000, _FIREWALL)
    status = reply.status
    if status == 200 and not reply.header:  # Web frameworks send {"code": 401} under any status.
        status = next((code for code in codes if code and 400 <= code <= 599), 200)
    if status != 200 and (status == 202 or not codes & (ABOUT_USAGE | ABOUT_PARAMETERS)):
        unknown = status != 202 and any(each.code and _is_unknown(each) for each in reply.exceptions)
        number = 1000 if unknown else BY_STATUS.get(status, 1000)
        raise _refuse(number, [f"The provider answered HTTP {reply.status}.", reply.problem], reply.exceptions)
    if reply.problem:
        raise Refusal(1000, reply.problem)
    return reply.header or Header(unknown_fields=reply.unknown_fields)


def doubts_parameters(reply: Reply) -> bool:
    return bool(reply.codes & ABOUT_PARAMETERS)


def check_emptiness(empty: Reply) -> None:
    """Refuses an empty reply that a refused parameter may have emptied."""
    if doubts_parameters(empty):
        raise _refuse(1000, ["The provider refused a parameter and sent no usage."], empty.exceptions)


def check_exceptions(empty: Reply) -> None:
    """Refuses an empty reply with an invented exception, which may mean anything."""
    if any(map(_is_unknown, empty.exceptions)):
        raise _refuse(1000, ["There is no report."], empty.exceptions)


def warnings(
    exceptions: Sequence[ProviderException], verdicts: Mapping[Month, Verdict], gaps: Sequence[str]
) -> list[Notice]:
    """The notices beside a report. `gaps` says what else the report lacks."""
    notices = []
    for exception in exceptions:
        if exception.code != 0 and (_is_custom(exception) or _is_unknown(exception)):
            number = exception.code if exception.code and _is_custom(exception) else 1
            notices.append(_quoting(number, [], [exception]))
    for number in INCOMPLETE:
        own_words = _describe(number, verdicts)
        if number == 3040:
            own_words += [*_describe_partial(verdicts), *gaps]
        said = [each for each in exceptions if each.code == number]
        if own_words or said:
            notices.append(_quoting(number, own_words, said))
    return notices


def why_empty(
    exceptions: Sequence[ProviderException], verdicts: Mapping[Month, Verdict], gaps: Sequence[str]
) -> Notice:
    """The one notice that stands in for a report without items. 3030 needs every doubt to be absent."""
    if any(map(_is_unknown, exceptions)):
        return _quoting(1000, ["There is no report."], exceptions)
    unknown = [number for number in INCOMPLETE if _describe(number, verdicts)]
    is_partial = any(verdict.state is MonthState.PARTIAL for verdict in verdicts.values())
    if gaps or is_partial or any(each.code == 3040 for each in exceptions):
        number, described = 3040, unknown
    else:
        number, described = min(unknown, default=3030), list(_LABELS)
    months = [text for each in described for text in _describe(each, verdicts)]
    return _quoting(number, [*_describe_partial(verdicts), *gaps, *months], exceptions)


def describe_months(verdicts: Mapping[Month, Verdict]) -> list[str]:
    empty = {month: verdict for month, verdict in verdicts.items() if not verdict.state.has_usage}
    used = verdicts.keys() - empty.keys()
    described = [text for number in _LABELS for text in _describe(number, empty)]
    if used:
        described.insert(0, f"With usage: {name_months(used)}.")
    return described


def _describe(number: int, verdicts: Mapping[Month, Verdict]) -> list[str]:
    by_reason = defaultdict[str, list[Month]](list)
    for month, verdict in sorted(verdicts.items()):
        if NUMBERS[verdict.state] == number:
            by_reason[verdict.reason or _OTHER_USAGE].append(month)
    return [f"{_LABELS[number]}: {name_months(months)} ({reason})." for reason, months in by_reason.items()]


def _describe_partial(verdicts: Mapping[Month, Verdict]) -> list[str]:
    """Without a reason, the provider's own exception says it."""
    by_reason = defaultdict[str, list[Month]](list)
    for month, verdict in verdicts.items():
        if verdict.state is MonthState.PARTIAL and verdict.reason:
            by_reason[verdict.reason].append(month)
    return [f"Incomplete: {name_months(months)} ({reason})." for reason, months in by_reason.items()]
