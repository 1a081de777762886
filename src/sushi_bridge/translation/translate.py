"""One reply to one answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from sushi_bridge.model.months import Month, MonthRange, MonthState
from sushi_bridge.model.notices import INCOMPLETE, TOTALS, Refusal
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.usage import Answer, Customer, Header, Reply, Report
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.translation import exceptions
from sushi_bridge.translation.months import Evidence, State, Verdict, judge_months
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.selection import Selection
from sushi_bridge.translation.tally import Tally

Window = Callable[[], MonthRange | None]

_UNKNOWN_STATES = {
    State.NOT_READY: MonthState.NOT_READY,
    State.GONE: MonthState.GONE,
    State.INCOMPLETE: MonthState.PARTIAL,
}
_KNOWN_STATES = {True: MonthState.USAGE, False: MonthState.NO_USAGE}


class AskPlainly(Refusal):
    """The provider balked at a parameter and sent no usage, so its empty reply proves nothing."""


@dataclass(frozen=True)
class Counted:
    """A reply, summed for one recipe. It can answer any request for months inside its own."""

    recipe: Recipe
    release: Release
    tally: Tally
    evidence: Evidence
    gaps: Sequence[str]  # what it lacks, other than months

    @cached_property
    def verdicts(self) -> Mapping[Month, Verdict]:
        return judge_months(self.evidence)

    @property
    def awaits_months(self) -> bool:
        return State.NOT_READY.value in self._codes | {verdict.state.value for verdict in self.verdicts.values()}

    @property
    def month_states(self) -> str:
        # A 3031 or 3032 that fits no month casts doubt on all of them.
        explained = {verdict.state.value for verdict in self.verdicts.values()} - {State.INCOMPLETE.value}
        in_doubt = self.gaps or (self._codes - explained).intersection(INCOMPLETE)
        return "".join(
            _UNKNOWN_STATES.get(verdict.state)
            or (MonthState.PARTIAL if in_doubt else _KNOWN_STATES[month in self.evidence.used])
            for month, verdict in self.verdicts.items()
        )

    @property
    def _codes(self) -> set[int | None]:
        return {each.code for each in self.evidence.exceptions}


def translate(
    request: ReportRequest, recipe: Recipe, query: Query, reply: Reply, today: date, window: Window = lambda: None
) -> Answer:
    return answer_from(count(recipe, query, reply, today, window), request)


def count(recipe: Recipe, query: Query, reply: Reply, today: date, window: Window) -> Counted:
    """`window` is called only where it can matter, since it may cost a call to the provider."""
    header = exceptions.usable_header(reply)
    _check_kind(header, recipe)
    selection = Selection(recipe, query, reply, header)
    tally = Tally(recipe, selection, query.months)
    tally.add(reply.entries)

    evidence = Evidence(query.months, today, tally.months_with_usage(), header, reply.exceptions)
    if not evidence.used:
        if tally.has_stray_usage():
            raise Refusal(1000, f"The provider sent usage only for other months than {query.months}.")
        if query.filters or not reply.header:
            refuse_if_balked(reply)
    if evidence.has_empty_end:
        evidence = replace(evidence, window=window())

    gaps = []
    if narrower := ", ".join(selection.narrower_filters()):
        gaps.append(f"The provider's report is limited to {narrower}, and {recipe.name} needs more.")
    if selection.unknown_methods:
        gaps.append(f'Left out: rows with an unknown Access_Method, such as "{min(selection.unknown_methods)}".')
    if tally.dropped:
        gaps.append(f"Left out as unreadable or not a whole number from 0 up: {tally.dropped} of its counts.")
    return Counted(recipe, reply.release, tally, evidence, gaps)


def refuse_if_balked(empty: Reply) -> None:
    if exceptions.doubts_parameters(empty):
        said = " ".join(map(str, empty.exceptions))
        raise AskPlainly(1000, f"The provider refused a parameter and sent no usage. {said}")


def answer_from(counted: Counted, request: ReportRequest) -> Answer:
    recipe, evidence, gaps = counted.recipe, counted.evidence, counted.gaps
    asked = request.months()
    # Months beyond the reply's were not over, and so were not asked for.
    judged = {**judge_months(replace(evidence, asked=asked)), **counted.verdicts}
    verdicts = {month: judged[month] for month in asked}
    elsewhere = {each.state.value for each in judged.values()} - {each.state.value for each in verdicts.values()}
    said = [each for each in evidence.exceptions if each.code not in elsewhere & {3031, 3032}]

    months = [month for month, verdict in verdicts.items() if verdict.state is State.KNOWN]
    metrics = counted.tally.known_metrics()
    if not metrics and not gaps:
        raise Refusal(3000, f"Release {counted.release} has no word for the usage that {recipe.name} counts.")
    lines = read_options(request.options, recipe).apply(counted.tally.lines(months, metrics))
    if not lines:
        return Answer(request, [exceptions.why_empty(said, verdicts, gaps)])
    header = evidence.header
    customer = Customer(request.customer_id, header.institution or request.customer_name, months, metrics, lines)
    return Answer(
        request, exceptions.warnings(said, verdicts, gaps), Report(recipe.title, header.created_by, [customer])
    )


def _check_kind(header: Header, recipe: Recipe) -> None:
    if header.report_id and header.report_id.partition("_")[0] != recipe.source:
        raise Refusal(1000, f"{recipe.name} is made from {recipe.source}, but this report is {header.report_id}.")
    if header.totals_only and not (header.first_month and header.first_month == header.last_month):
        raise Refusal(1000, TOTALS)
