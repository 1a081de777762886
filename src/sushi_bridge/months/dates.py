"""When a month is due, and how long what is known of it stays fresh."""

from datetime import date

from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.times import DAY, HOUR, day_of, start_of

PROCESSING_DAYS = 28  # The Code gives providers four weeks.
YEARS_KEPT = 2  # It makes them keep this year and the two before.
FIRST_ASK_DAYS = 3  # after a month has ended. Few providers have it sooner.
FRESH_SECONDS = 2 * DAY
CLOCK_SLACK = HOUR / 12  # Gateways that share a store may differ by this much.


def must_be_kept(month: Month, today: date) -> bool:
    return month.year >= today.year - YEARS_KEPT


def first_kept(now: float) -> Month:
    return Month(day_of(now).year - YEARS_KEPT, 1)


def newest_month(now: float) -> Month:
    """The last month that is worth asking for."""
    return Month.of(day_of(now - FIRST_ASK_DAYS * DAY)).plus(-1)


def due_month(now: float) -> Month:
    """The last month that the Code of Practice obliges providers to have ready."""
    return Month.of(day_of(now - PROCESSING_DAYS * DAY)).plus(-1)


def start_of_review(now: float) -> float:
    """When the last month fell due. What was fetched before then is asked for again."""
    return start_of(due_month(now).plus(1).first_day) + PROCESSING_DAYS * DAY


def last_months(last: Month, count: int = 12) -> MonthRange:
    return MonthRange(last.plus(1 - count), last)


def start_of_fresh(now: float) -> float:
    """Providers delete their oldest month when a new one begins, so what they showed last month may be gone."""
    return max(now - FRESH_SECONDS, start_of(day_of(now).replace(day=1)))


def is_within(checked_at: float, now: float, fresh_until: float) -> bool:
    """What was checked in the future was checked under a wrong clock."""
    return checked_at - CLOCK_SLACK <= now < fresh_until


def final_from(month: Month) -> float:
    """A copy that was made before this moment is provisional, since the provider may not have loaded all of it."""
    return start_of(month.last_day) + (PROCESSING_DAYS + 1) * DAY
