"""Moments, as seconds since 1970."""

from collections.abc import Callable
from datetime import UTC, date, datetime

Clock = Callable[[], float]

HOUR = 3600
DAY = 24 * HOUR


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def utc_today() -> date:
    return datetime.now(UTC).date()


def moment_of(written: datetime) -> float:
    """One without a zone is taken as UTC."""
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def name_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
