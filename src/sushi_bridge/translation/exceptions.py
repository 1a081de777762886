"""Turning what a provider said, and what it left unsaid, into notices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sushi_bridge.model.months import Month, name_months
from sushi_bridge.model.notices import BY_STATUS, Notice, ProviderException, Refusal
from sushi_bridge.model.usage import Header, Reply
from sushi_bridge.translation.months import Evidence, State, Verdict

FINAL = {1000, 1010, 1011, 1020, 1030, 2000, 2010, 2011, 2020, 2030, 3000, 3010, 3020}
ABOUT_USAGE = {3030, 3031, 3032, 3040}
ABOUT_PARAMETERS = {3050, 3060, 3061, 3062, 3063}

_LABELS = {
    State.NOT_READY: "Not ready",
    State.GONE: "No longer available",
    State.INCOMPLETE: "Left out",
    State.KNOWN: "No usage",
}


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
    codes = {each.code for each in reply.exceptions}
    if final := FINAL & codes:
        lowest = min(final)
        raise _refuse(lowest, [], [each for each in reply.exceptions if each.code == lowest])
    status = reply.status
    if status == 200 and not reply.header:  # web frameworks send {"code": 401} under any status
        status = next((code for code in codes if code and 400 <= code <= 599), 200)
    if status != 200 and (status == 202 or not codes & (ABOUT_USAGE | ABOUT_PARAMETERS)):
        unknown = status != 202 and any(each.code and _is_unknown(each) for each in reply.exceptions)
        number = 1000 if unknown else BY_STATUS.get(status, 1000)
        raise _refuse(number, [f"The provider answered HTTP {reply.status}.", reply.problem], reply.exceptions)
    if reply.problem:
        raise Refusal(1000, reply.problem)
    return reply.header or Header()


def doubts_parameters(reply: Reply) -> bool:
    return any(each.code in ABOUT_PARAMETERS for each in reply.exceptions)


def warnings(
    exceptions: Sequence[ProviderException], verdicts: Mapping[Month, Verdict], gaps: Sequence[str]
) -> list[Notice]:
    """The notices beside a report. `gaps` says what else the report lacks."""
    notices = []
    for exception in exceptions:
        if exception.code != 0 and (_is_custom(exception) or _is_unknown(exception)):
            number = exception.code if exception.code and _is_custom(exception) else 1
            notices.append(_quoting(number, [], [exception]))
    for state in (State.NOT_READY, State.GONE, State.INCOMPLETE):
        own_words = [*_describe(state, verdicts), *(gaps if state is State.INCOMPLETE else [])]
        said = [each for each in exceptions if each.code == state.value]
        if own_words or said:
            notices.append(_quoting(state.value, own_words, said))
    return notices


def why_empty(
    exceptions: Sequence[ProviderException], verdicts: Mapping[Month, Verdict], gaps: Sequence[str]
) -> Notice:
    """The one notice that stands in for a report without items. 3030 needs every doubt to be absent."""
    if any(map(_is_unknown, exceptions)):
        return _quoting(1000, ["There is no report."], exceptions)
    unknown = [state for state in State if state is not State.KNOWN and _describe(state, verdicts)]
    if gaps or any(each.code == 3040 for each in exceptions):
        number, described = 3040, unknown
    else:
        number, described = (unknown[0].value if unknown else 3030), list(State)
    return _quoting(number, [*gaps, *(text for state in described for text in _describe(state, verdicts))], exceptions)


def describe_months(evidence: Evidence, verdicts: Mapping[Month, Verdict]) -> list[str]:
    empty = {month: verdict for month, verdict in verdicts.items() if month not in evidence.used}
    used = [f"With usage: {name_months(evidence.used)}."] if evidence.used else []
    return used + [text for state in State for text in _describe(state, empty)]


def _describe(state: State, verdicts: Mapping[Month, Verdict]) -> list[str]:
    by_reason = defaultdict[str, list[Month]](list)
    for month, verdict in verdicts.items():
        if verdict.state is state:
            by_reason[verdict.reason].append(month)
    return [f"{_LABELS[state]}: {name_months(months)} ({reason})." for reason, months in by_reason.items()]
