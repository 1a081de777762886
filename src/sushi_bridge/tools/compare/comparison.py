"""A whole comparison: its verdict, and everything else that the formats show."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sushi_bridge.formats.sushi.received import Owner
from sushi_bridge.formats.sushi.results import ReceivedReport
from sushi_bridge.intake.saved import JudgedReply
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Reply
from sushi_bridge.reports.catalogue import CAVEATS
from sushi_bridge.standard.vocabulary import CATEGORIES
from sushi_bridge.tools.client.reports import distinct_slots
from sushi_bridge.tools.client.tables import shorten
from sushi_bridge.tools.compare import sentences
from sushi_bridge.tools.compare.counts import (
    ComparedCount,
    ComparedItem,
    ItemStatus,
    Missing,
    Said,
    SideName,
    Uncompared,
    Value,
    counted,
    shown,
)
from sushi_bridge.tools.compare.differences import Differences
from sushi_bridge.tools.compare.inputs import Choices, Incomparable, Input
from sushi_bridge.tools.compare.ledger import Ledger, Translation, attributes_shown, translate
from sushi_bridge.tools.compare.sentences import Institution
from sushi_bridge.tools.compare.sides import Periods, Side, legacy_side
from sushi_bridge.tools.compare.subject import (
    LegacyReport,
    SharedRows,
    Subject,
    choose_customer,
    find_subject,
    header_of,
    legacy_report,
)

# A saved reply comes without the secrets that it was asked with, but providers quote the URL.
_QUOTED_SECRET = re.compile(r"(?i)((?:api_?key|requestor_?id|password)(?:=|%3D))[^\s&\"]+")
_PARTIAL = "3040"


@dataclass
class Compared:
    """One of the two reports, with all that is shown of it."""

    name: SideName
    description: str  # such as "JR1, Release 4"
    institution: Institution
    side: Side
    exceptions: list[Said]  # that the report itself has
    notices: list[Said] | None = None  # that the gateway would give with it, where it is translated
    ledger: Ledger | None = None
    release: str = ""  # where it is translated
    other_customers: int = 0
    is_disowned: bool = False  # It has an Error beside its items.


def compare(first: Input, second: Input, choices: Choices) -> "Comparison":
    """Raises Incomparable. A legacy report is the first side, in whichever order the two are given.

    A legacy input is emptied once its counts are in a table, which saves a fifth of the memory.
    """
    inputs = sorted([first, second], key=lambda given: not isinstance(given.content, ReceivedReport))
    secrets = list(choices.secrets)
    for given in inputs:
        if isinstance(given.content, ReceivedReport) and given.content.echo:
            secrets += [given.content.echo.requestor_id, given.content.echo.requestor_email]
    try:
        return _compare(inputs, choices, secrets)
    except Refusal as refusal:  # A reply's items are decoded only as they are needed.
        raise Incomparable(masked(f"A report cannot be read. {refusal.notice.data}", secrets)) from None
    except Incomparable as error:
        raise Incomparable(masked(error.problem, secrets), error.remedy, error.setting) from None


def masked(text: str, secrets: Sequence[str]) -> str:
    return _QUOTED_SECRET.sub(r"\1***", mask(text, secrets))


def _compare(inputs: Sequence[Input], choices: Choices, secrets: Sequence[str]) -> "Comparison":
    reports = [legacy_report(given, choices) for given in inputs]
    subject = find_subject(inputs, reports, choices)
    owners, received, translations = {}, {}, {}
    for number, (given, report) in enumerate(zip(inputs, reports, strict=True)):
        if report:
            others = _customer_words(inputs[1 - number], reports[1 - number])
            owners[number] = choose_customer(given, report, others, choices.member)
            received[number] = [item for item in report.items if item.owner == owners[number]]
        else:
            has_failed = bool(reports[0] and not reports[0].result.items)
            translations[number] = translate(given, subject, choices, may_fail=has_failed)
    periods = Periods(subject.months, map(distinct_slots, received.values()))
    attributes = attributes_shown(list(translations.values()))

    both = []
    for number, (name, report) in enumerate(zip(_names(inputs), reports, strict=True)):
        if report:
            side = legacy_side(subject, periods, report, received.pop(number))
            both.append(_of_legacy(name, report, owners[number], side, secrets))
            report.result.received.clear()
        else:
            ledger = Ledger(subject, periods, translations[number], attributes)
            both.append(_of_translated(name, inputs[number], translations[number], ledger, secrets))
    return Comparison(subject, periods, both, attributes, is_one_customer=choices.is_one_customer)


def _customer_words(given: Input, report: LegacyReport | None) -> list[str]:
    """The ID and the name of a report's customer, if it has only one."""
    if not report:
        return [header_of(given).customer_id, header_of(given).institution]
    return [word for owner in report.owners if len(report.owners) == 1 for word in (owner.id, owner.name)]


