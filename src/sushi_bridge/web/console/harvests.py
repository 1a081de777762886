"""The queue: what waits or has failed, by cause, and retrying or forgetting it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from flask import Blueprint, abort, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy import Connection, false, func, select, true

from sushi_bridge.admin.attention.advice import Advisor, advice_for
from sushi_bridge.harvest import queue
from sushi_bridge.model.text import natural_order
from sushi_bridge.store import harvests
from sushi_bridge.store.harvests import Condition, Harvest, column
from sushi_bridge.web.console.pages import gateway, given, labels, link, number_given, paged

_STATES = {
    "": ["waiting", "running", "failed"],
    "waiting": ["waiting", "running"],
    "failed": ["failed"],
    "done": ["done"],
}
_PLACE = ("provider", "state", "account", "cause", "page")  # These say which list she is looking at.
_NAMED = 10  # The question before forgetting names this many harvests.

views = Blueprint("harvests", __name__)


class HarvestRow(NamedTuple):
    """A row of the list: one harvest, or all that have the same cause as this one."""

    harvest: Harvest
    size: int = 1

    @property
    def cause(self) -> str:
        return f"{self.harvest.state} {self.harvest.number} {self.harvest.provider}"


def _with_cause(cause: str) -> Condition:
    """From the text that `HarvestRow.cause` writes."""
    state, _, rest = cause.partition(" ")
    number, _, provider = rest.partition(" ")
    if not (number.isdecimal() and len(number) < 8):
        return false()
    return (column.state == state) & (column.number == int(number)) & (column.provider == provider)


def _searched() -> Condition:
    chosen: Condition = true()
    if given("provider"):
        chosen &= column.provider == given("provider")
    if given("account"):
        chosen &= column.account.icontains(given("account"), autoescape=True)
    return chosen


def _place() -> dict[str, str]:
    return {name: given(name) for name in _PLACE if given(name)}


@views.get("/harvests")
def listing() -> str:
    chosen = _searched() & column.state.in_(_STATES.get(given("state"), _STATES[""]))
    with gateway().database.reading() as connection:
        if given("cause"):
            found = paged(lambda *page: _by_account(connection, chosen & _with_cause(given("cause")), *page))
        elif given("state") == "done":
            found = paged(lambda *page: _newest(connection, chosen, *page))
        else:
            found = paged(lambda *page: _by_cause(connection, chosen, *page))
        shown_label = labels(connection).shown
    return render_template(
        "console/harvests.html",
        found=found,
        shown_label=shown_label,
        place=_place(),
        can_retry=queue.can_retry,
        advice=partial(_advice, Advisor(gateway().config(), gateway().database.keys), shown_label),
        now=gateway().clock(),
    )


def _newest(connection: Connection, chosen: Condition, limit: int, offset: int = 0) -> list[HarvestRow]:
    return [HarvestRow(each) for each in harvests.find(connection, condition=chosen, limit=limit, offset=offset)]


def _by_account(connection: Connection, chosen: Condition, limit: int, offset: int) -> list[HarvestRow]:
    named = connection.execute(select(column.id, column.account).where(chosen).order_by(column.id)).all()
    ids = [row.id for row in sorted(named, key=lambda row: natural_order(row.account))[offset : offset + limit]]
    found = harvests.find(connection, condition=column.id.in_(ids))
    return [HarvestRow(each) for each in sorted(found, key=lambda each: ids.index(each.id))]


def _by_cause(connection: Connection, chosen: Condition, limit: int, offset: int) -> list[HarvestRow]:
    """The order depends on no time, so that rows stay in their places while she works."""
    cause = (column.state, column.provider, column.number)
    query = select(*cause, func.count()).where(chosen).group_by(*cause).order_by(*cause).limit(limit).offset(offset)
    entries = []
    for state, provider, number, size in connection.execute(query).all():
        own = chosen & _with_cause(f"{state} {number} {provider}")
        entries += [entry._replace(size=size) for entry in _newest(connection, own, 1)]
    return entries


def _advice(advisor: Advisor, shown_label: Callable[[str], str], entry: HarvestRow) -> str:
    """A row of several accounts gets the step alone. Each account's own row also says where its values are set."""
    harvest = entry.harvest
    if entry.size > 1:
        return advice_for(harvest.number, gateway().config(), provider="")
    return advisor.advice(harvest.number, harvest.provider, harvest.account_id, shown_label(harvest.account))


def _harvests_given(connection: Connection) -> list[Harvest]:
    """One harvest by its ID, or those of one cause. Any that was asked for after the page was drawn is left out."""
    chosen = column.id == given("id")
    if given("all"):
        chosen = _searched() & _with_cause(given("all"))
        chosen &= column.asked_at <= request.values.get("seen", 0.0, type=float)
    return sorted(harvests.find(connection, condition=chosen), key=lambda each: natural_order(each.account))


def _back() -> str:
    return f"{link('harvests', **_place())}#row-{number_given('row')}"


@views.get("/forget")
def ask_before_forgetting() -> str:
    with gateway().database.reading() as connection:
        chosen, shown_label = _harvests_given(connection), labels(connection).shown
    if not chosen:
        abort(404, "That harvest has been forgotten or has moved on meanwhile.")
    return render_template(
        "console/forget.html", named=chosen[:_NAMED], size=len(chosen), shown_label=shown_label, back=_back()
    )


@views.post("/forget")
def forget() -> ResponseReturnValue:
    with gateway().database.writing() as connection:
        chosen = _harvests_given(connection)
        for harvest in _with_members(connection, chosen):
            queue.forget(connection, harvest)
    if chosen:
        flash(f"Forgotten: {_describe(chosen)}. Any months stay in the archive.", "good")
    else:
        flash("That has been forgotten already, or has moved on meanwhile.", "doubt")
    return redirect(_back(), 303)


@views.post("/retry")
def retry() -> ResponseReturnValue:
    with gateway().database.writing() as connection:
        chosen = list(filter(queue.can_retry, _with_members(connection, _harvests_given(connection))))
        for harvest in chosen:
            queue.retry(connection, harvest, gateway().clock())
    if chosen:
        flash(f"Due now: {_describe(chosen)}.", "good")
    else:
        flash("That is being retried already, or has moved on meanwhile.", "doubt")
    return redirect(_back(), 303)


def _with_members(connection: Connection, chosen: Sequence[Harvest]) -> list[Harvest]:
    found = {each.id: each for harvest in chosen for each in queue.with_members(connection, harvest)}
    return list(found.values())


def _describe(chosen: Sequence[Harvest]) -> str:
    first = chosen[0]
    if len(chosen) > 1:
        return f"{len(chosen):,} harvests from {first.provider}"
    with gateway().database.reading() as connection:
        account = labels(connection).shown(first.account)
    return f"the harvest of {first.report} for {account} from {first.provider}, {first.months}"
