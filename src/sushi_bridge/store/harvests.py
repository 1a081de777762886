"""The queue."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Notice
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import harvests

State = Literal["waiting", "running", "done", "failed"]
FOR_A_CLIENT, IN_BACKGROUND = 0, 1  # priorities


class Harvest(Struct, frozen=True):
    """One report that a provider is asked for, over as many attempts as it takes."""

    id: str
    scope: str  # names the provider, the credentials and the query, whatever the months
    provider: str
    account: str  # the customer ID, for people
    report: str
    release: str
    lists_members: bool
    first_month: str
    last_month: str
    credentials: bytes  # sealed; empty once no retry can need them
    asked_at: float
    updated_at: float
    due_at: float  # waiting: the next attempt. running: the end of the lease. failed: when it may be asked anew
    state: State = "waiting"
    priority: int = IN_BACKGROUND
    lease: str = ""
    attempts: int = 0
    setbacks: int = 0  # attempts in a row without a reply
    failures: int = 0  # those of them that were not the provider being busy
    interruptions: int = 0
    busy_since: float = 0
    number: int = 0  # with data and help_url, the notice of the last attempt
    data: str = ""
    help_url: str = ""
    month_states: str = ""  # of the last reply
    calls: bytes = b""  # of the last attempt if it failed; sealed, since a cut reply holds usage
    refusal: bytes = b""  # the last final Error, as patience.py writes it, until a reply comes

    @property
    def months(self) -> MonthRange:
        return MonthRange.read(self.first_month, self.last_month)

    @property
    def notice(self) -> Notice:
        return Notice(self.number, self.data, self.help_url)

    def with_calls(self, keys: Keys, calls: Sequence[ProviderCall]) -> "Harvest":
        return replace(self, calls=keys.seal(msgspec.json.encode(calls), self.id))

    def last_calls(self, keys: Keys) -> list[ProviderCall]:
        return msgspec.json.decode(keys.open(self.calls, self.id), type=list[ProviderCall]) if self.calls else []

    def is_active(self, now: float) -> bool:
        return self.state == "running" or (self.state == "waiting" and self.due_at <= now)


# Built once, which halves the cost of those that every request runs.
_column = harvests.c
_OF_PROVIDER = _column.provider == bindparam("name")
_GET = select(harvests).where(_column.id == bindparam("key"))
_ADD = insert(harvests)
_SAVE = update(harvests).where(_column.id == bindparam("key"))
_SAVE_IF_LEASED = _SAVE.where(_column.lease == bindparam("held"))
_LEASES = select(_column.id, _column.lease, _column.due_at).where(_column.state == "running", _OF_PROVIDER)
_NEXT = (
    select(harvests)
    .where(_column.state == "waiting", _OF_PROVIDER, _column.due_at <= bindparam("now"))
    .order_by(_column.priority, _column.due_at)
    .limit(1)
)
_QUEUED = select(func.count()).where(_column.state == "waiting", _OF_PROVIDER)
_UNFINISHED = _column.state.in_(["waiting", "running"])


def get(connection: Connection, harvest_id: str) -> Harvest | None:
    row = connection.execute(_GET, {"key": harvest_id}).first()
    return Harvest(*row) if row else None


def add(connection: Connection, harvest: Harvest) -> None:
    connection.execute(_ADD, asdict(harvest))


def save(connection: Connection, harvest: Harvest) -> None:
    connection.execute(_SAVE, {"key": harvest.id, **asdict(harvest)})


def save_if_leased(connection: Connection, harvest: Harvest, lease: str) -> bool:
    return bool(connection.execute(_SAVE_IF_LEASED, {"key": harvest.id, "held": lease, **asdict(harvest)}).rowcount)


def remove(connection: Connection, harvest: Harvest) -> None:
    connection.execute(delete(harvests).where(_column.id == harvest.id))


def count_queued(connection: Connection, provider: str) -> int:
    return connection.scalar(_QUEUED, {"name": provider}) or 0


def next_due(connection: Connection, provider: str, now: float, at_once: int, held: Collection[str]) -> Harvest | None:
    """The provider's next harvest, if it has room for one. `held` are the leases of this process, alive for sure."""
    running = connection.execute(_LEASES, {"name": provider}).all()
    alive = {each.lease for each in running if each.due_at > now} | set(held)
    if len(alive) >= at_once:
        return None
    if abandoned := [each.id for each in running if each.lease not in alive]:
        return get(connection, abandoned[0])
    row = connection.execute(_NEXT, {"name": provider, "now": now}).first()
    return Harvest(*row) if row else None


def providers_with_work(connection: Connection, now: float) -> list[str]:
    return list(connection.scalars(select(_column.provider).where(_UNFINISHED, _column.due_at <= now).distinct()))


def active_ids(connection: Connection, now: float) -> set[str]:
    is_active = (_column.state == "running") | (_column.due_at <= now)
    return set(connection.scalars(select(_column.id).where(_UNFINISHED, is_active)))


def extend_leases(connection: Connection, leases: Iterable[str], until: float) -> None:
    connection.execute(update(harvests).where(_leased(leases)).values(due_at=until))


def hand_back(connection: Connection, leases: Iterable[str], now: float) -> None:
    connection.execute(update(harvests).where(_leased(leases)).values(state="waiting", lease="", due_at=now))


def _leased(leases: Iterable[str]) -> ColumnElement[bool]:
    return (_column.state == "running") & _column.lease.in_(leases)


def count_by_state(connection: Connection) -> dict[tuple[str, str], int]:
    """By provider and state."""
    groups = (_column.state, _column.provider)
    return {(name, state): n for state, name, n in connection.execute(select(*groups, func.count()).group_by(*groups))}


class Covered(NamedTuple):
    provider: str
    account: str
    report: str
    first_month: str
    last_month: str
    state: State
    month_states: str


def covering(connection: Connection, provider: str, months: MonthRange) -> list[Covered]:
    """The reports asked for any of these months, the oldest first."""
    query = select(*(_column[name] for name in Covered._fields)).order_by(_column.updated_at)
    query = query.where(
        ~_column.lists_members, _column.first_month <= str(months.last), _column.last_month >= str(months.first)
    )
    return list(
        map(Covered._make, connection.execute(query.where(_column.provider == provider) if provider else query))
    )


def find(
    connection: Connection,
    *,
    id_start: str = "",
    provider: str = "",
    states: Collection[str] = (),
    limit: int | None = None,
    offset: int = 0,
) -> list[Harvest]:
    """The most recently changed first."""
    query = select(harvests).order_by(_column.updated_at.desc(), _column.id).limit(limit).offset(offset)
    if id_start:
        query = query.where(_column.id.startswith(id_start, autoescape=True))
    if provider:
        query = query.where(_column.provider == provider)
    if states:
        query = query.where(_column.state.in_(states))
    return [Harvest(*row) for row in connection.execute(query)]
