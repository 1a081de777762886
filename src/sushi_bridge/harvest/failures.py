"""The failures that still stand: what each account was last told in place of a report, and since when.

A harvest cannot tell this, since it is begun anew, forgotten, and replaced by one for other months.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, delete, select

from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Job, account_of
from sushi_bridge.harvest.labels import masked_label
from sushi_bridge.model import limits
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, RETRIED, Notice
from sushi_bridge.model.times import DAY
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.database import upsert
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import failures

MEMBER_LIST = "members"  # It stands in place of a source.
ONE_RELEASE = "Release "  # With its number it stands in place of a report, where the other release gave the months.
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
    def release(self) -> str:
        """The one that failed while the other gave the report, or "" where there was no report."""
        if self.report.startswith(ONE_RELEASE):
            return self.report.removeprefix(ONE_RELEASE)
        return ""

    @property
    def refuses_every_source(self) -> bool:
        return self.number in REFUSED_CREDENTIALS and self.number != _FOR_ONE_SOURCE

    @property
    def is_for_every_source(self) -> bool:
        """Whether no report at all can be had."""
        return self.refuses_every_source and not self.release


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
    newer = config.credentials(provider, customer_id)
    credentials = (newer, config.for_release_5(provider, customer_id, newer))
    return keys.name(where, credentials, settings.api_key_from, report in settings.reports)


def note_failure(connection: Connection, keys: Keys, job: Job, notice: Notice, now: float) -> None:
    report = job.recipe.name if notice.number == _NO_SUCH_REPORT else ""
    own = _failure_of(job, keys, notice, report, now)
    earlier = _of_requester(connection, keys, job)
    _save(connection, own, earlier)
    of_provider = _of_subject(connection, _Subject(job.provider, "", ""))
    if notice.number in RETRIED:
        down = Failure(job.provider, number=own.number, data=own.data, first_at=now, last_at=now)
        _save(connection, replace(down, settings=settings_mark(job.config, keys, job.provider, "")), of_provider)
        return
    _remove(connection, of_provider)
    if report:
        _remove(connection, [each for each in earlier if each.source == own.source and not each.report])


def note_releases(
    connection: Connection,
    keys: Keys,
    job: Job,
    answered: Collection[Release],
    failed: Mapping[Release, Notice],
    now: float,
) -> None:
    """After a job has got its report. Release 5 is expected to work only where it has been given its own settings."""
    earlier = [each for each in _of_requester(connection, keys, job) if each.release]
    if answered and "5.1" not in failed:  # Release 5.1 is asked every time, so it has answered or is not there.
        answered = {*answered, "5.1"}
    concerned = [each for each in earlier if each.refuses_every_source or each.source == _source(job)]
    _remove(connection, [each for each in concerned if each.release in answered and each.release not in failed])
    for release, notice in failed.items():
        if release == "5.1" or has_own_release_5(job):
            failure = _failure_of(job, keys, notice.without(job.secrets), ONE_RELEASE + release, now)
            _save(connection, failure, [each for each in earlier if each.release == release])


def has_own_release_5(job: Job) -> bool:
    return job.url("5") != job.url("5.1") or job.credentials["5"] != job.credentials["5.1"]


def _failure_of(job: Job, keys: Keys, notice: Notice, report: str, now: float) -> Failure:
    account = job.account(keys)
    return Failure(
        **_subject(job, keys)._asdict(),
        source=_source(job),
        report=report,
        account_id=account.id,
        is_configured=account.is_configured,
        settings=_mark_of(job, keys, report),
        number=notice.number,
        data=notice.data[: limits.DATA_CHARACTERS],
        first_at=now,
        last_at=now,
    )


def _save(connection: Connection, failure: Failure, earlier: list[Failure]) -> None:
    """A failure goes on where the same settings have met the same kind of answer before."""
    same = [each.first_at for each in earlier if _kind(each) == _kind(failure)]
    _remove(connection, [each for each in earlier if (each.source, each.report) == (failure.source, failure.report)])
    upsert(connection, failures, [asdict(replace(failure, first_at=min([failure.first_at, *same])))])


def _kind(failure: Failure) -> tuple[object, ...]:
    if failure.number in REFUSED_CREDENTIALS:
        return failure.settings, failure.release, failure.number
    if failure.number in RETRIED:
        return failure.settings, failure.source, failure.release, RETRIED
    return failure.settings, failure.source, failure.report, failure.number


def note_success(connection: Connection, keys: Keys, job: Job) -> None:
    note_answer(connection, job.provider)
    _remove(connection, [each for each in _of_requester(connection, keys, job) if _concerns(each, job)])


def note_answer(connection: Connection, provider: str) -> None:
    """Whatever it has answered, it is not down."""
    _remove(connection, _of_subject(connection, _Subject(provider, "", "")))


def of_job(connection: Connection, keys: Keys, job: Job) -> list[Failure]:
    """Those that another attempt at this job would probably meet again."""
    found = [each for each in _of_requester(connection, keys, job) if _concerns(each, job)]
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


def _of_requester(connection: Connection, keys: Keys, job: Job) -> list[Failure]:
    """An ID is masked only while it is sent as the requestor ID too, and correcting that must end the failure."""
    subject, customer_id = _subject(job, keys), job.requester.customer_id
    labels = {subject.account, customer_id[:_ID_CHARACTERS], masked_label(keys, customer_id)}
    return [each for label in labels for each in _of_subject(connection, subject._replace(account=label))]


def _remove(connection: Connection, ended: list[Failure]) -> None:
    if ended:
        connection.execute(_REMOVE, list(map(asdict, ended)))
