"""`fetch_ahead`: queueing each configured account's months when the calendar says so.

What is wanted follows from the archive and the date alone, and the queue joins equal harvests. Gateways that share a
store therefore need no agreement, and a gateway that was stopped catches up by itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time

from sqlalchemy import Connection, select

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.storage import owner_id
from sushi_bridge.config import Config
from sushi_bridge.harvest import failures, queue, states
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.harvest.jobs import Job, Requester, account_of
from sushi_bridge.harvest.session import Providers
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import RETRIED, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import DAY, day_of, moment_of
from sushi_bridge.months.rules import PROCESSING_DAYS
from sushi_bridge.store import harvests

MONTHS = 12
FIRST_ASK_DAYS = 3  # after a month has ended. Few providers have it sooner.
REFUSAL_DAYS = 7  # After this, an account that was refused is tried again with the same settings.
IN_USE_MONTHS = 24  # A report is in use while a client has been given one of these. Some ERMs ask only once a year.
_ACCOUNTS_AT_ONCE = 1000  # for each provider, so that the queue keeps room for clients


def newest_month(now: float) -> Month:
    """The last month that is worth asking for."""
    return Month.of(day_of(now - FIRST_ASK_DAYS * DAY)).plus(-1)


def due_month(now: float) -> Month:
    """The last month that the Code of Practice obliges providers to have ready."""
    return Month.of(day_of(now - PROCESSING_DAYS * DAY)).plus(-1)


def _start_of_review(now: float) -> float:
    """When the last month fell due. What was fetched before then is asked for again."""
    month_end = datetime.combine(due_month(now).plus(1).first_day, time())
    return moment_of(month_end) + PROCESSING_DAYS * DAY


def jobs_for_reports(
    config: Config, provider: str, requester: Requester, months: MonthRange, also: Iterable[str] = ()
) -> list[Job]:
    """One for each of the provider's `reports` and of `also`. A report by year goes first, since it serves others."""
    jobs = []
    for report in dict.fromkeys([*config.providers[provider].reports, *sorted(also)]):
        try:
            jobs.append(Job.of(config, provider, requester, ReportRequest(report, "4"), months))
        except Refusal:  # It ended with Release 3, or else it has left the configuration.
            with suppress(Refusal):
                jobs.append(Job.of(config, provider, requester, ReportRequest(report, "3"), months))
    return sorted(jobs, key=lambda job: not job.recipe.needs_years)


def last_months(last: Month, count: int = MONTHS) -> MonthRange:
    return MonthRange(last.plus(1 - count), last)


def _accounts_under_way(connection: Connection) -> set[str]:
    """The IDs of those with a harvest that runs or waits, other than for months that were not ready."""
    column = harvests.column
    is_waiting = (column.state == "waiting") & (column.number != states.NOT_READY)
    return set(connection.scalars(select(column.account_id).where(is_waiting | (column.state == "running"))))


class Schedule:
    def __init__(self, harvester: Harvester, providers: Providers) -> None:
        self._harvester = harvester
        self._database = harvester.archive.database
        self._providers = providers
        self._config: Config | None = None
        self._day = day_of(0)
        self._to_do: list[tuple[str, Job]] = []  # what is left of the day's round, each with its account's ID

    def queue_what_is_due(self) -> None:
        """A round begins each day and after each change of the configuration. Raises StoreError."""
        config, now = self._providers.config(), self._providers.clock()
        if config is not self._config or day_of(now) != self._day:
            self._to_do = list(self._round(config, now))
            self._config, self._day = config, day_of(now)
        if not self._to_do:
            return
        with self._database.reading() as connection:
            under_way = _accounts_under_way(connection)
        queued = Counter(account_id.partition("/")[0] for account_id in under_way)
        later = []
        for account_id, job in self._to_do:
            # An account's jobs go one by one, so that one call serves several reports, and a refusal ends the rest.
            if account_id in under_way or queued[job.provider] >= _ACCOUNTS_AT_ONCE:
                later.append((account_id, job))
            elif self._providers.config() is not config:
                return
            elif self._queue_if_wanted(job):
                under_way.add(account_id)
                queued[job.provider] += 1
            elif job.recipe.by_member:
                later += self._of_members(job)
        self._to_do = later

    def _round(self, config: Config, now: float) -> Iterator[tuple[str, Job]]:
        if not config.harvest.fetch_ahead:
            return
        months, in_use = last_months(newest_month(now)), self._reports_in_use(now)
        for provider in (name for name, settings in config.providers.items() if settings.url):
            for customer_id in config.accounts.get(provider, ()):
                account = account_of(config, self._database.keys, provider, Requester(customer_id))
                for job in jobs_for_reports(config, provider, Requester(customer_id), months, in_use[account.id]):
                    yield account.id, job

    def _reports_in_use(self, now: float) -> defaultdict[str, set[str]]:
        """By account ID. The queue cannot tell this, since a report that is fetched ahead would keep itself in it."""
        with self._database.reading() as connection:
            given = upkeep.reports_in_use(connection, last_months(newest_month(now), IN_USE_MONTHS).first)
        found = defaultdict[str, set[str]](set)
        for account_id, report in given:
            found[owner_id(account_id)].add(report)  # A member's report is its consortium's.
        return found

    def _of_members(self, job: Job) -> list[tuple[str, Job]]:
        listed = self._harvester.member_list(job)
        jobs = filter(None, map(job.for_member, listed.members if listed else ()))
        return [(each.account(self._database.keys).id, each) for each in jobs]

    def _queue_if_wanted(self, job: Job) -> bool:
        now = self._providers.clock()
        months = self._months_wanted(job, now)
        if not months:
            return False
        with self._database.writing() as connection:
            if any(_is_too_recent(each, now) for each in failures.of_job(connection, self._database.keys, job)):
                return False
            wanted = replace(job, months=MonthRange.around(months))
            return bool(queue.add(connection, self._harvester.archive, wanted, now, anew_since=now - DAY))

    def _months_wanted(self, job: Job, now: float) -> list[Month]:
        review = _start_of_review(now)
        if job.recipe.by_member:
            listed = self._harvester.member_list(job)
            return [] if listed and listed.fetched_at >= review else list(job.months)
        chosen = self._harvester.look_up(job).chosen
        return [month for month in job.months if month not in chosen or chosen[month].checked_at < review]


def _is_too_recent(failure: failures.Failure, now: float) -> bool:
    days = 1 if failure.number in RETRIED else REFUSAL_DAYS
    return 0 <= (day_of(now) - day_of(failure.last_at)).days < days