def _names(inputs: Sequence[Input]) -> list[SideName]:
    first, second = inputs
    if isinstance(first.content, JudgedReply):
        return [SideName("Old", "the old copy", "Old"), SideName("New", "the new copy", "New")]
    if not isinstance(first.content, ReceivedReport) or isinstance(second.content, ReceivedReport):
        return [SideName("First", "the first report", "First"), SideName("Second", "the second report", "Second")]
    names = [SideName("SOAP", "the SOAP side", "SOAP"), SideName("JSON", "the JSON", "JSON")]
    if first.is_spreadsheet:
        names[0] = SideName("R4 sheet", "the Release 4 spreadsheet", "SOAP")
    if second.is_spreadsheet:
        names[1] = SideName("R5 sheet", "the Release 5 spreadsheet", "JSON")
    return names


def _said(number: object, severity: str, words: Sequence[str], secrets: Sequence[str]) -> Said:
    text = masked(": ".join(filter(None, words)), secrets)
    if number is None:
        return Said("", severity, text)
    return Said(str(number), severity, text)


def _of_legacy(
    name: SideName, report: LegacyReport, owner: Owner | None, side: Side, secrets: Sequence[str]
) -> Compared:
    result, request = report.result, report.request
    owner = owner or Owner("", request.customer_id, request.customer_name)
    return Compared(
        name,
        f"{request.report}, Release {request.release}",
        Institution(masked(owner.name, secrets), {masked(owner.id, secrets)} - {""}),
        side,
        [_said(each.number, each.severity, [each.message, each.data], secrets) for each in result.exceptions],
        other_customers=max(0, len(report.owners) - 1),
        is_disowned=bool(result.items) and result.failed,
    )


def _of_translated(
    name: SideName, given: Input, translation: Translation, ledger: Ledger, secrets: Sequence[str]
) -> Compared:
    content = given.content
    if isinstance(content, Reply):
        header, release, exceptions = header_of(given), content.release, content.exceptions
        description = "no report"
        if content.header:
            description = f"{header.report_id or 'report'}, Release {release}"
        institution, ids = header.institution, header.customer_ids
    else:
        assert isinstance(content, JudgedReply)
        delivery = content.plan.delivery
        summary, release, exceptions = delivery.summaries[0], delivery.release, delivery.exceptions
        description = f"{summary.scope.report_id or 'report'}, Release {release}, {given.name}"
        institution, ids = summary.institution, summary.customer_ids
    return Compared(
        name,
        description,
        Institution(masked(institution, secrets), {masked(each, secrets) for each in ids}),
        ledger.side,
        [_said(each.code, "", [each.message, each.data], secrets) for each in exceptions],
        [_said(each.number, "", [each.message, each.data], secrets) for each in translation.notices],
        ledger,
        release,
    )


