"""A report from what the archive holds, with no provider call, for `export` and the console."""

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.storage import AccountRef, Archive
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.reports.answers import make_answer
from sushi_bridge.reports.recipes import Recipe

_RECIPIENT = "export"


def held_answer(archive: Archive, job: Job, months: MonthRange, now: float) -> Answer:
    """Raises StoreError and Damaged, and so may reading its report."""
    request = ReportRequest(
        job.recipe.name, job.release, str(months.first), str(months.last), job.requester.customer_id
    )
    return held_answer_for(archive, job.account(archive.database.keys), job.recipe, request, now)


def held_answer_for(
    archive: Archive, account: AccountRef, recipe: Recipe, request: ReportRequest, now: float
) -> Answer:
    """The same for any account of the archive, also one whose credentials only the ERM has."""
    today = day_of(now)
    with archive.database.reading() as connection:
        holding = archive.look_up(connection, account, recipe, request.months().ended_before(today))
    try:
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} is made only on request. Ask the gateway for it with `fetch`.")
        answer = make_answer(request, recipe, holding.judged, archive.read_blocks, today)
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
    if answer.report:
        with archive.database.writing() as connection:
            upkeep.note_recipients(connection, [(key, _RECIPIENT, recipe.name) for key in holding.copy_ids])
    return answer
