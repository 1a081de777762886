from functools import partial

from flask import Blueprint, flash, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.harvest import queue
from sushi_bridge.model.months import Month, MonthRange, MonthState
from sushi_bridge.model.times import day_of
from sushi_bridge.store import harvests
from sushi_bridge.web.console import grid
from sushi_bridge.web.console.pages import gateway, given, link, paged

# A sign as well as a colour, and never a 0 for what is unknown.
_CELLS = {
    MonthState.USAGE: ("good", "✓", "usage"),
    MonthState.NO_USAGE: ("good", "0", "no usage"),
    MonthState.PARTIAL: ("doubt", "½", "partial"),
    MonthState.LEFT_OUT: ("doubt", "½", "partial"),
    MonthState.NOT_READY: ("doubt", "N", "not ready"),
    MonthState.GONE: ("bad", "G", "no longer held"),
    **dict.fromkeys(("waiting", "running"), ("doubt", "…", "waiting")),
    "failed": ("bad", "!", "failed"),
    grid.NEVER_ASKED: ("faint", "·", "never asked for"),
}
_SHOWN = {
    "": ["waiting", "running", "failed"],
    "waiting": ["waiting", "running"],
    "failed": ["failed"],
    "done": ["done"],
}

views = Blueprint("harvests", __name__)


@views.get("/harvests")
def listing() -> str:
    provider, states = given("provider"), _SHOWN.get(given("state"), _SHOWN[""])
    last = Month.read(given("until")) or Month.of(day_of(gateway().clock())).plus(-1)
    months = MonthRange(last.plus(-11), last)
    with gateway().database.reading() as connection:
        find = partial(harvests.find, connection, provider=provider, states=states)
        queued = paged(lambda limit, offset: find(limit=limit, offset=offset))
        rows = grid.rows(connection, gateway().archive, gateway().config(), provider, months)
        shown = paged(lambda limit, offset: rows[offset : offset + limit], "rows")
        cells = [grid.cells(connection, gateway().archive, gateway().config(), row, months) for row in shown.rows]
    return render_template(
        "console/harvests.html",
        queue=queued,
        grid=shown,
        cells=cells,
        months=months,
        signs=_CELLS,
        can_retry=queue.can_retry,
        now=gateway().clock(),
    )


@views.post("/harvests")
def change() -> ResponseReturnValue:
    with gateway().database.writing() as connection:
        harvest = harvests.get(connection, given("id"))
        chosen = queue.with_members(connection, harvest) if harvest else []
        if chosen and given("action") == "forget":
            for each in chosen:
                queue.forget(connection, each)
            flash("The harvest is forgotten. Its months stay in the archive, and are asked for again.", "good")
        elif retried := list(filter(queue.can_retry, chosen)):
            for each in retried:
                queue.retry(connection, each, gateway().clock())
            flash("The harvest is due now.", "good")
        else:
            flash("That harvest has moved on meanwhile.", "doubt")
    return redirect(link("harvests", provider=given("provider"), state=given("state")), 303)