class Comparison:
    def __init__(
        self,
        subject: Subject,
        periods: Periods,
        both: Sequence[Compared],
        attributes: Sequence[str],
        *,
        is_one_customer: bool,
    ) -> None:
        self.recipe, self.months, self.both = subject.recipe, str(subject.months), both
        self.periods = periods.names
        self.period_of = {str(month): name for month, name in periods.name_of.items()}
        self.labels = [each.name.label for each in both]
        first, second = (each.side for each in both)
        self.is_translation = first.is_legacy and not second.is_legacy  # of the second report into the first
        self.is_by_attributes = isinstance(self.recipe, SharedRows)
        self.metrics = list(self.recipe.metrics)
        if second.is_legacy:
            self.metrics = sorted(first.metrics & second.metrics, key=lambda each: (each not in CATEGORIES, each))
        self.differences = Differences([first, second], self.periods, self.metrics, by_platform=self.recipe.by_platform)
        found = np.bincount(self.differences.status).tolist()
        self.statuses = Counter({ItemStatus(status): number for status, number in enumerate(found) if number})
        self.compared, self.differing = self.differences.compared, int(self.differences.differing.sum())
        self.has_totals = bool(first.periods or second.periods)
        self.has_common_ground = bool(first.periods & second.periods and first.metrics & second.metrics)

        self._sums = [each.side.totals(self.periods) for each in both]
        self.totals = {metric: list(self._totals_of(metric)) for metric in self.metrics}  # month after month
        self.uncompared_months = list(self._uncompared_months())
        self.uncompared_metrics = list(self._uncompared_metrics())
        self.exceptions = self._exceptions()

        self.findings = list(self._findings())  # Each is a reason why the sides do not agree.
        self.answers = list(self._answers())
        self.warnings = list(self._warnings(is_one_customer=is_one_customer))
        self.notes = [*self._notes(subject.left_out, attributes), *self._caveats()]

    @property
    def agrees(self) -> bool:
        return not self.findings

    @property
    def verdict(self) -> str:
        if not self.has_common_ground:
            return "No count can be compared."
        if self.findings:
            return "The two sides differ."
        if not self.compared:
            return "Both sides say that there was no usage."
        return f"The two sides agree on {counted(self.compared, 'count')} that both know."

    @property
    def part_heading(self) -> str:
        return "Attributes" if self.is_by_attributes else "Year"

    @property
    def losses_heading(self) -> str:
        return f"Left out of {self.labels[1]}" if self.is_translation else "Left out"

    def items(self, pairs: Sequence[int]) -> Iterator[ComparedItem]:
        return map(self.differences.item, pairs)

    def differing_counts(self, pairs: Sequence[int]) -> Iterator[tuple[ComparedItem, list[ComparedCount]]]:
        """For each of these pairs that has any."""
        differing = [pair for pair in pairs if self.differences.differing[pair]]
        return zip(self.items(differing), self.differences.counts(differing, only_differing=True), strict=True)

    def _total(self, periods: Sequence[str], metrics: Sequence[str]) -> Iterator[Value]:
        """For each side, the sum over those of the cells that it knows."""
        for sums in self._sums:
            known = [sums[period, metric] for period in periods for metric in metrics if (period, metric) in sums]
            if known and None not in known:
                yield sum(filter(None, known))
            else:
                yield Missing.UNKNOWN

    def _totals_of(self, metric: str) -> Iterator[ComparedCount]:
        for period in self.periods:
            yield ComparedCount(period, metric, "", *self._total([period], [metric]))

    def _why_uncompared(self, is_known: Sequence[bool]) -> str:
        unaware = [each for each, knows in zip(self.both, is_known, strict=True) if not knows]
        if len(unaware) == 2:
            return "neither side knows it"
        if not unaware:
            return ""
        if unaware[0].side.is_legacy:
            return f"{unaware[0].name.noun} has no count for it"
        return f"{unaware[0].name.noun} leaves it unknown"

    def _uncompared_months(self) -> Iterator[Uncompared]:
        for period in self.periods:
            if reason := self._why_uncompared([period in each.side.periods for each in self.both]):
                first, second = self._total([period], self.metrics or self.recipe.metrics)
                yield Uncompared(period, first, second, reason)

    def _uncompared_metrics(self) -> Iterator[Uncompared]:
        others = sorted({metric for each in self.both for metric in each.side.metrics}.difference(self.metrics))
        for metric in (*self.metrics, *others):
            if reason := self._why_uncompared([metric in each.side.metrics for each in self.both]):
                if self.is_translation and metric in others:
                    reason = "Release 5 has no such count"
                first, second = self._total(self.periods, [metric])
                yield Uncompared(metric, first, second, reason)

    def _exceptions(self) -> dict[str, list[Said]]:
        """By the heading that they are shown under."""
        found = {}
        for each in self.both:
            found[f"In {each.name.noun.removesuffix(' side')}"] = each.exceptions
            if each.notices is not None:
                found[f"{each.name.sentence_start}, translated"] = each.notices
        return found

    def _findings(self) -> Iterator[str]:
        first, second = (each.side for each in self.both)
        if not self.has_common_ground:
            silent = [each.name for each in self.both if not each.side.periods]
            yield from (f"{name.sentence_start} gives no usage; see the exceptions." for name in silent)
            if not silent:
                yield "No month and metric is known to both sides."
            return
        if self.differing:
            yield self._largest_difference()
        for status in (ItemStatus.FIRST_ONLY, ItemStatus.SECOND_ONLY):
            if self.statuses[status]:
                yield f"With usage {status.in_words(self.labels)}: {counted(self.statuses[status], 'item')}."
        if passed_over := np.flatnonzero(self.differences.is_passed_over).tolist():
            name = shorten(self.differences.item(passed_over[0]).item.name)
            items = f'{counted(len(passed_over), "item")}, {sentences.leading_to_example(len(passed_over))} "{name}"'
            yield f"Not compared, with usage only in legacy counts that are passed over: {items}."
        one_sided = (first.periods ^ second.periods) | ((first.metrics ^ second.metrics) & set(self.metrics))
        if not self.is_translation:
            # A Standard View cannot tell an empty month from a missing one as well as its full report can.
            uncompared = [*self.uncompared_months, *self.uncompared_metrics]
            one_sided -= {each.name for each in uncompared if 0 in (each.first, each.second)}
        if one_sided:
            yield f"Known to one side only: {', '.join(sorted(one_sided))}."
        for each in self.both:
            if each.side.holes:
                yield f"With unreadable counts in {each.name.noun}: {counted(len(each.side.holes), 'item')}."
            if each.is_disowned:
                yield f"{each.name.sentence_start} has an Error beside its report, so a client may discard it."

    def _largest_difference(self) -> str:
        ((item, counts),) = self.differing_counts(self.differences.order[:1].tolist())
        count = max(counts, key=lambda count: abs(count.difference or 0))
        where = ", ".join(filter(None, [f'"{shorten(item.item.name)}"', count.month, count.metric, count.part]))
        example = sentences.leading_to_example(self.differing)
        return (
            f"Differing: {self.differing:,} of {counted(self.compared, 'count')}, {example} {where}: "
            f"{self.labels[0]} {shown(count.first)}, {self.labels[1]} {shown(count.second)}."
        )

    def _answers(self) -> Iterator[str]:
        """Why the totals that a reader has seen are not the same."""
        if not self.has_common_ground:
            return
        for each in self.both:
            if each.ledger and self.is_translation:
                yield from sentences.explain_totals(each.ledger.accounting, "The publisher's", self.recipe.name)
            elif each.ledger:
                yield from sentences.explain_totals(each.ledger.accounting, f"{each.name.sentence_start}'s", "")
        yield from sentences.compare_totals(self.totals, [each.name for each in self.both])

    def _warnings(self, *, is_one_customer: bool) -> Iterator[str]:
        first, second = self.both
        if not is_one_customer and first.institution.differs_from(second.institution):
            yield (
                f'These may be the reports of two institutions: {first.name.noun} is for "{first.institution}", '
                f'and {second.name.noun} for "{second.institution}".'
            )

    def _notes(self, left_out: Sequence[str], attributes: Sequence[str]) -> Iterator[str]:
        """What a reader must know before trusting the verdict."""
        if self.has_common_ground:
            yield from left_out
            for each in self.both:
                for said in each.notices or each.exceptions:
                    if said.number == _PARTIAL:
                        yield f"{each.name.sentence_start} is incomplete. {said.text}"
            if uncompared := [*self.uncompared_months, *self.uncompared_metrics]:
                yield f"Not compared: {', '.join(each.name for each in uncompared)}."
        for each in self.both:
            if passed_over := ", ".join(each.side.passed_over):
                yield (
                    f"Counts of {each.name.noun} outside the dates, or totals of shorter periods, are passed over: "
                    f"{passed_over}."
                )
            if each.other_customers:
                yield f"Not compared: {counted(each.other_customers, 'other customer')} of {each.name.noun}."
        if self.is_by_attributes and self.has_common_ground:
            yield from sentences.on_foreign_metrics([each.ledger.accounting for each in self.both if each.ledger])
            yield sentences.on_attributes(attributes, [each.release for each in self.both])
        by_name = [pair for pair, rule in enumerate(self.differences.pairs.matched_by) if rule == "name"]
        if with_identifiers := sum(bool(item.identifiers) for item in self.items(by_name)):
            yield f"Matched by name, with no identifier in common: {counted(with_identifiers, 'item')}."

    def _caveats(self) -> Iterator[str]:
        translated = self.both[1]
        if not self.is_translation:
            return
        for caveat in CAVEATS:
            metrics = " and ".join(sorted(caveat.metrics & self.differences.differing_metrics))
            if metrics and self.recipe.name in caveat.reports and translated.release in caveat.releases:
                yield (
                    f"Defined differently in a native {self.recipe.name}: {metrics}. "
                    f"From {translated.name.noun}: {caveat.text}."
                )
