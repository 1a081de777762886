"""Reading a request for a JSON report. As the Code demands, a wrong filter or attribute is ignored and reported."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import unquote_plus

from flask import Request

from sushi_bridge.model.months import Month, MonthRange, read_day
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.standard import counter_api as standard
from sushi_bridge.standard.exceptions import CODES, STATUSES
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.tools.mock.reports import Order
from sushi_bridge.tools.mock.scenarios import Scenario
from sushi_bridge.tools.mock.usage import PLATFORM

_ALWAYS = ("customer_id", "requestor_id", "api_key", "begin_date", "end_date")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(-[0-9]{2})?")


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
    if scenario.pipe_exception:
        query.refuse_pipes(scenario.pipe_exception)
    filters = query.filter("Platform", [PLATFORM])
    customer = parameters["customer_id"]
    if kind.filters:
        view = standard.view_filters(release, report_id) | filters
        return Order(release, source, customer, months, view, kind.shown, view=report_id), query.notices()

    for name, values in standard.allowed_values(release, source).items():
        filters |= query.filter(name, values)
    for name in standard.text_filters(release, source):
        filters |= query.choice(name)
    if release == "5.1":  # Its API knows these filters, so they are unsupported and not unknown.
        for name in standard.EXTENSION_FILTERS:
            if query.choice(name):
                query.refuse(3060, name.lower())
    switches = query.switch("Granularity", "Month")
    if source == "IR":
        switches |= query.switch("Include_Parent_Details", "False")
        components = query.switch("Include_Component_Details", "False")
        if components and 3063 not in CODES[release]:
            query.refuse(3062, "include_component_details=True")
        elif components:  # COUNTER's Validator wants the attribute in the header beside 3063.
            query.refuse(3063, "include_component_details=True")
            switches |= components
    shown = query.shown(standard.showable(release, source))
    return Order(release, source, customer, months, filters, shown, switches), query.notices()


def is_bare(date: str) -> bool:
    """Whether a date names a month and no day."""
    return len(date) == len("yyyy-mm")


def _months(parameters: Mapping[str, str]) -> MonthRange:
    begin, end = parameters.get("begin_date", ""), parameters.get("end_date", "")
    if not (begin and end):
        raise Refusal(1030, "begin_date or end_date is missing.")
    first, last = read_day(begin), read_day(end, month_end=True)
    if not (_DATE.fullmatch(begin) and _DATE.fullmatch(end) and first and last and first <= last):
        raise Refusal(3020, "Expected yyyy-mm or yyyy-mm-dd, with end_date not before begin_date.")
    return MonthRange(Month.of(first), Month.of(last))


class _Query:
    """The parameters that are still unread, and what was wrong with the others."""

    def __init__(self, request: Request, only_separator: str) -> None:
        self._unread = {name: value for name, value in request.args.items() if value and name not in _ALWAYS}
        self._as_sent = request.query_string.decode(errors="replace")
        self._only_separator = only_separator
        self._refused: dict[int, list[str]] = {}

    def refuse(self, code: int, what: str) -> None:
        self._refused.setdefault(code, []).append(what)

    def refuse_pipes(self, code: int) -> None:
        for name in [name for name, value in self._unread.items() if "|" in value]:
            if code in STATUSES:
                raise Refusal(code, f"{name} has a wrong value.")
            del self._unread[name]
            self.refuse(code, name)

    def notices(self) -> list[Notice]:
        refused = self._refused
        if self._unread:  # Their values are left out, because an unknown parameter is often a misspelt credential.
            refused = {3050: list(self._unread)} | refused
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
        if wrong := [value for value in values if not standard.is_filter_value(name, value, allowed)]:
            self.refuse(3060, f"{name.lower()}={'|'.join(wrong)}")
            return {}
        if not values or standard.is_default_filter(name, values):
            return {}
        return {name: values}

    def choice(self, name: str) -> dict[str, list[str]]:
        if text := self._unread.pop(name.lower(), ""):
            return {name: [text]}
        return {}

    def shown(self, showable: Collection[str]) -> list[str]:
        values = self._values("Attributes_To_Show")
        if wrong := [each for each in values if each not in showable]:
            self.refuse(3062, f"attributes_to_show={'|'.join(wrong)}")
        return [each for each in values if each in showable]

    def switch(self, name: str, default: str) -> dict[str, str]:
        """In any letter case: Release 5's own API file has them in lower case."""
        text, other = self._unread.pop(name.lower(), default), standard.SWITCHES[name]
        if text.capitalize() == other:
            return {name: other}
        if text.capitalize() != default:
            self.refuse(3062, f"{name.lower()}={text}")
        return {}
