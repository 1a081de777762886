"""The mock's COUNTER API, for one release."""

from dataclasses import replace
from itertools import dropwhile

from flask import Blueprint, Response, g, request
from msgspec.json import encode

from sushi_bridge.counter import standard
from sushi_bridge.mock import exchange, shapes
from sushi_bridge.mock.journal import Visit
from sushi_bridge.mock.provider import Provider, refuse_if_staged
from sushi_bridge.mock.queries import read_order
from sushi_bridge.mock.reports import exception, rows, write_report
from sushi_bridge.mock.scenarios import Scenario
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.vocabulary import Release

_JSON = "application/json"


def counter_api(provider: Provider, release: Release) -> Blueprint:
    api = Blueprint(f"r{release.replace('.', '')}", __name__)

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
        scenario, window = admit(), provider.window()
        months = {"First_Month_Available": str(window.first), "Last_Month_Available": str(window.last)}
        search = request.args.get("search", "").lower() if release == "5" else ""
        return _json(
            [
                {"Report_ID": report_id, "Report_Name": kind.name, "Report_Description": kind.name, "Release": release}
                | {"Path": f"{request.path.rstrip('/')}/{report_id.lower()}", **(months if release == "5.1" else {})}
                for report_id, kind in standard.KINDS[release].items()
                if search in f"{report_id} {kind.name}".lower()
                if not scenario.files or exchange.own_file(scenario, replace(g.visit, report=report_id))
            ]
        )

    @api.get("/reports/<report_id>", strict_slashes=False)
    def report(report_id: str) -> Response:
        scenario = provider.admit(g.visit)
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


def _report(provider: Provider, release: Release, scenario: Scenario, visit: Visit) -> Response:
    if scenario.files:
        return exchange.send_own_file(scenario, visit, _JSON)
    order, ignored = read_order(release, visit.report, request.args)
    visit.blame(ignored)
    last = provider.window().last
    is_staged = scenario.empty or scenario.exception is not None
    if order.months.first > last and not is_staged:  # as the Code asks, in its note on 3031
        raise Refusal(3020, f"begin_date is after {last}, the last month that has ended.")
    if scenario.shape in shapes.ORDERS:
        order = shapes.ORDERS[scenario.shape](order)

    account, plan = provider.account(visit.customer, scenario), provider.plan(scenario, order.months)
    order = replace(order, institution=account.name)
    if plan.months:
        order = replace(order, months=MonthRange(order.months.first, plan.months[-1]))
    records = account.records(order.source, plan.months) if plan.months else ()
    used = exchange.unless_empty(dropwhile(lambda record: not rows(order, record), records))
    notices = [*ignored, *plan.notices, *(() if used else plan.if_empty)]
    visit.exceptions = [notice.number for notice in notices]
    exceptions = [exception(order.release, notice.number, notice.data) for notice in notices]
    return Response(exchange.in_chunks(write_report(order, used or (), exceptions, provider.today())), mimetype=_JSON)
