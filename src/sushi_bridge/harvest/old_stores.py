"""Carrying over a store of version 0.2.0. Migration 0004 changes its tables, and this finishes the work.

That version kept whole replies under a keyed hash of the URL, the credentials and the query, and then erased the
credentials. So a reply can go into the archive only when its credentials are at hand: a configured account's at the
first start, and a client's own when it sends them again. Each reply is claimed in one transaction, so a crash loses
and doubles nothing.
"""

import logging
import threading
from collections.abc import Iterator

import msgspec
from cryptography.exceptions import InvalidTag
from sqlalchemy import Connection, func, select, update

from sushi_bridge.archive.storage import Archive, NewDelivery
from sushi_bridge.config import Config
from sushi_bridge.formats.counter.lists import read_members
from sushi_bridge.formats.counter.reply import stream_reply
from sushi_bridge.harvest import states
from sushi_bridge.harvest.jobs import Job, Requester
from sushi_bridge.intake.replies import take_in
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.times import Clock, day_of
from sushi_bridge.model.usage import Member
from sushi_bridge.months.rules import Evidence, judge_months
from sushi_bridge.reports.catalogue import RECIPES
from sushi_bridge.reports.selection import scope_of
from sushi_bridge.store import harvests, replies, tables
from sushi_bridge.store.replies import StoredReply

_OldSealed = tuple[dict[str, str], frozenset[str] | None, tuple[str, dict[str, str]]]
_ANY_MONTH = MonthRange(Month(2000, 1), Month(2000, 1))
_UNCLAIMED = tables.replies.c.old_scope != ""

log = logging.getLogger(__name__)


class OldStore:
    def __init__(self, archive: Archive, clock: Clock) -> None:
        self._archive = archive
        self._database = archive.database
        self._clock = clock
        self._lock = threading.RLock()
        self._is_carried_over = False
        self._scopes: set[str] = set()  # of the replies that nobody has claimed

    def carry_over(self, config: Config) -> None:
        """Takes over the waiting harvests and the configured accounts' replies. After once, it does nothing."""
        with self._lock:
            if self._is_carried_over:
                return
            with self._database.reading() as connection:
                self._scopes = set(connection.scalars(select(tables.replies.c.old_scope).where(_UNCLAIMED)))
                waiting = harvests.find(connection, condition=harvests.IS_UNCONVERTED)
            if self._scopes:
                for provider, accounts in config.accounts.items():
                    for customer_id in accounts:
                        self._claim_all(config, provider, Requester(customer_id))
            for harvest in waiting:
                self._convert(config, harvest)
            self._is_carried_over = True

    def claim(self, job: Job) -> None:
        """Moves into the archive all that was fetched with this job's credentials."""
        if self._scopes or not self._is_carried_over:
            with self._lock:
                self.carry_over(job.config)
                self._claim_all(job.config, job.provider, job.requester)

    def _claim_all(self, config: Config, provider: str, requester: Requester) -> None:
        if not self._scopes:
            return
        jobs = {self._old_scope(job): job for job in _every_job(config, provider, requester)}
        scopes = self._scopes & jobs.keys()
        if not scopes:
            return
        with self._database.reading() as connection:
            found = replies.find(connection, tables.replies.c.old_scope.in_(scopes))
        for reply in found:
            self._claim(jobs[reply.old_scope], reply)
        self._scopes -= scopes

    def _old_scope(self, job: Job) -> str:
        settings, query = job.settings, job.recipe.query(job.months)
        where = (job.provider, settings.url, settings.release, settings.full_dates is not False)
        what = (job.recipe.by_member, query.source, query.filters, query.attributes)
        members = job.requester.allowed_members if job.recipe.by_member else None
        return self._database.keys.name(where, job.credentials["5.1"], members, what)

    def _claim(self, job: Job, reply: StoredReply) -> None:
        keys, now = self._database.keys, self._clock()
        account, members, arrival = job.account(keys), list[Member](), None
        try:
            with self._database.reading() as connection:
                sealed = replies.sealed_body(connection, reply.id)
            (_, chunks), facts = replies.opened(sealed, keys, reply.id), reply.facts_with(keys)
            if job.recipe.by_member:
                members += read_members(b"".join(chunks), facts.status).members
            else:
                arrival = _judged_anew(job, reply, facts, chunks)
                self._archive.write_blocks(arrival, now)
        except (Refusal, InvalidTag):
            log.error(
                "A reply of %s from version 0.2.0 cannot be read, and its months are fetched again.", job.provider
            )
        with self._database.writing() as connection:
            if not _mark_claimed(connection, reply, job, account.id, account.label):
                return  # Another gateway was quicker.
            if arrival:
                self._archive.make_current(connection, account, arrival, job.recipes, now)
            held = self._archive.member_list(connection, account)
            if members and not (held and held.fetched_at > reply.fetched_at):
                self._archive.save_members(connection, account, members, reply.fetched_at)
        for member in filter(None, map(job.for_member, members)):
            self._claim_all(job.config, job.provider, member.requester)

    def _convert(self, config: Config, old: harvests.Harvest) -> None:
        """A harvest keeps its ID, its counts and its time, and gets the credentials in today's form."""
        keys, now = self._database.keys, self._clock()
        sealed = msgspec.json.decode(keys.open(old.credentials, old.id), type=_OldSealed)
        job = _job_of_old(config, old, sealed)
        if job and self._old_scope(job) == old.scope:
            self._claim_all(config, job.provider, job.requester)
            new = job.as_harvest(keys, now)
            renamed = {name: getattr(new, name) for name in ("scope", "account", "account_id", "source")}
            converted = msgspec.structs.replace(old, credentials=job.sealed_for(keys, old.id), **renamed)
        elif old.state == "failed":
            converted = msgspec.structs.replace(old, credentials=b"")
        else:
            converted = states.dropped(old, now)
        with self._database.writing() as connection:
            stored = harvests.get(connection, old.id)
            if stored and stored.credentials == old.credentials:
                harvests.save(connection, converted)


