"""Translating a reply that was saved, and so cannot be asked for again. `convert` and `compare` both run this."""

from collections.abc import Iterable, Sequence
from datetime import date

from sushi_bridge.archive.intake import Repairs, take_in
from sushi_bridge.model import blocks
from sushi_bridge.model.delivery import Delivery, Scope
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Answer, Reply
from sushi_bridge.translation import exceptions
from sushi_bridge.translation.answers import JudgedMonth, make_answer
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.months import Evidence, judge_months
from sushi_bridge.translation.plans import Plan
from sushi_bridge.translation.recipes import Recipe


def saved_recipe(request: ReportRequest, archive_until: int, own: Sequence[Recipe] = ()) -> Recipe:
    return find_recipe(request, own, archive_until, archive_hint="give --archive-until")


def translate_saved(
    request: ReportRequest,
    recipe: Recipe,
    reply: Reply,
    scope: Scope,
    today: date,
    window: MonthRange | None = None,
    *,
    asked_plainly: bool = False,
    repairs: Repairs | None = None,
) -> Answer:
    """An empty month is judged as it stood when the report was made. Raises Refusal."""
    header = exceptions.usable_header(reply)
    stand_ins = {view for part in recipe.parts for view in part.views}
    if header.report_id[:2] not in ("", recipe.source) and header.report_id not in stand_ins:
        raise Refusal(1000, f"{recipe.name} is made from {recipe.source}, but this report is {header.report_id}.")
    months, day = request.months().ended_before(today), min(today, header.created or today)
    extract = take_in(reply, months, scope, repairs=repairs)
    if not extract.used and not (asked_plainly and reply.header):
        exceptions.check_emptiness(reply)
    evidence = Evidence(months, day, extract.used, reply.codes, header.first_month, header.last_day, window)
    delivery = Delivery("", recipe.query(months), reply.release, 0, [extract.summary], said_of_all=evidence.unexplained)
    plan = Plan(recipe, delivery)
    if plan.refusal:
        raise plan.refusal

    def read_blocks(delivery: Delivery, number: int) -> Iterable[blocks.Block]:
        return map(blocks.decode, extract.blocks)

    judged = {month: JudgedMonth(plan, verdict) for month, verdict in judge_months(evidence).items()}
    return make_answer(request, recipe, judged, read_blocks, today)
