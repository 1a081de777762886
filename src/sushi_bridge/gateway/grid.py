"""What the ERM would get for each account, report and month. No provider is called.

A cell is the gateway's own answer to a request for that one month. Where such a request would call the provider, the
provider is taken to answer as it did last.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from sqlalchemy import Connection

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.copies import Held, Holding
from sushi_bridge.archive.storage import AccountRef, Archive
from sushi_bridge.config import Config
from sushi_bridge.gateway.accounts import ListedAccount
from sushi_bridge.gateway.reports import STORED_REPORT, Found, answer_from
from sushi_bridge.harvest import states
from sushi_bridge.harvest.jobs import Job, Requester
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import INCOMPLETE, REFUSED_CREDENTIALS, Notice, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import DAY, day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.store import harvests
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.keys import Keys
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.months import PROCESSING_DAYS
from sushi_bridge.translation.recipes import Recipe

_ACCOUNTS_IN_QUERY = 100
_MAIN_REPORTS = {"TR": "JR1", "DR": "DB1", "PR": "PR1"}  # One stands for months that no client has asked for.
_BAD_DATES = 3020


class Result(StrEnum):
    USAGE = "usage"
    NO_USAGE = "no usage"
    STORED = "older copy, with a Warning"
    PARTIAL = "incomplete"
    NOT_READY = "not ready"
    QUEUED = "waiting for the provider"
    GONE = "no longer at the provider"
    FAILED = "error"
    NOT_HELD = "not fetched or imported"


_BY_ERROR = {3030: Result.NO_USAGE, 3031: Result.NOT_READY, 3032: Result.GONE, 3040: Result.PARTIAL}
_STILL_TO_COME = (Result.NOT_READY, Result.QUEUED, Result.NOT_HELD)


class Failure(NamedTuple):
    notice: Notice
    at: float


class Cell(NamedTuple):
    month: Month
    result: Result
    answer: Answer | None  # None where only a call can tell
    held: Held | None
    failure: Failure | None  # It reaches the ERM only if the month is missing or stale.


class Offer(NamedTuple):
    """A report in the newest release that has it."""

    recipe: Recipe
    release: str


def offer_of(config: Config, account: ListedAccount, report: str) -> Offer:
    """Raises Refusal."""
    archive_until = config.providers[account.ref.provider].archive_until
    try:
        offer = Offer(find_recipe(ReportRequest(report, "4"), config.reports, archive_until), "4")
    except Refusal:
        offer = Offer(find_recipe(ReportRequest(report, "3"), config.reports, archive_until), "3")
    if account.consortium:
        return offer._replace(recipe=replace(offer.recipe, by_member=False))
    return offer


def marked(config: Config, keys: Keys, account: ListedAccount, recipe: Recipe) -> AccountRef:
    """With the marks that decide which copies a configured account sees."""
    if not account.customer_id:
        return account.ref
    any_month = MonthRange(Month(2000, 1), Month(2000, 1))
    return Job(config, account.ref.provider, Requester(account.customer_id), recipe, "4", any_month).account(keys)


@dataclass
class Row:
    grid: "Grid"
    account: ListedAccount
    offer: Offer
    harvests: Sequence[Harvest]  # that tell how the provider answers this account; the newest first

    @cached_property
    def ref(self) -> AccountRef:
        return marked(self.grid.config, self.grid.archive.database.keys, self.account, self.offer.recipe)

    @cached_property
    def cells(self) -> list[Cell]:
        return list(map(self._cell, self.grid.months))

    @cached_property
    def problem(self) -> Failure | None:
        """It is known also while the archive's months are so fresh that the ERM does not hear of it."""
        failures = filter(None, map(self._failure, self.grid.months)) if self.harvests else ()
        return max((each for each in failures if not each.notice.queued), key=lambda each: each.at, default=None)

    def has_gap(self) -> bool:
        """A month that providers are still allowed to work on is no gap."""
        first_not_due = Month.of(day_of(self.grid.now - PROCESSING_DAYS * DAY))
        for cell in self.cells:
            is_awaited = cell.month >= first_not_due and cell.result in _STILL_TO_COME
            if cell.result not in (Result.USAGE, Result.NO_USAGE) and not is_awaited:
                return True
        return bool(self.problem)

    @cached_property
    def _held(self) -> dict[Month, Held]:
        grid, recipe = self.grid, self.offer.recipe
        if recipe.by_member:
            return {}
        holding = grid.archive.look_up(grid.connection, self.ref, recipe, grid.months)
        if not holding.missing or not self.account.customer_id or _has_all_credentials(grid.config, self.account):
            return dict(holding.chosen)
        # An empty reply is kept under the secrets that the ERM added to the account's, which only the ERM knows.
        of_anyone = grid.archive.look_up(grid.connection, self.ref._replace(marks=None), recipe, grid.months)
        empty = {month: held for month, held in of_anyone.chosen.items() if not held.copy.month_state.has_usage}
        return empty | dict(holding.chosen)

    def _cell(self, month: Month) -> Cell:
        grid, (recipe, release) = self.grid, self.offer
        held, failure = self._held.get(month), self._failure(month)
        if not held and not failure and grid.config.providers[self.ref.provider].url:
            return Cell(month, Result.NOT_HELD, None, None, None)
        holding = Holding(MonthRange(month, month), {month: held} if held else {})
        request = ReportRequest(recipe.name, release, str(month), str(month))
        try:
            found = Found(holding, failure.notice if failure else None)
            answer = answer_from(grid.archive, recipe, found, request, grid.now)
        except Refusal as refusal:
            answer = Answer(request, [refusal.notice])
        result = _result_of(answer) if held or failure else Result.NOT_HELD
        return Cell(month, result, answer, held, failure)

    def _failure(self, month: Month) -> Failure | None:
        """A request joins a harvest that is under way for its month. Otherwise the latest answer is the best guide."""
        for harvest, notice in self._last_answers:
            is_under_way = harvest.state in ("waiting", "running") and month in harvest.months
            if notice and is_under_way:
                return Failure(notice, harvest.updated_at)
        for harvest, notice in self._last_answers:
            if not notice:
                return None
            concerns_only_its_months = notice.queued or notice.number == _BAD_DATES
            if month in harvest.months or not concerns_only_its_months:
                return Failure(notice, harvest.updated_at)
        return None

    @cached_property
    def _last_answers(self) -> list[tuple[Harvest, Notice | None]]:
        """The harvests that bear on this report, each with its failure. Refused credentials bear on every report."""
        recipe, answers = self.offer.recipe, list[tuple[Harvest, Notice | None]]()
        for harvest in self.harvests:
            notice = states.notice_for_client(harvest, self.grid.now)
            if notice and notice.queued:
                notice = states.last_error(harvest, only_late=False) or notice
            is_own = harvest.source == recipe.source and not states.refuses_another_report(harvest, recipe.name)
            if is_own or (notice and notice.number in REFUSED_CREDENTIALS):
                answers.append((harvest, notice))
        return answers


