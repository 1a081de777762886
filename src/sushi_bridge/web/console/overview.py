"""The first page: what needs attention, and each provider with its connection test."""

from contextlib import suppress
from dataclasses import replace

from flask import Blueprint, abort, flash, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.accounts import Requester
from sushi_bridge.admin.attention.advice import with_advice
from sushi_bridge.admin.attention.entries import ACKNOWLEDGED, ALL_IS_WELL, AttentionList, Entry, EntryLine
from sushi_bridge.admin.probe import Probe
from sushi_bridge.model.exchange import OUTCOMES
from sushi_bridge.model.text import natural_order
from sushi_bridge.model.times import DAY
from sushi_bridge.providers.habits import ProviderStatus
from sushi_bridge.store import StoreError, exchanges, harvests, provider_status
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import console, gateway, given, link

_RECENT_DAYS = 7
_OPEN_ITEMS = 3  # of each entry. The others are folded away.
_MOST_ITEMS = 200
_RESULT_CHARACTERS = 900  # A result travels in the login's cookie.
_TONES = {"ok": "good", "unsure": "doubt", "failed": "bad"}

views = Blueprint("overview", __name__)


@views.get("/")
def overview() -> str:
    config, now = gateway().config(), gateway().clock()
    gateway().recorder.flush()
    attention = _attention()
    statuses = {name: ProviderStatus() for name in sorted(config.providers, key=natural_order)}
    outcomes, queue = {}, {}
    with suppress(StoreError), gateway().database.reading() as connection:  # The list says why the store fails.
        outcomes = exchanges.count_outcomes(connection, now - _RECENT_DAYS * DAY)
        queue = harvests.count_by_state(connection)
        for name in statuses:
            statuses[name] = provider_status.load(connection, name, config.providers[name].url, now)
    return render_template(
        "console/overview.html",
        entries=attention.entries(),
        acknowledged=attention.acknowledged(),
        line_link=_line_link,
        all_is_well=ALL_IS_WELL,
        open_items=_OPEN_ITEMS,
        most_items=_MOST_ITEMS,
        config=config,
        root=incoming.root_url(config),
        statuses=statuses,
        outcomes=outcomes,
        queue=queue,
        kinds=OUTCOMES,
        days=_RECENT_DAYS,
    )


def _line_link(entry: Entry, line: EntryLine) -> str:
    """To the line's month if it has just one, and otherwise to the grid. It is "" where the grid has no such row."""
    if entry.provider not in gateway().config().providers:
        return ""
    target, last = line.target, max(line.stored_months, default="")
    query = {"provider": entry.provider, "account": target.label, "report": target.report}
    if len(line.stored_months) == 1 and target.report:
        return link("month", **query, set=target.account_id, month=last)
    return link("grid", **query, until=last)


def _attention() -> AttentionList:
    return AttentionList(gateway().database, gateway().config(), gateway().clock(), console().config_problem())


@views.post("/acknowledge")
def acknowledge() -> ResponseReturnValue:
    attention = _attention()
    chosen = [entry for entry in attention.entries() if entry.id == given("id") and entry.can_be_acknowledged]
    if chosen:
        attention.mark_as_known(chosen, ACKNOWLEDGED)
        flash(f"Acknowledged: {chosen[0].title}.", "good")
    else:
        flash("That entry has changed or gone since the page was shown. This is the list as it is now.", "doubt")
    return redirect("./", 303)


@views.post("/test")
def test_connection() -> ResponseReturnValue:
    config, provider = gateway().config(), given("provider")
    if provider not in config.providers or not config.providers[provider].url:
        abort(404, "No such provider with a URL is configured.")
    first_account = min(config.accounts.get(provider, ()), key=natural_order, default="")
    requester = Requester(given("customer") or first_account, given("requestor"))
    probe = Probe(gateway().archive, config, gateway().clock, provider, requester)
    result = probe.run()
    result = replace(result, words=result.words[:_RESULT_CHARACTERS])
    subject = probe.subject[:_RESULT_CHARACTERS]
    flash(f"{subject}: {with_advice(result, config, provider, requester.customer_id, subject)}", _TONES[result.outcome])
    return redirect("./", 303)
