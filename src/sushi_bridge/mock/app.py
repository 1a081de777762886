"""The mock's COUNTER API: /counter/... is Release 5, and /counter/r51/... is Release 5.1.

Customer `demo` has ordinary usage. Customer `exception-NNNN` gets that exception.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime

import msgspec
from flask import Blueprint, Flask, Response, request

from sushi_bridge.mock.reports import Json, Order, exception, write_report
from sushi_bridge.mock.usage import Library, Record
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.vocabulary import ATTRIBUTES, Release, attribute_values

Records = Callable[[str, Sequence[Month]], Iterable[Record]]

_SOURCES = ("TR", "DR", "PR")
_FIRST_MONTH = Month(2015, 1)
# The exceptions that come alone, and their HTTP statuses. The others go in a report's header.
_STATUSES = {
    **{1000: 503, 1010: 503, 1011: 202, 1020: 429, 1030: 400, 2000: 401, 2010: 403},
    **{2011: 403, 2020: 401, 2030: 401, 3000: 404, 3010: 404, 3020: 400},
}


def create_mock(
    records: Records = Library().records,  # noqa: B008 (frozen)
    today: Callable[[], date] = lambda: datetime.now(UTC).date(),
) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.register_blueprint(_api("5", records, today), url_prefix="/counter")
    app.register_blueprint(_api("5.1", records, today), url_prefix="/counter/r51")
    return app


def _api(release: Release, records: Records, today: Callable[[], date]) -> Blueprint:
    api = Blueprint(f"r{release.replace('.', '')}", __name__)

    def window() -> MonthRange:
        return MonthRange(_FIRST_MONTH, Month.of(today()).plus(-1))

    @api.get("/status")
    def status() -> Response:
        return _json([{"Description": "The sushi-bridge mock", "Service_Active": True}])

    @api.get("/members")
    def members() -> Response:
        _scenario(request.args)
        name = "Institution_Name" if release == "5.1" else "Name"
        return _json([{"Customer_ID": request.args["customer_id"], name: "Demo University"}])

    @api.get("/reports")
    def reports() -> Response:
        _scenario(request.args)
        months = {"First_Month_Available": str(window().first), "Last_Month_Available": str(window().last)}
        common = {"Release": release, **(months if release == "5.1" else {})}
        return _json(
            [{"Report_ID": each, "Report_Name": each, "Report_Description": each, **common} for each in _SOURCES]
        )

    @api.get("/reports/<report_id>")
    def report(report_id: str) -> Response:
        code = _scenario(request.args)
        order, exceptions = _order(release, report_id.upper(), request.args)
        held = [month for month in order.months if month in window()]
        if order.months.last > window().last:
            exceptions.append(exception(release, 3031, f"Not processed from {window().last.plus(1)} on"))
        if order.months.first < window().first:
            exceptions.append(exception(release, 3032, f"Available: {window()}"))
        if code is not None:
            exceptions.append(exception(release, code))
        found = [] if code in (3030, 3031, 3032) else records(order.source, held)
        return Response(write_report(order, found, exceptions, today()), mimetype="application/json")

    @api.errorhandler(Refusal)
    def refuse(refusal: Refusal) -> Response:
        notice = refusal.notice
        return _json(exception(release, notice.number, notice.data), _STATUSES[notice.number])

    return api


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def _scenario(parameters: Mapping[str, str]) -> int | None:
    """The code that this customer gets in a report's header, if any."""
    customer = parameters.get("customer_id")
    if not customer:
        raise Refusal(1030, "customer_id is missing")
    if customer == "demo":
        return None
    match = re.fullmatch(r"exception-([0-9]{1,4})", customer)
    if not match:
        raise Refusal(2010, "The mock's customers are demo and exception-NNNN")
    if int(match[1]) in _STATUSES:
        raise Refusal(int(match[1]), "")
    return int(match[1])


def _order(release: Release, source: str, parameters: Mapping[str, str]) -> tuple[Order, list[Json]]:
    """As the Code demands, a wrong filter or attribute is ignored and reported."""
    if source not in _SOURCES:
        raise Refusal(3000, f"The mock's reports are {', '.join(_SOURCES)}")
    if not (parameters.get("begin_date") and parameters.get("end_date")):
        raise Refusal(1030, "begin_date or end_date is missing")
    first, last = Month.read(parameters["begin_date"]), Month.read(parameters["end_date"])
    if not first or not last or last < first:
        raise Refusal(3020, "Expected yyyy-mm or yyyy-mm-dd, with end_date not before begin_date")

    known = attribute_values(release, source)
    filters, exceptions = {}, []
    for name in (*ATTRIBUTES, "Metric_Type"):
        if not (text := parameters.get(name.lower())):
            continue
        values = text.split("|")
        if name == "Metric_Type" or (name in known and known[name].issuperset(re.split("[|-]", text))):
            filters[name] = values
        else:
            exceptions.append(exception(release, 3060 if name in known else 3050, f"{name.lower()}={text}"))
    showable = known.keys() - ({"Data_Type"} if release == "5.1" else set())
    asked = list(filter(None, parameters.get("attributes_to_show", "").split("|")))
    if refused := [name for name in asked if name not in showable]:
        exceptions.append(exception(release, 3062, "|".join(refused)))
    shown = [name for name in asked if name in showable]
    return Order(release, source, parameters["customer_id"], MonthRange(first, last), filters, shown), exceptions
