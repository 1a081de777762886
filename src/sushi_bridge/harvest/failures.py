"""When a failure begins, goes on and ends."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from sushi_bridge.accounts import account_of, masked_label
from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model import limits
from sushi_bridge.model.notices import REFUSED_CREDENTIALS, RETRIED, Notice
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store import failures
from sushi_bridge.store.database import Connection
from sushi_bridge.store.failures import Failure
from sushi_bridge.store.keys import Keys

_ID_CHARACTERS = 200  # PostgreSQL cannot index a key of any length.
_NO_SUCH_REPORT = 3000


def still_stands(failure: Failure, config: Config, keys: Keys, customer_id: str) -> bool:
    """It says nothing once a setting that could mend it has changed. The customer ID is "" unless it is configured."""
    if failure.provider not in config.providers:
        return False
    return failure.settings == _settings_mark(config, keys, failure.provider, customer_id, failure.report)


def _settings_mark(config: Config, keys: Keys, provider: str, customer_id: str, report: str = "") -> str:
    settings = config.providers[provider]
    where = (settings.url, config.release_5_url(provider, customer_id), settings.release)
    newer = config.credentials(provider, customer_id)
    credentials = (newer, config.for_release_5(provider, customer_id, newer))
    return keys.name(where, credentials, settings.api_key_from, report in settings.reports)


def note_failure(connection: Connection, keys: Keys, job: Job, notice: Notice, now: float) -> None:
    own = _failure_of(job, keys, notice, now, job.recipe.name if notice.number == _NO_SUCH_REPORT else "")
    earlier = _of_requester(connection, keys, job)
    _save(connection, own, earlier)
    if notice.number in RETRIED:
        mark = _settings_mark(job.config, keys, job.provider, "")
        down = Failure(job.provider, settings=mark, number=own.number, data=own.data, first_at=now, last_at=now)
        _save(connection, down, failures.of_subject(connection, job.provider))
        return
    note_answer(connection, job.provider)
    if own.report:
        failures.remove(connection, (old for old in earlier if old.is_of_source(job.recipe) and old.stops_its_source))


def note_releases(
    connection: Connection,
    keys: Keys,
    job: Job,
    answered: Collection[Release],
    failed: Mapping[Release, Notice],
    now: float,
) -> None:
    """After a job has got its report. Release 5 is expected to work only where it has been given its own settings."""
    earlier = [old for old in _of_requester(connection, keys, job) if old.release]
    if answered and "5.1" not in failed:  # Release 5.1 is asked every time, so it has answered or is not there.
        answered = {*answered, "5.1"}
    concerned = [old for old in earlier if old.refuses_every_source or old.is_of_source(job.recipe)]
    failures.remove(connection, (old for old in concerned if old.release in answered and old.release not in failed))
    for release, notice in failed.items():
        if release == "5.1" or has_own_release_5(job):
            failure = replace(_failure_of(job, keys, notice.without(job.secrets), now), release=release)
            _save(connection, failure, earlier)


def has_own_release_5(job: Job) -> bool:
    return job.url("5") != job.url("5.1") or job.credentials["5"] != job.credentials["5.1"]


def note_success(connection: Connection, keys: Keys, job: Job) -> None:
    note_answer(connection, job.provider)
    failures.remove(connection, (old for old in _of_requester(connection, keys, job) if old.stops(job.recipe)))


def note_answer(connection: Connection, provider: str) -> None:
    """Whatever it has answered, it is not down."""
    failures.remove(connection, failures.of_subject(connection, provider))


def of_job(connection: Connection, keys: Keys, job: Job) -> list[Failure]:
    """Those that another attempt at this job would probably meet again."""
    found = [failure for failure in _of_requester(connection, keys, job) if failure.stops(job.recipe)]
    return [failure for failure in found if still_stands(failure, job.config, keys, _configured_id(job))]


def _failure_of(job: Job, keys: Keys, notice: Notice, now: float, report: str = "") -> Failure:
    account = job.account(keys)
    return Failure(
        job.provider,
        *_labels(job, keys),
        source="" if job.recipe.by_member else job.recipe.source,
        report=report,
        account_id=account.id,
        is_configured=account.is_configured,
        settings=_settings_mark(job.config, keys, job.provider, _configured_id(job), report),
        number=notice.number,
        data=notice.data[: limits.DATA_CHARACTERS],
        first_at=now,
        last_at=now,
        lists_members=job.recipe.by_member,
    )


def _save(connection: Connection, failure: Failure, earlier: list[Failure]) -> None:
    """A failure goes on where the same settings have met the same kind of answer before."""
    starts = [old.first_at for old in (failure, *earlier) if _kind(old) == _kind(failure)]
    scope = (failure.source, failure.report, failure.release)
    failures.remove(connection, (old for old in earlier if (old.source, old.report, old.release) == scope))
    failures.save(connection, replace(failure, first_at=min(starts)))


def _kind(failure: Failure) -> tuple[object, ...]:
    if failure.number in REFUSED_CREDENTIALS:
        return failure.settings, failure.release, failure.number
    if failure.number in RETRIED:
        return failure.settings, failure.source, failure.release, RETRIED
    return failure.settings, failure.source, failure.report, failure.release, failure.number


def _labels(job: Job, keys: Keys) -> tuple[str, str]:
    """Of the account and of its member. Credentials are no part of them, so a corrected request ends the failure."""
    account = account_of(job.config, keys, job.provider, job.requester)
    member = job.account(keys).label if job.requester.member else ""
    return account.label[:_ID_CHARACTERS], member[:_ID_CHARACTERS]


def _configured_id(job: Job) -> str:
    return job.requester.customer_id if job.config.account(job.provider, job.requester.customer_id) else ""


def _of_requester(connection: Connection, keys: Keys, job: Job) -> list[Failure]:
    """An ID is masked only while it is sent as the requestor ID too, and correcting that must end the failure."""
    (account, member), customer_id = _labels(job, keys), job.requester.customer_id
    labels = {account, customer_id[:_ID_CHARACTERS], masked_label(keys, customer_id)}
    return [failure for label in labels for failure in failures.of_subject(connection, job.provider, label, member)]
