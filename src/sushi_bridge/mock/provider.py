"""The provider behind both protocols: its customers, its months, and which scenario answers a request."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from sushi_bridge.config.tables import ConfigError
from sushi_bridge.counter import standard
from sushi_bridge.mock import legacy, shapes
from sushi_bridge.mock.credentials import check_credentials
from sushi_bridge.mock.journal import Journal, Visit
from sushi_bridge.mock.pacing import Pacing
from sushi_bridge.mock.scenarios import Scenario, find_scenario, load
from sushi_bridge.mock.usage import MOST_TITLES, Library, Records, together
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import utc_today

FIRST_MONTH = Month(2015, 1)
MOST_MEMBERS = 1000

_MEMBER = re.compile(r"member-([1-9][0-9]{0,3})")


class Staged(Refusal):
    """The scenario calls for it: nothing is wrong with the request."""


class Account(NamedTuple):
    id: str
    name: str
    records: Records
    members: Sequence["Account"] = ()

    def customers(self, report: str) -> Sequence["Account"]:
        """Those that a legacy report lists."""
        return self.members if self.members and report.startswith("CR") else [self]


class Plan(NamedTuple):
    months: Sequence[Month]  # those whose usage is given
    notices: Sequence[Notice]
    if_empty: Sequence[Notice] = ()  # also sent, if they have none


@dataclass(frozen=True)
class Provider:
    titles: int = 20
    members: int = 3
    seed: int = 1
    scenarios: Path | None = None
    today: Callable[[], date] = utc_today
    records: Records | None = None  # in place of the generated usage
    journal: Journal = field(default_factory=Journal, init=False)
    _pacing: Pacing = field(default_factory=Pacing, init=False)

    def __post_init__(self) -> None:
        for name, value, most in (("titles", self.titles, MOST_TITLES), ("members", self.members, MOST_MEMBERS)):
            if not 1 <= value <= most:
                raise ConfigError(f"{name}: expected a number from 1 to {most}")
        self.own_scenarios()

    def own_scenarios(self) -> dict[str, Scenario]:
        return load(self.scenarios) if self.scenarios else {}

    def reset(self) -> None:
        """Empties the journal, and starts every sequence, queue and rate limit again."""
        self.journal.clear()
        self._pacing.clear()

    def window(self) -> MonthRange:
        return MonthRange(FIRST_MONTH, Month.of(self.today()).plus(-1))

    def held_months(self, scenario: Scenario, visit: Visit) -> MonthRange:
        """The months that the release which is asked has loaded and still keeps."""
        release: Literal["r5", "r51"] = "r51" if visit.face == "5.1" else "r5"
        window = self.window()
        first = window.first
        if kept := scenario.kept_months.get(release):
            first = max(first, window.last.plus(1 - kept))
        unloaded = scenario.unloaded_months.get(release, 0)
        if scenario.loads_after_reports and self._pacing.calls(visit, "report") >= scenario.loads_after_reports:
            unloaded = 0
        return MonthRange(first, window.last.plus(-unloaded))

    def count_report(self, scenario: Scenario, visit: Visit) -> None:
        if scenario.loads_after_reports:
            self._pacing.count_call(visit, "report")

    def is_not_found(self, scenario: Scenario, visit: Visit) -> bool:
        """Whether this request for a report is one of those that get a 404."""
        if visit.face != "5.1" or not scenario.not_found_times:
            return False
        return self._pacing.count_call(visit, "5.1 report") <= scenario.not_found_times

    def next_list_answer(self, scenario: Scenario, visit: Visit) -> str:
        """How this call to /reports is answered."""
        answers = scenario.report_list
        if not answers:
            return "right"
        calls = self._pacing.count_call(visit, f"{visit.face} list")
        return answers[min(calls, len(answers)) - 1]

    def scenario(self, customer: str) -> Scenario:
        if not customer:
            raise Refusal(1030, "The customer ID is missing.")
        try:
            found = find_scenario(customer, self.own_scenarios())
        except ConfigError as error:
            raise Staged(1000, f"The mock's scenarios cannot be read. {error}") from None
        if not found and not self._member_number(customer):
            raise Refusal(2010, "The mock has no such customer. Its home page lists them; demo has ordinary usage.")
        return found or Scenario()

    def admit(self, visit: Visit) -> Scenario:
        """The customer's scenario, or for a report the step of it that is due."""
        scenario = self.scenario(visit.customer)
        self._hold(scenario, visit)
        if scenario.sequence and visit.report:
            steps = scenario.sequence
            scenario = self.scenario(steps[min(self._pacing.times_asked_before(visit), len(steps) - 1)])
            self._hold(scenario, visit)
        return scenario

    def _hold(self, scenario: Scenario, visit: Visit) -> None:
        if not (scenario.has_soap if visit.face == "SOAP" else scenario.has_json):
            raise Refusal(2010, f"This scenario is only for {'the COUNTER API' if visit.face == 'SOAP' else 'SOAP'}.")
        if scenario.release not in ("", visit.face):
            raise Staged(3010, f"This customer has only Release {scenario.release}.")
        check_credentials(scenario, visit)
        if (interval := scenario.min_interval_seconds) and self._pacing.is_too_soon(visit, interval):
            raise Refusal(1020, f"This customer and requestor may ask once in {interval:g} seconds.")
        if not visit.report:
            return
        if scenario.queue_seconds and (left := scenario.queue_seconds - self._pacing.seconds_since_first(visit)) > 0:
            raise Staged(1011, f"Ready in {math.ceil(left)} seconds.")
        time.sleep(scenario.delay_seconds)

    def plan(self, scenario: Scenario, asked: MonthRange, window: MonthRange) -> Plan:
        code = scenario.exception
        staged = [] if code is None else [Notice(code, scenario.data, own_message=standard.MESSAGES.get(code, ""))]
        if scenario.empty:
            return Plan([], staged)
        held = list(MonthRange(max(asked.first, window.first), min(asked.last, window.last)))
        notices = {}
        if asked.last > window.last:
            notices[3031] = Notice(3031, f"Not processed from {window.last.plus(1)} on")
        if asked.first < window.first:
            notices[3032] = Notice(3032, f"Available: {window}")
        if code is not None:
            notices.setdefault(code, staged[0])
        if code in standard.NO_USAGE:
            held = []
        return Plan(held, list(notices.values()), [Notice(3030)] if held else [])

    def account(self, customer: str, scenario: Scenario) -> Account:
        titles = scenario.titles or self.titles
        titles = min(titles, shapes.MOST_TITLES) if scenario.shape else titles

        def library(member: int) -> Library:
            return Library.of_size(titles, self.seed, member)

        def account(customer: str, member: int) -> Account:
            name = f"Member College {member}" if member else "Demo University"
            return Account(customer, name, self.records or library(member).records)

        if customer != "consortium":
            return account(customer, self._member_number(customer))
        numbers = range(1, self.members + 1)
        members = [account(f"member-{number}", number) for number in numbers]
        return Account(customer, "Demo Consortium", self.records or together(list(map(library, numbers))), members)

    def _member_number(self, customer: str) -> int:
        match = _MEMBER.fullmatch(customer)
        return int(match[1]) if match and int(match[1]) <= self.members else 0

    def counts(
        self, customer: str, report: str, begin: str, end: str, release: str = "4"
    ) -> dict[tuple[str, str, str], int]:
        """A legacy report's true counts above 0, by item name, month and metric, whatever the scenario does to them."""
        request = ReportRequest(report, release, begin, end, customer)
        name, definition = legacy.find_definition(request)
        account = self.account(customer, self.scenario(customer))
        months = self.plan(Scenario(), request.months(), self.window()).months
        records = (record for each in account.customers(name) for record in each.records(definition.source, months))
        cells = Counter[tuple[str, str, str]]()
        for line in legacy.count_lines(name, definition, records):
            for by_metric in line.counts.values():
                for metric, by_month in by_metric.items():
                    cells.update({(line.name, month, metric): count for month, count in by_month.items()})
        return dict(+cells)


def refuse_if_staged(scenario: Scenario) -> None:
    if scenario.exception is not None and scenario.exception in standard.STATUSES:
        raise Staged(scenario.exception, scenario.data)
