"""Keeping the store within its limits of age and size."""

from sqlalchemy import Connection, delete, func, select

from sushi_bridge.model import limits
from sushi_bridge.model.times import DAY
from sushi_bridge.store import replies
from sushi_bridge.store.tables import harvests
from sushi_bridge.store.tables import replies as reply_rows

_BATCH = 500


def sweep_by_age(connection: Connection, now: float) -> None:
    oldest = now - limits.REPLY_DAYS * DAY
    replies.remove(connection, (reply_rows.c.fetched_at < oldest) & (reply_rows.c.fresh_until < now))
    # Only a finished harvest, which holds no credentials, stays longer: it shows which months have been fetched.
    changed = harvests.c.updated_at
    connection.execute(delete(harvests).where(harvests.c.state != "done", changed < oldest))
    last_kept = connection.scalar(select(changed).order_by(changed.desc()).offset(limits.HARVESTS).limit(1)) or 0
    finished = harvests.c.state.in_(["done", "failed"])
    connection.execute(delete(harvests).where(finished, changed <= max(last_kept, now - limits.HARVEST_DAYS * DAY)))


def make_room(connection: Connection, allowed: int) -> None:
    """Removes replies until they fit: the collected ones first, and of those the oldest."""
    excess = int(connection.scalar(select(func.sum(reply_rows.c.size))) or 0) - allowed
    by_worth = select(reply_rows.c.id, reply_rows.c.size).order_by(~reply_rows.c.collected, reply_rows.c.fetched_at)
    while excess > 0 and (batch := connection.execute(by_worth.limit(_BATCH)).all()):
        doomed = []
        for reply_id, size in batch:
            if excess > 0:
                doomed.append(reply_id)
                excess -= size
        replies.remove(connection, reply_rows.c.id.in_(doomed))
