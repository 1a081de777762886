"""Fitting an answer to a client that would misread a partial report or a Warning."""

from dataclasses import replace

from sushi_bridge.model.notices import INCOMPLETE
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Answer, Report

_TAKE_NO_WARNINGS = {Profile.NO_WARNINGS, Profile.MISO}
_TAKE_BLANKS_FOR_ZERO = {Profile.CORAL: "CORAL would store", Profile.PYCOUNTER: "pycounter would export"}


def known_client(request: ReportRequest, user_agent: str) -> frozenset[Profile]:
    """The profile of a client that makes itself known."""
    if request.is_from_coral:
        return frozenset([Profile.CORAL])
    if "pycounter/" in user_agent.lower():
        return frozenset([Profile.PYCOUNTER])
    return frozenset()


def fit_to_client(answer: Answer) -> Answer:
    if not answer.report:
        return answer
    gaps = [notice for notice in answer.notices if notice.number in INCOMPLETE]
    takes_no_warnings = not answer.profiles.isdisjoint(_TAKE_NO_WARNINGS)
    misreading = next((words for name, words in _TAKE_BLANKS_FOR_ZERO.items() if name in answer.profiles), "")
    if gaps and takes_no_warnings:
        reason = "The report is incomplete, and this client takes no warnings."
    elif gaps and misreading and _omits_counts(answer.report, len(answer.request.months())):
        reason = f"The report is incomplete, and {misreading} 0 for what it lacks."
    elif takes_no_warnings:
        return replace(answer, notices=[])
    else:
        return answer
    error = replace(gaps[0], data=" ".join([reason, *(gap.data for gap in gaps)]))
    return replace(answer, notices=[error], report=None)


def _omits_counts(report: Report, months_asked: int) -> bool:
    return any(len(customer.months) < months_asked or customer.lacks_counts for customer in report.customers)
