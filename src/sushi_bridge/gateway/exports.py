"""A report from what the archive holds, with no provider call, for `export` and the console."""

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.storage import Archive
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.translation.answers import make_answer

_RECIPIENT = "export"


def held_answer(archive: Archive, job: Job, months: MonthRange, now: float) -> Answer:
    """Raises StoreError and Damaged, and so may reading its report."""
    recipe = job.recipe
    request = ReportRequest(recipe.name, job.release, str(months.first), str(months.last), job.requester.customer_id)
    account = job.account(archive.database.keys)
    with archive.database.reading() as connection:
        holding = archive.look_up(connection, account, recipe, job.months)
    try:
        if recipe.by_member:
            raise Refusal(3000, f"{recipe.name} is made only on request. Ask the gateway for it with `fetch`.")
        answer = make_answer(request, recipe, holding.judged, archive.read_blocks, day_of(now))
    except Refusal as refusal:
        return Answer(request, [refusal.notice])
    if answer.report:
        with archive.database.writing() as connection:
            upkeep.note_recipients(connection, [(key, _RECIPIENT, recipe.name) for key in holding.copy_ids])
    return answer
