"""What follows an attempt, and what a client is told meanwhile. No I/O."""

import random
from contextlib import suppress
from email.utils import parsedate_to_datetime

import msgspec
from msgspec.structs import replace

from sushi_bridge import config
from sushi_bridge.model import limits
from sushi_bridge.model.months import MonthState, months_in
from sushi_bridge.model.notices import BUSY, REFUSED_CREDENTIALS, RETRIED, Notice
from sushi_bridge.model.times import DAY, HOUR, moment_of, name_time
from sushi_bridge.store.harvests import IN_BACKGROUND, Harvest

LONGEST_PAUSE = 4 * HOUR
BUSY_DAYS = 3
NOT_READY_DAYS = 30
ATTEMPTS = 5
INTERRUPTIONS = 20  # so that a reply which crashes the gateway does not do so for ever
NOT_READY = 3031
_JITTER = 1.25


class Refused(msgspec.Struct, frozen=True):
    """A final Error. While the provider is asked anew, it can stand in for a "Report Queued" that would never end."""

    notice: Notice
    at: float
    is_late: bool  # it came after the client had stopped waiting


def last_refusal(harvest: Harvest, *, only_late: bool) -> Notice | None:
    refused = msgspec.json.decode(harvest.refusal, type=Refused) if harvest.refusal else None
    if not refused or (only_late and not refused.is_late):
        return None
    words = f"This is the provider's answer of {name_time(refused.at)}; the gateway is asking it again."
    return refused.notice.led_by(words)


def after_reply(harvest: Harvest, now: float, month_states: str, *, awaits_months: bool) -> Harvest:
    harvest = replace(_ended(harvest, now), setbacks=0, failures=0, busy_since=0, month_states=month_states)
    harvest = replace(harvest, calls=b"", refusal=b"")
    if not awaits_months:
        return replace(_noting(harvest, Notice(0)), state="done", credentials=b"")
    months = months_in(MonthState.NOT_READY, harvest.months, month_states)
    harvest = _noting(harvest, Notice(NOT_READY, f"Not ready: {months or 'the provider does not say what'}."))
    if not _has_days_left(harvest, now):
        return replace(harvest, state="failed", due_at=now)
    return replace(harvest, due_at=now + DAY)


def after_setback(
    harvest: Harvest, now: float, notice: Notice, settings: config.Harvest, retry_after: str = ""
) -> Harvest:
    first_retry = settings.first_retry_seconds
    pause = min(first_retry * 2 ** min(harvest.setbacks, 60), LONGEST_PAUSE / _JITTER) * random.uniform(1, _JITTER)
    asked_for = min(_seconds(retry_after, now), BUSY_DAYS * DAY)
    harvest = replace(_ended(harvest, now), setbacks=harvest.setbacks + 1, due_at=now + max(pause, asked_for))
    hold = max(2 * first_retry, asked_for)
    if notice.number in BUSY:
        harvest = replace(harvest, busy_since=harvest.busy_since or now)
        if now - harvest.busy_since < BUSY_DAYS * DAY:
            return _noting(harvest, notice)
        return given_up(harvest, now, _not_queued(notice, f"The gateway gave up after {BUSY_DAYS} days."), hold)
    harvest = replace(harvest, failures=harvest.failures + 1)
    if notice.number != 1000:
        ended = given_up(harvest, now, notice, hold)
        refused = Refused(ended.notice, now, is_late=now - harvest.asked_at > settings.wait_seconds)
        return replace(ended, refusal=msgspec.json.encode(refused))
    if harvest.failures < ATTEMPTS:
        return _noting(harvest, notice)
    if MonthState.NOT_READY in harvest.month_states and _has_days_left(harvest, now):
        return replace(_noting(harvest, notice), setbacks=0, failures=0, due_at=now + DAY)
    return given_up(harvest, now, notice.led_by(f"The gateway gave up after {ATTEMPTS} attempts."), hold)


def given_up(harvest: Harvest, now: float, notice: Notice, hold: float) -> Harvest:
    """The failure stands for `hold` seconds, so that a client which polls hears of it and causes no calls."""
    credentials = b"" if notice.number in REFUSED_CREDENTIALS else harvest.credentials
    return replace(_noting(_ended(harvest, now), notice), state="failed", due_at=now + hold, credentials=credentials)


def begun_anew(harvest: Harvest, now: float) -> Harvest:
    counts = dict.fromkeys(("setbacks", "failures", "interruptions", "busy_since"), 0)
    return replace(harvest, state="waiting", asked_at=now, updated_at=now, due_at=now, **counts)


def without_store(notice: Notice) -> Notice:
    """Where the store cannot take the retry that this notice calls for."""
    if notice.number not in RETRIED:
        return notice
    reason = "The gateway's store cannot be used, so nothing is retried; its log has the cause."
    return Notice(1000, f"{reason} {notice.data}", notice.help_url)


def _not_queued(notice: Notice, reason: str) -> Notice:
    """The standard text of 1011 would itself keep pycounter asking."""
    return Notice(1000 if notice.number == 1011 else notice.number, f"{reason} {notice.data}", notice.help_url)


def telling(harvest: Harvest, now: float) -> Notice:
    """For a client that gets no reply from this harvest."""
    if harvest.state == "failed":
        return harvest.notice
    if harvest.state == "running":
        when = f"began at {name_time(harvest.updated_at)}, and the provider has not finished answering"
    elif harvest.due_at <= now:
        when = f"is due since {name_time(harvest.due_at)}, and starts when this provider's earlier calls have ended"
    elif harvest.number in BUSY:
        data = f"Report Queued. The next attempt is at {name_time(harvest.due_at)}. {harvest.data}"
        return Notice(harvest.number, data, harvest.help_url, queued=True)
    else:
        return harvest.notice.led_by(f"The next attempt is at {name_time(harvest.due_at)}.")
    return Notice(1011, f"Report Queued. The next attempt {when}.", queued=True)


def _has_days_left(harvest: Harvest, now: float) -> bool:
    return now + DAY - harvest.asked_at <= NOT_READY_DAYS * DAY + HOUR


def _ended(harvest: Harvest, now: float) -> Harvest:
    return replace(harvest, state="waiting", lease="", priority=IN_BACKGROUND, updated_at=now)


def _noting(harvest: Harvest, notice: Notice) -> Harvest:
    data, help_url = notice.data[: limits.DATA_CHARACTERS], notice.help_url
    return replace(harvest, number=notice.number, data=data, help_url=help_url)


def _seconds(retry_after: str, now: float) -> float:
    """Retry-After is a number of seconds or an HTTP date."""
    with suppress(ValueError, OverflowError):
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return moment_of(parsedate_to_datetime(retry_after)) - now
    return 0
