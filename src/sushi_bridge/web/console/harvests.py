from flask import Blueprint, flash, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.harvest import managing
from sushi_bridge.harvest.coverage import NEVER_ASKED, coverage
from sushi_bridge.model.months import Month, MonthRange, MonthState
from sushi_bridge.model.times import day_of
from sushi_bridge.store import harvests
from sushi_bridge.web.console.pages import bridge, given, link, paged

# A sign as well as a colour, and never a 0 for what is unknown.
_CELLS = {
    MonthState.USAGE: ("good", "✓", "usage"),
    MonthState.NO_USAGE: ("good", "0", "no usage"),
    MonthState.PARTIAL: ("doubt", "½", "partial"),
    MonthState.NOT_READY: ("doubt", "N", "not ready"),
    MonthState.GONE: ("bad", "G", "no longer held"),
    **dict.fromkeys(("waiting", "running"), ("doubt", "…", "waiting")),
    "failed": ("bad", "!", "failed"),
    NEVER_ASKED: ("faint", "·", "never asked for"),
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
    last = Month.read(given("until")) or Month.of(day_of(bridge().clock())).plus(-1)
    months = MonthRange(last.plus(-11), last)
    with bridge().database.reading() as connection:
        queue = paged(
            lambda limit, offset: harvests.find(
                connection, provider=provider, states=states, limit=limit, offset=offset
            )
        )
        rows = coverage(bridge().config(), bridge().database.keys, harvests.covering(connection, provider, months))
    rows = [row for row in rows if provider in ("", row.provider)]
    return render_template(
        "console/harvests.html",
        queue=queue,
        grid=paged(lambda limit, offset: rows[offset : offset + limit], "rows"),
        months=months,
        signs=_CELLS,
        managing=managing,
        now=bridge().clock(),
    )


@views.post("/harvests")
def change() -> ResponseReturnValue:
    with bridge().database.writing() as connection:
        harvest = harvests.get(connection, given("id"))
        if harvest and given("action") == "forget":
            managing.forget(connection, harvest)
            flash("The harvest and its stored replies are forgotten.", "good")
        elif harvest and managing.can_retry(harvest):
            managing.retry(connection, harvest, bridge().clock())
            flash("The harvest is due now.", "good")
        else:
            flash("That harvest has moved on meanwhile.", "doubt")
    return redirect(link("harvests", provider=given("provider"), state=given("state")), 303)
