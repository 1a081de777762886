"""The mock's COUNTER API, for one release at one base URL."""

from dataclasses import replace
from http import HTTPStatus
from itertools import dropwhile

from flask import Blueprint, Response, abort, g, request
from msgspec.json import encode

from sushi_bridge.counter import standard
from sushi_bridge.mock import exchange, shapes
from sushi_bridge.mock.journal import Visit
from sushi_bridge.mock.provider import Provider, Staged, refuse_if_staged
from sushi_bridge.mock.queries import is_bare, read_order
from sushi_bridge.mock.reports import exception, rows, write_report
from sushi_bridge.mock.scenarios import BASES, Scenario
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.vocabulary import Release

_JSON = "application/json"


def counter_api(provider: Provider, base: str, release: Release) -> Blueprint:
    path = BASES[base][release]
    api = Blueprint(path, __name__, url_prefix=path)

    @api.before_request
    def read_visit() -> None:
        visit = exchange.start_visit(release)
        visit.release = release
        visit.report = (request.view_args or {}).get("report_id", "").upper()
        visit.customer, visit.begin, visit.end = (
            request.args.get(name, "") for name in ("customer_id", "begin_date", "end_date")
        )

    def admit() -> Scenario:
        scenario = provider.admit(g.visit)
        _stop_before_the_api(scenario, base)
        refuse_if_staged(scenario)
        return scenario

    @api.get("/status", strict_slashes=False)
    def status() -> Response:
        if release == "5":  # only 5.1's is public
            admit()
        return _json([{"Description": "The sushi-bridge mock", "Service_Active": True}])

    @api.get("/members", strict_slashes=False)
    def members() -> Response:
        account = provider.account(g.visit.customer, admit())
        name = "Institution_Name" if release == "5.1" else "Name"
        return _json([{"Customer_ID": each.id, name: each.name} for each in account.members or [account]])

    @api.get("/reports", strict_slashes=False)
    def reports() -> Response:
        return _report_list(provider, release, admit(), g.visit)

    @api.get("/reports/<report_id>", strict_slashes=False)
    def report(report_id: str) -> Response:
        scenario = provider.admit(g.visit)
        _stop_before_the_api(scenario, base)
        if provider.is_not_found(scenario, g.visit):
            return _page(404)
        try:
            refuse_if_staged(scenario)
            response = _report(provider, release, scenario, g.visit)
        except Refusal as refusal:
            response = refuse(refusal)
        return exchange.finish(scenario, response)

    @api.errorhandler(Refusal)
    def refuse(refusal: Refusal) -> Response:
        notice = refusal.notice
        response = _json(exception(release, notice.number, notice.data), standard.STATUSES[notice.number])
        return exchange.note_refusal(g.visit, refusal, response)

    return api


def _json(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, mimetype=_JSON)


def _page(status: int) -> Response:
    """What a web server sends in the place of the API."""
    page = f"<!DOCTYPE html>\n<html><body><h1>{HTTPStatus(status).phrase}</h1></body></html>"
    return Response(page, status, mimetype="text/html")


def _stop_before_the_api(scenario: Scenario, base: str) -> None:
    blocked = scenario.blocked_user_agent.lower()
    if blocked and blocked in request.headers.get("User-Agent", "").lower():
        abort(_page(403))
    if scenario.base not in ("", base):
        g.visit.problems.append(f"This customer's base URL ends in {scenario.base}.")
        abort(_page(404))


def _report_list(provider: Provider, release: Release, scenario: Scenario, visit: Visit) -> Response:
    answer = provider.next_list_answer(scenario, visit)
    if answer == "exception-1000":
        raise Staged(1000, "The list of reports is not available.")
    if answer == "http-500":
        return _page(500)
    if answer == "http-403":
        return _page(403)
    window = provider.window() if answer == "overstated" else provider.held_months(scenario, visit)
    response = _json(_list_entries(release, scenario, visit, window))
    if answer in ("html-page", "dropped"):
        shapes.reshape(answer, response)
    return response


def _list_entries(release: Release, scenario: Scenario, visit: Visit, window: MonthRange) -> list[dict[str, str]]:
    search = request.args.get("search", "").lower() if release == "5" else ""
    entries = []
    for report_id, kind in standard.KINDS[release].items():
        if not scenario.offers(report_id) or search not in f"{report_id} {kind.name}".lower():
            continue
        if scenario.files and not exchange.own_file(scenario, replace(visit, report=report_id)):
            continue
        entry = {"Report_ID": report_id, "Report_Name": kind.name, "Report_Description": kind.name, "Release": release}
        entry["Path"] = f"{request.path.rstrip('/')}/{report_id.lower()}"
        if release == "5.1":
            entry |= {"First_Month_Available": str(window.first), "Last_Month_Available": str(window.last)}
        entries.append(entry)
    return entries


def _report(provider: Provider, release: Release, scenario: Scenario, visit: Visit) -> Response:
    if scenario.files:
        return exchange.send_own_file(scenario, visit, _JSON)
    order, ignored = read_order(release, visit.report, request, scenario)
    visit.blame(ignored)
    last = provider.window().last
    is_staged = scenario.empty or scenario.exception is not None
    if order.months.first > last and not is_staged:  # as the Code asks, in its note on 3031
        raise Refusal(3020, f"begin_date is after {last}, the last month that has ended.")
    if scenario.shape in shapes.ORDERS:
        order = shapes.ORDERS[scenario.shape](order)

    held = provider.held_months(scenario, visit)
    provider.count_report(scenario, visit)
    # A silent provider writes its header and exceptions as if it held every month.
    claimed = provider.window() if scenario.silent else held
    plan = provider.plan(scenario, order.months, claimed)
    months = [month for month in plan.months if month in held]
    asked_last = order.months.last
    if plan.months:
        order = replace(order, months=MonthRange(order.months.first, plan.months[-1]))
    if scenario.bare_end_is_first_day and is_bare(visit.end) and asked_last in plan.months:
        order = replace(order, end_day=asked_last.first_day)
        months = [month for month in months if month != asked_last]

    account = provider.account(visit.customer, scenario)
    order = replace(order, institution=account.name)
    records = account.records(order.source, months) if months else ()
    records = shapes.reshape_records(scenario.shape, order, records)
    used = exchange.unless_empty(dropwhile(lambda record: not rows(order, record), records))
    notices = [*ignored, *plan.notices, *(() if used else plan.if_empty)]
    visit.exceptions = [notice.number for notice in notices]
    exceptions = [exception(order.release, notice.number, notice.data) for notice in notices]
    return Response(exchange.in_chunks(write_report(order, used or (), exceptions, provider.today())), mimetype=_JSON)
