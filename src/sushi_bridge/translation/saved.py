"""Translating a reply that was saved, and so cannot be asked for again. `convert` and `compare` both run this."""

from collections.abc import Sequence
from datetime import date

from sushi_bridge.model.request import Filters, Query, ReportRequest
from sushi_bridge.model.usage import Answer, Reply
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.translate import Window, answer_from, count, refuse_if_balked


def saved_recipe(request: ReportRequest, archive_until: int, own: Sequence[Recipe] = ()) -> Recipe:
    return find_recipe(request, own, archive_until, archive_hint="give --archive-until")


def saved_query(request: ReportRequest, recipe: Recipe, filters: Filters, today: date) -> Query:
    """What the reply is taken to answer."""
    return Query(recipe.source, request.months().ended_before(today), filters)


def translate_saved(
    request: ReportRequest,
    recipe: Recipe,
    query: Query,
    reply: Reply,
    today: date,
    window: Window = lambda: None,
    *,
    asked_plainly: bool = False,
) -> Answer:
    """An empty month is judged as it stood when the report was made."""
    created = reply.header and reply.header.created
    counted = count(recipe, query, reply, min(today, created or today), window)
    if not (counted.evidence.used or asked_plainly):
        refuse_if_balked(reply)
    return answer_from(counted, request)
