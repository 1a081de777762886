"""One reply to one answer. The gateway and `convert` both run this."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import TOTALS, Refusal
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.usage import Answer, Customer, Header, Reply, Report
from sushi_bridge.translation import exceptions
from sushi_bridge.translation.months import Evidence, State, judge_months
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.selection import Selection
from sushi_bridge.translation.tally import Tally


class AskPlainly(Refusal):
    """The provider balked at a parameter and sent no usage, so its empty reply proves nothing."""


def translate(
    request: ReportRequest,
    recipe: Recipe,
    query: Query,
    reply: Reply,
    today: date,
    window: Callable[[], MonthRange | None] = lambda: None,
) -> Answer:
    """`window` is called only where it can matter, since it may cost a call to the provider."""
    header = exceptions.usable_header(reply)
    _check_kind(header, recipe)
    selection = Selection(recipe, query, reply, header)
    tally = Tally(recipe, selection, query.months)
    tally.add(reply.entries)

    evidence = Evidence(request.months(), today, tally.months_with_usage(), header, reply.exceptions)
    if not evidence.used:
        if tally.has_stray_usage():
            raise Refusal(1000, f"The provider sent usage only for other months than {query.months}.")
        if exceptions.doubts_parameters(reply) and (query.filters or not reply.header):
            said = " ".join(map(str, reply.exceptions))
            raise AskPlainly(1000, f"The provider refused a parameter and sent no usage. {said}")
    if evidence.has_empty_end:
        evidence = replace(evidence, window=window())
    verdicts = judge_months(evidence)

    gaps = []
    if narrower := ", ".join(selection.narrower_filters()):
        gaps.append(f"The provider's report is limited to {narrower}, and {recipe.name} needs more.")
    if selection.unknown_methods:
        gaps.append(f'Left out: rows with an unknown Access_Method, such as "{min(selection.unknown_methods)}".')
    if tally.dropped:
        gaps.append(f"Left out as unreadable or not a whole number from 0 up: {tally.dropped} of its counts.")

    months = [month for month, verdict in verdicts.items() if verdict.state is State.KNOWN]
    metrics = tally.known_metrics()
    if not metrics and not gaps:
        raise Refusal(3000, f"Release {reply.release} has no word for the usage that {recipe.name} counts.")
    lines = read_options(request.options, recipe).apply(tally.lines(months, metrics))
    if not lines:
        return Answer(request, [exceptions.why_empty(reply.exceptions, verdicts, gaps)])
    customer = Customer(request.customer_id, header.institution or request.customer_name, months, metrics, lines)
    report = Report(recipe.title, header.created_by, [customer])
    return Answer(request, exceptions.warnings(reply.exceptions, verdicts, gaps), report)


def _check_kind(header: Header, recipe: Recipe) -> None:
    if header.report_id and header.report_id.partition("_")[0] != recipe.source:
        raise Refusal(1000, f"{recipe.name} is made from {recipe.source}, but this report is {header.report_id}.")
    if header.totals_only and not (header.first_month and header.first_month == header.last_month):
        raise Refusal(1000, TOTALS)
