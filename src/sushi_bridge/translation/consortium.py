"""The members' answers as one consortium report. No member is ever missing in silence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sushi_bridge.model import limits
from sushi_bridge.model.notices import INCOMPLETE, Notice
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Answer, Member


def combine(request: ReportRequest, answers: Sequence[tuple[Member, Answer]]) -> Answer:
    gaps, remarks = [], []
    for member, answer in answers:
        for notice in answer.notices:
            words = f'Member "{member.name}" ({member.customer_id}): {notice.number} {notice.message}. {notice.data}'
            if notice.number in INCOMPLETE or not (answer.report or notice.number == 3030):
                gaps.append(words)
            elif answer.report:
                remarks.append(replace(notice, data=words))

    reports = [(member, answer.report) for member, answer in answers if answer.report]
    if not reports:
        numbers = {answer.notices[0].number for _, answer in answers}
        data = " ".join(gaps) or f"None of the {len(answers)} members has usage."
        return Answer(request, [Notice(numbers.pop() if len(numbers) == 1 else 3040, data)])
    customers = [
        replace(customer, name=member.name or customer.name) for member, each in reports for customer in each.customers
    ]
    report = replace(reports[0][1], customers=customers, consortium=request.customer_name or request.customer_id)
    return Answer(request, [*remarks, *(Notice(3040, data) for data in _packed(gaps))], report)


def _packed(sentences: Iterable[str]) -> Iterator[str]:
    """Into as few texts as fit the limit on Data, which would otherwise cut off members' names."""
    text = ""
    for sentence in sentences:
        if text and len(text) + len(sentence) >= limits.DATA_CHARACTERS:
            yield text
            text = ""
        text = f"{text} {sentence}".strip()
    if text:
        yield text
