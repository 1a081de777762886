"""Fitting an answer to a client that would misread a partial report or a Warning."""

from dataclasses import replace

from sushi_bridge.model.notices import INCOMPLETE
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.usage import Answer, Report


def fit_to_client(answer: Answer) -> Answer:
    if not answer.report:
        return answer
    gaps = [notice for notice in answer.notices if notice.number in INCOMPLETE]
    takes_no_warnings = Profile.NO_WARNINGS in answer.profiles
    is_coral = answer.request.is_from_coral or Profile.CORAL in answer.profiles
    if gaps and takes_no_warnings:
        reason = "The report is incomplete, and this client takes no warnings."
    elif gaps and is_coral and _omits_counts(answer.report, len(answer.request.months())):
        reason = "The report is incomplete, and CORAL would store 0 for what it lacks."
    else:
        return replace(answer, notices=[]) if takes_no_warnings else answer
    error = replace(gaps[0], data=" ".join([reason, *(gap.data for gap in gaps)]))
    return replace(answer, notices=[error], report=None)


def _omits_counts(report: Report, months_asked: int) -> bool:
    return any(
        len(customer.months) < months_asked or any(None in line.counts for line in customer.lines if not line.year)
        for customer in report.customers
    )
