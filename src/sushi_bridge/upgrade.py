"""Carrying months over from earlier versions and configurations, where that needs keys that no migration has.

Version 0.3.0 had fewer rules for a zero, so its zeros are judged again.

Version 0.2.0 kept whole replies under a keyed hash of the URL, the credentials and the query, and then erased the
credentials. So a reply can go into the archive only when its credentials are at hand: a configured account's at the
first start, and a client's own when it sends them again. Each reply is claimed in one transaction, so a crash loses
and doubles nothing.
"""

import logging
import threading
from collections.abc import Iterator, Sequence

import msgspec
from cryptography.exceptions import InvalidTag

from sushi_bridge.accounts import Requester, provider_of
from sushi_bridge.archive import Archive
from sushi_bridge.config import Config, Provider
from sushi_bridge.formats.counter.lists import read_members
from sushi_bridge.formats.counter.reply import stream_reply
from sushi_bridge.harvest import states
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.intake.replies import take_in, without_harmless
from sushi_bridge.model.delivery import Delivery, KeptReply, NewDelivery
from sushi_bridge.model.exchange import ReplyFacts
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.times import Clock
from sushi_bridge.model.usage import Member
from sushi_bridge.months.copies import Copy
from sushi_bridge.months.rules import doubt_of_stored_zero, judge_old_reply
from sushi_bridge.reports.catalogue import RECIPES
from sushi_bridge.reports.selection import scope_of
from sushi_bridge.store import copies, deliveries, harvests, replies
from sushi_bridge.store.database import Connection
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.replies import StoredReply
from sushi_bridge.twins import follow_twins

_OldSealed = tuple[dict[str, str], frozenset[str] | None, tuple[str, dict[str, str]]]
_ZEROS_AT_ONCE = 5000
_ANY_MONTH = MonthRange(Month(2000, 1), Month(2000, 1))

log = logging.getLogger(__name__)


class OldStore:
    """This is the store's `carry_over` hook."""

    def __init__(self, archive: Archive, clock: Clock) -> None:
        self._archive = archive
        self._database = archive.database
        self._clock = clock
        self._lock = threading.Lock()
        self._is_carried_over = False
        self._config: Config | None = None
        self._scopes: set[str] = set()  # of the replies that nobody has claimed

    def __call__(self, config: Config, provider: str = "", requester: Requester | None = None) -> None:
        """Takes over the waiting harvests and the configured accounts' replies once, and this requester's replies."""
        if self._is_carried_over and config is self._config and not (requester and self._scopes):
            return
        with self._lock:
            if config is not self._config:
                follow_twins(self._archive, config)
                self._config = config
            if not self._is_carried_over:
                self._carry_over(config)
            if requester:
                self._claim_all(config, provider, requester)

    def _judge_zeros_again(self, config: Config) -> None:
        keys = self._database.keys
        while True:
            with self._database.reading() as connection:
                zeros = copies.zeros_to_judge_again(connection, keys, _ZEROS_AT_ONCE)
                opened = deliveries.of_copies(connection, keys, zeros)
                harmless = {zero.delivery: _harmless_fields(config, zero) for zero in zeros}
                recorded = {key: _recorded(connection, keys, own, harmless[key]) for key, own in opened.items()}
            if not zeros:
                return
            with self._database.writing() as connection:
                still = {zero.id for zero in copies.zeros_to_judge_again(connection, keys, _ZEROS_AT_ONCE)}
                for zero in (zero for zero in zeros if zero.id in still):
                    delivery = opened.get(zero.delivery)
                    doubt = delivery and doubt_of_stored_zero(delivery, zero.month, recorded[delivery.id])
                    judged = msgspec.structs.replace(zero, fresh_until=0)
                    if doubt:
                        told_at = self._clock() if copies.recipients_of(connection, zero.id) else 0
                        judged = msgspec.structs.replace(
                            judged, state=doubt.state, reason=doubt.reason, replaced_at=told_at
                        )
                    copies.put(connection, keys, [judged])

    def _carry_over(self, config: Config) -> None:
        self._judge_zeros_again(config)
        with self._database.reading() as connection:
            self._scopes = set(replies.unclaimed_scopes(connection))
            waiting = harvests.unconverted(connection)
        for provider, accounts in config.accounts.items():
            for customer_id in accounts:
                self._claim_all(config, provider, Requester(customer_id))
        for harvest in waiting:
            self._convert(config, harvest)
        self._is_carried_over = True

    def _claim_all(self, config: Config, provider: str, requester: Requester) -> None:
        if not self._scopes:
            return
        jobs = {self._old_scope(job): job for job in _every_job(config, provider, requester)}
        scopes = self._scopes & jobs.keys()
        if not scopes:
            return
        with self._database.reading() as connection:
            found = replies.unclaimed(connection, scopes)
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
        account, members, new = job.account(keys), list[Member](), None
        try:
            with self._database.reading() as connection:
                sealed = replies.sealed_body(connection, reply.id)
            (_, chunks), facts = replies.opened(sealed, keys, reply.id), reply.facts_with(keys)
            if job.recipe.by_member:
                members += read_members(b"".join(chunks), facts.status).members
            else:
                new = _judged_anew(job, reply, facts, chunks)
                deliveries.write(self._archive.database, new, now)
        except (Refusal, InvalidTag):
            log.error(
                "A reply of %s from version 0.2.0 cannot be read, and its months are fetched again.", job.provider
            )
        with self._database.writing() as connection:
            harvests.give_to_account(connection, reply.old_scope, account, job.recipe.source)
            if not replies.claim(connection, reply.id):
                return  # Another gateway was quicker.
            if new:
                self._archive.make_current(connection, account, new, job.recipes, now)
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


def _harmless_fields(config: Config, copy: Copy) -> Sequence[str]:
    return config.providers.get(provider_of(copy.account), Provider()).harmless_fields


def _recorded(
    connection: Connection, keys: Keys, delivery: Delivery, harmless: Sequence[str]
) -> list[KeptReply | None]:
    """Those of its replies that the record still has whole, as they are read today. None stands for one refused."""
    found: list[KeptReply | None] = []
    for number, summary in enumerate(delivery.summaries):
        stored = replies.get(connection, replies.reply_id(delivery.id, number))
        try:
            if stored and not stored.facts_with(keys).full_size:
                _, chunks = replies.opened(replies.sealed_body(connection, stored.id), keys, stored.id)
                reply = without_harmless(stream_reply(chunks)[0], harmless)
                found.append(take_in(reply, delivery.months, summary.scope, stored.facts_with(keys).echoed))
        except InvalidTag:
            continue
        except Refusal:
            found.append(None)
    return found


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


def _judged_anew(job: Job, stored: StoredReply, facts: ReplyFacts, chunks: Iterator[bytes]) -> NewDelivery:
    reply, _ = stream_reply(chunks, facts.status)
    query = job.recipe.query(stored.months)
    scope = scope_of(reply, Query(query.source, query.months) if facts.plain else query)
    kept = take_in(reply, stored.months, scope, [*job.secrets, *facts.echoed])
    is_certain = job.settings.release == "5" and bool(kept.used or facts.plain)
    new = NewDelivery.of(query, reply.release, [kept])
    return judge_old_reply(new, stored.fetched_at, facts.window, is_certain=is_certain)
