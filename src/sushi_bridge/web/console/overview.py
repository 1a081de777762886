from flask import Blueprint, abort, flash, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.harvest.probe import describe_habits, probe
from sushi_bridge.model.exchange import OUTCOMES
from sushi_bridge.model.times import DAY
from sushi_bridge.store import exchanges, harvests, provider_status
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import gateway, given

_RECENT_DAYS = 7

views = Blueprint("overview", __name__)


@views.get("/")
def overview() -> str:
    config = gateway().config()
    gateway().recorder.flush()
    with gateway().database.reading() as connection:
        statuses = {
            name: provider_status.load(connection, name, settings.url, gateway().clock())
            for name, settings in config.providers.items()
        }
        return render_template(
            "console/overview.html",
            config=config,
            root=incoming.root_url(config),
            statuses=statuses,
            describe_habits=describe_habits,
            outcomes=exchanges.count_outcomes(connection, gateway().clock() - _RECENT_DAYS * DAY),
            queue=harvests.count_by_state(connection),
            kinds=OUTCOMES,
            days=_RECENT_DAYS,
        )


@views.post("/test")
def test_connection() -> ResponseReturnValue:
    config, name = gateway().config(), given("provider")
    if name not in config.providers:
        abort(404, "No such provider is configured.")
    result = probe(gateway().providers, name, given("customer"), given("requestor"))
    if result.release:
        with gateway().database.writing() as connection:
            status = provider_status.load(connection, name, config.providers[name].url, gateway().clock())
            status.release, status.window = result.release, result.window or status.window
            provider_status.save(connection, name, status)
    flash(f"{name}: {result.words[:600]}", "good" if result.release else "bad")
    return redirect("./", 303)
