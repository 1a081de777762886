"""The schema as it is today. A test holds it against the migrations."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.types import TypeEngine

metadata = MetaData()


def _table(name: str, **columns: type[TypeEngine]) -> Table:  # type: ignore[type-arg]
    """The first column is the primary key, and none is ever null."""
    listed = enumerate(columns.items())
    return Table(name, metadata, *(Column(key, kind, primary_key=not n, nullable=False) for n, (key, kind) in listed))


# The one key that opens this store, by its fingerprint.
keys = _table("keys", fingerprint=Text)

turns = _table("turns", provider=Text, next_call_at=Double)

# store/harvests.py explains these.
harvests = _table(
    "harvests",
    id=Text,
    scope=Text,
    provider=Text,
    account=Text,
    report=Text,
    release=Text,
    lists_members=Boolean,
    first_month=Text,
    last_month=Text,
    credentials=LargeBinary,
    asked_at=Double,
    updated_at=Double,
    due_at=Double,
    state=Text,
    priority=Integer,
    lease=Text,
    attempts=Integer,
    setbacks=Integer,
    failures=Integer,
    interruptions=Integer,
    busy_since=Double,
    number=Integer,
    data=Text,
    help_url=Text,
    month_states=Text,
    calls=LargeBinary,
    refusal=LargeBinary,
)
Index("harvests_queue", harvests.c.state, harvests.c.provider, harvests.c.priority, harvests.c.due_at)
Index("harvests_updated", harvests.c.updated_at)

# store/replies.py explains these.
replies = _table(
    "replies",
    id=Text,
    scope=Text,
    first_month=Text,
    last_month=Text,
    month_states=Text,
    fetched_at=Double,
    fresh_until=Double,
    collected=Boolean,
    size=BigInteger,
    facts=LargeBinary,
)
Index("replies_scope", replies.c.scope)

exchanges = _table(
    "exchanges",
    id=Text,
    at=Double,
    seconds=Double,
    provider=Text,
    client=Text,
    account=Text,
    report=Text,
    months=Text,
    outcome=Text,
    number=Integer,
    lines=Integer,
    size=BigInteger,
)
Index("exchanges_at", exchanges.c.at)

sightings = _table("sightings", provider=Text, release=Text, window=Text)

counters = _table("counters", id=Text, total=Double)

# Of replies and exchanges. Apart from them, since SQLite rewrites a whole row to change one column.
bodies = _table("bodies", id=Text, data=LargeBinary)

# store/console_logins.py explains these.
console_logins = _table("console_logins", id=Text, expires_at=Double, ended=Boolean)
