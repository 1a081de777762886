"""Reading a request for a JSON report. As the Code demands, a wrong filter or attribute is ignored and reported."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import unquote_plus

from flask import Request

from sushi_bridge.counter import standard
from sushi_bridge.mock.names import PLATFORM
from sushi_bridge.mock.reports import Order
from sushi_bridge.mock.scenarios import Scenario
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.vocabulary import Release

_ALWAYS = ("customer_id", "requestor_id", "api_key", "begin_date", "end_date")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(-[0-9]{2})?")
_YEARS = re.compile(r"[0-9]{4}(-[0-9]{4})?")
_DETAILS = ("Authors", "Publication_Date", "Article_Version")


def read_order(release: Release, report_id: str, request: Request, scenario: Scenario) -> tuple[Order, list[Notice]]:
    offered = [each for each in standard.KINDS[release] if scenario.offers(each)]
    if report_id not in offered:
        raise Refusal(3000, f"The mock's reports are {', '.join(offered)}.")
    kind = standard.KINDS[release][report_id]
    parameters = request.args
    source, months = report_id[:2], _months(parameters)
    if scenario.full_dates_exception and not (is_bare(parameters["begin_date"]) and is_bare(parameters["end_date"])):
        raise Refusal(scenario.full_dates_exception, "The dates could not be processed.")
    query = _Query(request, scenario.list_separator)
    filters = query.filter("Platform", [PLATFORM])
    if kind.filters:
        view = {**kind.filters, **filters}
        order = Order(release, source, parameters["customer_id"], months, view, kind.shown, view=report_id)
        return order, query.notices()

    known = standard.attributes(release, source)
    for name, values in (*known.items(), ("Metric_Type", standard.METRICS[source])):
        filters |= query.filter(name, values)
    author = "Author" if release == "5.1" else "Item_Contributor"
    for name in {"TR": ["Item_ID"], "DR": ["Database"], "IR": ["Item_ID", author]}.get(source, []):
        filters |= query.choice(name)
    showable = {*known, *(_DETAILS if source == "IR" else ())} - ({"Data_Type"} if release == "5.1" else set())
    switches = query.switch("Granularity", "Month", "Totals")
    if source == "IR":
        switches |= query.switch("Include_Parent_Details", "False", "True")
        if query.switch("Include_Component_Details", "False", "True").get("Include_Component_Details") == "True":
            query.refuse(3063 if release == "5.1" else 3062, "include_component_details=True")
    order = Order(release, source, parameters["customer_id"], months, filters, query.shown(showable), switches)
    return order, query.notices()


def is_bare(date: str) -> bool:
    """Whether a date names a month and no day."""
    return len(date) == len("yyyy-mm")


def _months(parameters: Mapping[str, str]) -> MonthRange:
    dates = [parameters.get(name, "") for name in ("begin_date", "end_date")]
    if not all(dates):
        raise Refusal(1030, "begin_date or end_date is missing.")
    first, last = (Month.read(text) if _DATE.fullmatch(text) else None for text in dates)
    if not first or not last or last < first:
        raise Refusal(3020, "Expected yyyy-mm or yyyy-mm-dd, with end_date not before begin_date.")
    return MonthRange(first, last)


class _Query:
    """The parameters that are still unread, and what was wrong with the others."""

    def __init__(self, request: Request, only_separator: str) -> None:
        self._unread = {name: value for name, value in request.args.items() if value and name not in _ALWAYS}
        self._as_sent = request.query_string.decode(errors="replace")
        self._only_separator = only_separator
        self._refused: dict[int, list[str]] = {}

    def refuse(self, code: int, what: str) -> None:
        self._refused.setdefault(code, []).append(what)

    def notices(self) -> list[Notice]:
        # Without their values: an unknown parameter is often a misspelt credential.
        refused = ({3050: list(self._unread)} if self._unread else {}) | self._refused
        return [Notice(code, f"Ignored: {', '.join(names)}") for code, names in refused.items()]

    def _values(self, name: str) -> list[str]:
        text = self._unread.pop(name.lower(), "")
        if not text:
            return []
        if self._only_separator == "|":
            values = self._split_before_decoding(name.lower())
        else:
            values = text.split(self._only_separator or "|")
        return list(dict.fromkeys(values))

    def _split_before_decoding(self, parameter: str) -> list[str]:
        for pair in self._as_sent.split("&"):
            name, _, text = pair.partition("=")
            if unquote_plus(name) == parameter:
                return [unquote_plus(value) for value in text.split("|")]
        return []

    def filter(self, name: str, allowed: Collection[str]) -> dict[str, list[str]]:
        values = self._values(name)
        if values and self._only_separator:
            # Such a provider takes a list that it cannot split for one value, which matches no usage.
            return {name: values}
        if wrong := [each for each in values if not (_YEARS.fullmatch(each) if name == "YOP" else each in allowed)]:
            self.refuse(3060, f"{name.lower()}={'|'.join(wrong)}")
        return {name: values} if values and not wrong else {}

    def choice(self, name: str) -> dict[str, list[str]]:
        text = self._unread.pop(name.lower(), "")
        return {name: [text]} if text else {}

    def shown(self, showable: Collection[str]) -> list[str]:
        values = self._values("Attributes_To_Show")
        if wrong := [each for each in values if each not in showable]:
            self.refuse(3062, f"attributes_to_show={'|'.join(wrong)}")
        return [each for each in values if each in showable]

    def switch(self, name: str, default: str, other: str) -> dict[str, str]:
        """In any letter case: Release 5's own API file has them in lower case."""
        text = self._unread.pop(name.lower(), default)
        if text.capitalize() not in (default, other):
            self.refuse(3062, f"{name.lower()}={text}")
        return {name: other} if text.capitalize() == other else {}