def count_unclaimed(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(_UNCLAIMED)) or 0


def _every_job(config: Config, provider: str, requester: Requester) -> Iterator[Job]:
    """Version 0.2.0 had a query of its own for nearly every report."""
    offered = [*(("4", recipe) for recipe in config.reports), *RECIPES]
    for releases, recipe in offered:
        if config.providers[provider].archive_until or not recipe.archive_only:
            yield Job.of(config, provider, requester, ReportRequest(recipe.name, releases[0]), _ANY_MONTH)


def _job_of_old(config: Config, old: harvests.Harvest, sealed: _OldSealed) -> Job | None:
    credentials, allowed, (customer_id, configured) = sealed
    if old.provider not in config.providers or config.credentials(old.provider, customer_id) != configured:
        return None
    requester = Requester(customer_id, credentials.get("requestor_id", ""), credentials.get("api_key", ""), allowed)
    job = Job.under(config, old, requester)
    if job and job.recipe.by_member and not old.lists_members:
        return job.for_member(Member(credentials["customer_id"], "", credentials.get("requestor_id", "")))
    return job


def _judged_anew(job: Job, stored: StoredReply, facts: replies.ReplyFacts, chunks: Iterator[bytes]) -> NewDelivery:
    """That version read the window after the report, and believed an empty reply to a filtered query."""
    reply, _ = stream_reply(chunks, facts.status)
    query = job.recipe.query(stored.months)
    scope = scope_of(reply, Query(query.source, query.months) if facts.plain else query)
    extract = take_in(reply, stored.months, scope, [*job.secrets, *facts.echoed])
    is_certain = job.settings.release == "5" and (extract.used or facts.plain)
    evidence = Evidence(
        stored.months,
        day_of(stored.fetched_at),
        extract.used,
        reply.codes,
        extract.header.first_month,
        extract.header.last_day,
        facts.window,
        is_window_late=True,
        missing="" if is_certain else "it was fetched without the evidence that a zero needs",
    )
    delivery = Delivery(replies.new_id(), query, reply.release, stored.fetched_at, [extract.summary])
    delivery = msgspec.structs.replace(delivery, said_of_all=evidence.unexplained)
    return NewDelivery(delivery, [extract.blocks], judge_months(evidence))


def _mark_claimed(connection: Connection, reply: StoredReply, job: Job, account_id: str, label: str) -> bool:
    """The reply stays, as part of the record. Its finished harvests now belong to the account."""
    claimed = update(tables.replies).where(tables.replies.c.id == reply.id, _UNCLAIMED).values(old_scope="")
    finished = update(tables.harvests).where(harvests.column.scope == reply.old_scope, ~harvests.IS_UNCONVERTED)
    connection.execute(finished.values(account=label, account_id=account_id, source=job.recipe.source))
    return bool(connection.execute(claimed).rowcount)
