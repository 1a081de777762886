from flask import Blueprint, abort, flash, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.harvest.probe import probe
from sushi_bridge.model.exchange import OUTCOMES
from sushi_bridge.model.times import DAY
from sushi_bridge.store import exchanges, harvests, sightings
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import bridge, given

_RECENT_DAYS = 7

views = Blueprint("overview", __name__)


@views.get("/")
def overview() -> str:
    config = bridge().config()
    bridge().recorder.flush()
    with bridge().database.reading() as connection:
        return render_template(
            "console/overview.html",
            config=config,
            root=incoming.root_url(config),
            sightings=sightings.by_provider(connection),
            outcomes=exchanges.count_outcomes(connection, bridge().clock() - _RECENT_DAYS * DAY),
            queue=harvests.count_by_state(connection),
            kinds=OUTCOMES,
            days=_RECENT_DAYS,
        )


@views.post("/test")
def test_connection() -> ResponseReturnValue:
    config, name = bridge().config(), given("provider")
    if name not in config.providers:
        abort(404, "No such provider is configured.")
    probed = probe(bridge().harvester.workers.acquaintance, config, name, given("customer"), given("requestor"))
    if probed.seen:
        with bridge().database.writing() as connection:
            sightings.note(connection, name, probed.seen)
    flash(f"{name}: {probed.words[:600]}", "good" if probed.seen else "bad")
    return redirect("./", 303)
