"""Making a request from a form, as an ERM would."""

from flask import Blueprint, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.access.guard import Caller
from sushi_bridge.gateway import Incoming
from sushi_bridge.model.login import Login
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.sushi.responses import write_request
from sushi_bridge.translation.catalogue import RECIPES
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import gateway, given, last_ended_month, link, month_given

views = Blueprint("trying", __name__)


@views.get("/try")
def form(problem: str = "") -> str:
    config, last = gateway().config(), last_ended_month().plus(-1)
    reports = {recipe.name: recipe.title for recipe in (*(recipe for _, recipe in RECIPES), *config.reports)}
    return render_template(
        "console/try.html", config=config, reports=reports, first=last.plus(-2), last=last, problem=problem
    )


@views.post("/try")
def send() -> ResponseReturnValue:
    try:
        first, last = month_given("begin", "Begin"), month_given("end", "End")
    except Refusal as refusal:
        return form(f"{refusal.notice.data} An ERM that sends it so gets Error 3020. Nothing was sent."), 422
    key = given("key")  # It goes wherever a provider might take it from.
    request = ReportRequest(
        report=given("report"),
        release=given("release"),
        begin=str(first),
        end=str(last),
        customer_id=given("customer"),
        requestor_id=given("requestor"),
        requestor_name=key,
        requestor_email=key,
    )
    caller = Caller(incoming.origin(gateway().config()), [Login("", key)], is_operator=True)
    outgoing = gateway().handle_request(Incoming(given("provider"), write_request(request), caller, takes_gzip=True))
    outgoing.body.file.close()
    return redirect(link("exchange", id=outgoing.exchange_id), 303)
