"""The members' answers as one consortium report. No member is ever missing in silence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sushi_bridge.model import limits
from sushi_bridge.model.notices import INCOMPLETE, Notice
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Answer, Member


def combine(request: ReportRequest, answers: Sequence[tuple[Member, Answer]], withheld: int = 0) -> Answer:
    gaps, remarks = [], []
    if withheld:
        gaps.append(f"Left out: {withheld} of the members, which the gateway does not allow this client.")
    for member, answer in answers:
        for notice in answer.notices:
            words = f"Member {_named(member)}: {notice}"
            if notice.number in INCOMPLETE or not (answer.report or notice.number == 3030):
                gaps.append(words)
            elif answer.report:
                remarks.append(replace(notice, data=words))

    reports = [(member, answer.report) for member, answer in answers if answer.report]
    if not reports:
        numbers = {answer.notices[0].number for _, answer in answers}
        data = " ".join(gaps) or f"None of the {len(answers)} members has usage."
        if len(numbers) == 1 and not withheld:
            return Answer(request, [Notice(numbers.pop(), data)])
        return Answer(request, [Notice(3040, data)])
    customers = [
        replace(customer, name=member.name or customer.name) for member, each in reports for customer in each.customers
    ]
    name, oldest = request.customer_name or request.customer_id, min(each.fetched_at for _, each in reports)
    report = replace(reports[0][1], customers=customers, consortium=name, fetched_at=oldest)
    return Answer(request, [*remarks, *(Notice(3040, data) for data in _packed(gaps))], report)


def still_queued(queued: Mapping[Member, Notice], members: int) -> Notice:
    """A report without these members would be taken for the whole, and never asked for again."""
    first = next(iter(queued.values()))
    names = ", ".join(map(_named, queued))
    return replace(first, data=f"{first.data} Still to come, {len(queued)} of {members} members: {names}.")


def _named(member: Member) -> str:
    return f'"{member.name}" ({mask(member.customer_id, [member.requestor_id])})'


def _packed(sentences: Iterable[str]) -> Iterator[str]:
    """Packs sentences into as few texts as fit the limit on Data, which would otherwise cut off members' names."""
    text = ""
    for sentence in sentences:
        if text and len(text) + len(sentence) >= limits.DATA_CHARACTERS:
            yield text
            text = ""
        text = f"{text} {sentence}".strip()
    if text:
        yield text