def _result_of(answer: Answer) -> Result:
    if not answer.report:
        error = answer.notices[0]
        if error.queued:
            return Result.QUEUED
        return _BY_ERROR.get(error.number, Result.FAILED)
    if any(notice.number in INCOMPLETE for notice in answer.notices):
        return Result.PARTIAL
    if any(notice.own_message == STORED_REPORT for notice in answer.notices):
        return Result.STORED
    return Result.USAGE


def _has_all_credentials(config: Config, account: ListedAccount) -> bool:
    """Whether the configuration leaves nothing of them to the ERM's request."""
    provider = account.ref.provider
    configured = config.credentials(provider, account.customer_id)
    lacks_key = config.providers[provider].api_key_from and "api_key" not in configured
    return bool(account.customer_id) and "requestor_id" in configured and not lacks_key


@dataclass(frozen=True)
class Grid:
    connection: Connection
    archive: Archive
    config: Config
    months: MonthRange  # All of them are over.
    now: float
    report: str = ""  # Without one, each account has the reports that are configured, asked for or held.

    def rows(self, accounts: Iterable[ListedAccount]) -> Iterator[list[Row]]:
        """The rows of each account in turn. Their cells are worked out only when they are read."""
        remaining = iter(accounts)
        while batch := list(islice(remaining, _ACCOUNTS_IN_QUERY)):
            ids = [account.ref.id for account in batch]
            asked = defaultdict[str, list[Harvest]](list)
            for harvest in harvests.find(self.connection, condition=harvests.column.account_id.in_(ids)):
                asked[harvest.account_id].append(harvest)
            given = defaultdict[str, list[tuple[str, str | None]]](list)
            for account_id, source, report in upkeep.reports_given(self.connection, ids, self.months):
                given[account_id].append((source, report))
            for account in batch:
                own = asked[account.ref.id]
                telling = self._telling(account, own)
                offers = self._offers(account, own, given[account.ref.id])
                yield [Row(self, account, offer, telling) for offer in offers]

    def _offers(
        self, account: ListedAccount, asked: Sequence[Harvest], given: Sequence[tuple[str, str | None]]
    ) -> list[Offer]:
        if self.report:
            return self._offered(account, [self.report])
        names = sorted({harvest.report for harvest in asked} | {report for _, report in given if report})
        if account.customer_id:
            names = [*self.config.providers[account.ref.provider].reports, *names]
        offers = self._offered(account, names)
        unshown = {source for source, _ in given} - {offer.recipe.source for offer in offers}
        offers += self._offered(account, [_MAIN_REPORTS[source] for source in sorted(unshown)])
        # Once a consortium's list has come, its members have the rows.
        if any(each.recipe.by_member for each in offers) and self.archive.member_list(self.connection, account.ref):
            offers = [offer for offer in offers if not offer.recipe.by_member]
        return offers

    def _offered(self, account: ListedAccount, names: Iterable[str]) -> list[Offer]:
        """A report that has left the configuration has no row."""
        offers = {}
        for name in dict.fromkeys(names):
            with suppress(Refusal):
                offer = offer_of(self.config, account, name)
                offers[offer.recipe.name] = offer
        return list(offers.values())

    def _telling(self, account: ListedAccount, asked: Sequence[Harvest]) -> list[Harvest]:
        """Those that ran with the account's present credentials. Where all went well, none is needed."""
        if all(harvest.state == "done" for harvest in asked):
            return []
        return [harvest for harvest in asked if self._has_present_credentials(account, harvest)]

    def _has_present_credentials(self, account: ListedAccount, harvest: Harvest) -> bool:
        """Two configured accounts may share their months and differ in their keys, and a key may have been replaced."""
        config, keys, provider = self.config, self.archive.database.keys, harvest.provider
        if harvest.notice == states.CONFIGURATION_CHANGED or not config.providers[provider].url:
            return False
        if _has_all_credentials(config, account) and not harvest.lists_members:
            job = Job.under(config, harvest, Requester(account.customer_id))
            return bool(job and job.scope(keys) == harvest.scope)
        is_of_other = account.customer_id and config.account(provider, harvest.account)
        if is_of_other and config.account(provider, harvest.account) != config.account(provider, account.customer_id):
            return False
        try:
            # A refused harvest keeps no credentials, so its refusal stands until the provider answers otherwise.
            return not harvest.credentials or bool(Job.from_harvest(harvest, config, keys))
        except InvalidTag:
            return False
