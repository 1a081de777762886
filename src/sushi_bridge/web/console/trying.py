"""Making a request from a form, as an ERM would."""

from flask import Blueprint, redirect, render_template
from flask.typing import ResponseReturnValue

from sushi_bridge.access.guard import Caller
from sushi_bridge.formats.sushi.responses import write_request
from sushi_bridge.gateway import Incoming
from sushi_bridge.model.login import Login
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.reports.catalogue import RECIPES
from sushi_bridge.web import incoming
from sushi_bridge.web.console.pages import gateway, given, last_ended_month, link

views = Blueprint("trying", __name__)


@views.get("/try")
def form() -> str:
    config, last = gateway().config(), last_ended_month().plus(-1)
    reports = {recipe.name: recipe.title for recipe in (*(recipe for _, recipe in RECIPES), *config.reports)}
    return render_template("console/try.html", config=config, reports=reports, first=last.plus(-2), last=last)


@views.post("/try")
def send() -> ResponseReturnValue:
    key = given("key")  # It goes wherever a provider might take it from.
    request = ReportRequest(
        report=given("report"),
        release=given("release"),
        begin=given("begin"),
        end=given("end"),
        customer_id=given("customer"),
        requestor_id=given("requestor"),
        requestor_name=key,
        requestor_email=key,
    )
    caller = Caller(incoming.origin(gateway().config()), [Login("", key)], is_operator=True)
    outgoing = gateway().handle_request(Incoming(given("provider"), write_request(request), caller, takes_gzip=True))
    outgoing.body.file.close()
    return redirect(link("exchange", id=outgoing.exchange_id), 303)
