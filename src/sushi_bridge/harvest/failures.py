"""The failures that still stand: what each account was last told in place of a report, and since when.

A harvest cannot tell this, since it is begun anew, forgotten, and replaced by one for other months.
"""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, delete, select

from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Job, account_of
from sushi_bridge.model import limits
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, RETRIED, Notice
from sushi_bridge.model.times import DAY
from sushi_bridge.store.database import upsert
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import failures

MEMBER_LIST = "members"  # It stands in place of a source.
MOST_UNCONFIGURED = 10_000
_ID_CHARACTERS = 200  # PostgreSQL cannot index a key of any length.
_NO_SUCH_REPORT = 3000
_FOR_ONE_SOURCE = 2010  # A provider may allow a customer one report and refuse it the next.


class Failure(Struct, frozen=True):
    """One without an account says that the whole provider has not answered since `first_at`."""

    provider: str
    account: str = ""  # the customer ID that the ERM sends
    member: str = ""  # of that consortium
    source: str = ""
    report: str = ""  # only where the provider lacks this one, and may have others of the source
    account_id: str = ""
    is_configured: bool = True
    settings: str = ""  # The failure says nothing once `settings_mark` gives something else.
    number: int = 0
    data: str = ""
    first_at: float = 0
    last_at: float = 0

    @property
    def notice(self) -> Notice:
        return Notice(self.number, self.data)

    @property
    def is_for_every_source(self) -> bool:
        return self.number in REFUSED_CREDENTIALS and self.number != _FOR_ONE_SOURCE


class _Subject(NamedTuple):
    """Whose report a job is for. Credentials are no part of it, so a corrected request ends the failure."""

    provider: str
    account: str
    member: str


_column = failures.c
_OF_SUBJECT = select(failures).where(*(_column[name] == bindparam(name) for name in _Subject._fields))
_REMOVE = delete(failures).where(*(column == bindparam(column.name) for column in failures.primary_key))


def settings_mark(config: Config, keys: Keys, provider: str, customer_id: str, report: str = "") -> str:
    """A keyed hash of the settings that could mend a failure. The customer ID is "" unless it is configured."""
    settings = config.providers[provider]
    where = (settings.url, config.release_5_url(provider, customer_id), settings.release)
    credentials = (config.credentials(provider, customer_id), config.release_5_credentials(provider, customer_id))
    return keys.name(where, credentials, settings.api_key_from, report in settings.reports)


def note_failure(connection: Connection, keys: Keys, job: Job, notice: Notice, now: float) -> None:
    subject, account = _subject(job, keys), job.account(keys)
    report = job.recipe.name if notice.number == _NO_SUCH_REPORT else ""
    data = notice.data[: limits.DATA_CHARACTERS]
    told = Failure(job.provider, number=notice.number, data=data, first_at=now, last_at=now)
    own = replace(
        told,
        **subject._asdict(),
        source=_source(job),
        report=report,
        account_id=account.id,
        is_configured=account.is_configured,
        settings=_mark_of(job, keys, report),
    )
    earlier = _of_subject(connection, subject)
    _save(connection, own, earlier)
    of_provider = _of_subject(connection, _Subject(job.provider, "", ""))
    if notice.number in RETRIED:
        _save(connection, replace(told, settings=settings_mark(job.config, keys, job.provider, "")), of_provider)
        return
    _remove(connection, of_provider)
    if report:
        _remove(connection, [each for each in earlier if each.source == own.source and not each.report])


def _save(connection: Connection, failure: Failure, earlier: list[Failure]) -> None:
    """A failure goes on where the same settings have met the same kind of answer before."""
    same = [each.first_at for each in earlier if _kind(each) == _kind(failure)]
    upsert(connection, failures, [asdict(replace(failure, first_at=min([failure.first_at, *same])))])


def _kind(failure: Failure) -> tuple[object, ...]:
    if failure.number in REFUSED_CREDENTIALS:
        return failure.settings, failure.number
    if failure.number in RETRIED:
        return failure.settings, failure.source, RETRIED
    return failure.settings, failure.source, failure.report, failure.number


def note_success(connection: Connection, keys: Keys, job: Job) -> None:
    of_provider = _of_subject(connection, _Subject(job.provider, "", ""))
    own = [each for each in _of_subject(connection, _subject(job, keys)) if _concerns(each, job)]
    _remove(connection, [*of_provider, *own])


def of_job(connection: Connection, keys: Keys, job: Job) -> list[Failure]:
    """Those that another attempt at this job would probably meet again."""
    found = [each for each in _of_subject(connection, _subject(job, keys)) if _concerns(each, job)]
    return [each for each in found if each.settings == _mark_of(job, keys, each.report)]


def read_all(connection: Connection) -> list[Failure]:
    return [Failure(*row) for row in connection.execute(select(failures))]


def sweep(connection: Connection, now: float) -> None:
    """A request's own credentials may have been a slip that is never sent again, so their failures go sooner."""
    is_old = _column.last_at < now - limits.HARVEST_DAYS * DAY
    newest_first = select(_column.last_at).where(~_column.is_configured).order_by(_column.last_at.desc())
    first_too_many = connection.scalar(newest_first.offset(MOST_UNCONFIGURED).limit(1)) or 0
    is_old |= ~_column.is_configured & (_column.last_at <= max(first_too_many, now - limits.FAILED_HARVEST_DAYS * DAY))
    connection.execute(delete(failures).where(is_old))


def _concerns(failure: Failure, job: Job) -> bool:
    return failure.is_for_every_source or (failure.source == _source(job) and failure.report in ("", job.recipe.name))


def _subject(job: Job, keys: Keys) -> _Subject:
    account = account_of(job.config, keys, job.provider, job.requester)
    member = job.account(keys).label if job.requester.member else ""
    return _Subject(job.provider, account.label[:_ID_CHARACTERS], member[:_ID_CHARACTERS])


def _source(job: Job) -> str:
    return MEMBER_LIST if job.recipe.by_member else job.recipe.source


def _mark_of(job: Job, keys: Keys, report: str) -> str:
    customer_id = job.requester.customer_id
    if not job.config.account(job.provider, customer_id):
        customer_id = ""
    return settings_mark(job.config, keys, job.provider, customer_id, report)


def _of_subject(connection: Connection, subject: _Subject) -> list[Failure]:
    return [Failure(*row) for row in connection.execute(_OF_SUBJECT, subject._asdict())]


def _remove(connection: Connection, ended: list[Failure]) -> None:
    if ended:
        connection.execute(_REMOVE, list(map(asdict, ended)))
