"""What is compared: which report, which months and whose usage."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from sushi_bridge.archive.saved import saved_recipe
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Filters, Query, ReportRequest
from sushi_bridge.model.times import utc_today
from sushi_bridge.model.usage import Header
from sushi_bridge.sushi.received import Owner, ReceivedItem
from sushi_bridge.sushi.requests import plain_release
from sushi_bridge.sushi.results import Result
from sushi_bridge.translation.catalogue import report_key
from sushi_bridge.translation.recipes import Recipe

MAX_JSON_BYTES = 2**30
_MEMBERS_NAMED = 20


class Incomparable(Exception):
    """The two cannot be compared. The message says why, and holds no secret."""


@dataclass(frozen=True)
class Choices:
    """What the two messages may leave unsaid. All of it is optional."""

    report: str = ""
    release: str = ""
    begin: str = ""
    end: str = ""
    member: str = ""  # the ID or name of one customer in a consortium report
    archive_until: int = 0
    own_recipes: Sequence[Recipe] = ()
    filters: Filters = field(default_factory=dict)  # those that the JSON is assumed to have
    query: Query | None = None  # that the JSON answers, where that is known
    asked_plainly: bool = False  # with dates and credentials only, so that no refused parameter can have emptied it
    window: MonthRange | None = None
    status: int = 200  # the HTTP status that came with the JSON
    today: date = field(default_factory=utc_today)
    secrets: Sequence[str] = field(default=(), repr=False)


@dataclass(frozen=True)
class Subject:
    request: ReportRequest
    recipe: Recipe
    months: MonthRange
    items: Sequence[ReceivedItem]  # of this report, for every customer


def find_subject(result: Result, choices: Choices) -> Subject:
    items = _items_of_one_report(result.received, choices.report)
    try:
        request, recipe = _report(result, choices)
        begin, end = _dates(request, items)
        request = replace(request, report=recipe.name, begin=choices.begin or begin, end=choices.end or end)
        if not (request.begin and request.end):
            raise Incomparable("The SOAP side names no months. Give the first and the last (--begin, --end).")
        return Subject(request, recipe, request.months(), items)
    except Refusal as refusal:
        raise Incomparable(refusal.notice.data) from None


def _items_of_one_report(items: Sequence[ReceivedItem], chosen: str) -> Sequence[ReceivedItem]:
    names = {report_key(name): name for name in {item.owner.report for item in items}}
    if len(names) < 2:
        return items
    if report_key(chosen) not in names:
        raise Incomparable(
            f"The SOAP side holds the reports {', '.join(sorted(names.values()))}. Choose one (--report)."
        )
    return [item for item in items if report_key(item.owner.report) == report_key(chosen)]


def _report(result: Result, choices: Choices) -> tuple[ReportRequest, Recipe]:
    refusals = []
    for request in _readings(result, choices):
        try:
            return request, saved_recipe(request, choices.archive_until, choices.own_recipes)
        except Refusal as refusal:
            refusals.append(refusal)
    raise (
        refusals[0] if refusals else Incomparable("The SOAP side does not say which report it is. Give it (--report).")
    )


def _readings(result: Result, choices: Choices) -> Iterator[ReportRequest]:
    """The request as it is echoed, then as the report names itself: vendors put anything in any one place."""
    echo = result.echo or ReportRequest()
    for said in (echo, *result.reports):
        name = choices.report or re.sub(r"\s*(\(R?\d\)|:\d)$", "", said.report)  # "Journal Report 1 (R4)", "JR1:4"
        release = plain_release(choices.release) or said.release or echo.release or ("" if said is echo else "4")
        if name and (release or not result.reports):
            is_old = echo.before_sushi_16 or said.before_sushi_16
            yield replace(echo, report=name, release=release or "4", before_sushi_16=is_old)


def stated_months(request: ReportRequest | None) -> MonthRange | None:
    try:
        months = request.months() if request else None
    except Refusal:
        return None
    return months if months and months.first.year > 1 else None  # the gateway echoes an unreadable date as year 1


def _dates(request: ReportRequest, items: Sequence[ReceivedItem]) -> tuple[str, str]:
    """Wide enough for the months that were asked for and for every count."""
    months = {month for slots in {item.slots for item in items} for slot in slots for month in slot[:2]}
    months.update(stated_months(request) or ())
    return (str(min(months)), str(max(months))) if months else ("", "")


def choose_customer(subject: Subject, header: Header, member: str) -> Owner | None:
    """A COUNTER report is one customer's, and a consortium report has many."""
    owners = list(dict.fromkeys(item.owner for item in subject.items))
    if not owners or (len(owners) == 1 and not (member or subject.recipe.by_member)):
        return next(iter(owners), None)
    for wanted in filter(None, [member] if member else [header.customer_id, header.institution]):
        fitting = [owner for owner in owners if owner.id == wanted]
        fitting = fitting or [owner for owner in owners if owner.name.casefold() == wanted.casefold()]
        if len(fitting) == 1:
            return fitting[0]
    named = ", ".join(f'{owner.id} "{owner.name}"' for owner in owners[:_MEMBERS_NAMED])
    more = f" and {len(owners) - _MEMBERS_NAMED} more" if len(owners) > _MEMBERS_NAMED else ""
    raise Incomparable(f"Say whose usage the JSON is (--member). The SOAP side has the customers {named}{more}.")
