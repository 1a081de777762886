"""Keeping months with their account when it gains or loses a twin: one with the same customer and other keys."""

from collections.abc import Iterable, Sequence
from secrets import token_hex

from msgspec.structs import replace

from sushi_bridge.accounts import AccountRef, Accounts, possible_ids, provider_of
from sushi_bridge.archive import Archive
from sushi_bridge.config import Config
from sushi_bridge.store import accounts, copies
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection


def follow_twins(archive: Archive, config: Config) -> None:
    """The store remembers who last shared each usual ID, as pairs of that ID and the account's ID as a twin."""
    named = [(provider, customer_id) for provider, own in config.accounts.items() for customer_id in own]
    ids = {account: possible_ids(config, archive.keys, *account) for account in named}
    sharers = {pair for account, pair in ids.items() if account not in config.twins}
    usual_ids = {usual_id for usual_id, _ in ids.values()}
    with archive.database.reading() as connection:
        if {pair for pair in accounts.read_sharers(connection) if pair[0] in usual_ids} == sharers and not config.twins:
            return
    known = Accounts(config, archive.keys)
    with archive.database.writing() as connection:
        before, stored = accounts.read_sharers(connection), accounts.find(connection, Choice())
        heirs: dict[str, list[AccountRef]] = {ids[twin][0]: [] for twin in config.twins}
        for twin in sorted(config.twins):
            if ids[twin] in before:
                heirs[ids[twin][0]].append(known.configured(*twin))
        returning = {(usual_id, twin_id) for usual_id, twin_id in sharers if twin_id in stored}
        taken_over = {usual_id for usual_id, _ in returning} - {usual_id for usual_id, _ in sharers & before}
        for usual_id in (heirs.keys() | taken_over) & stored.keys():
            if heirs.get(usual_id):
                _divide(connection, archive, usual_id, heirs[usual_id])
            else:
                _set_aside(connection, usual_id, before)
        for usual_id, twin_id in returning:
            accounts.move(connection, twin_id, usual_id, None)
        accounts.save_sharers(connection, sharers | {pair for pair in before if pair[0] not in usual_ids})


def _set_aside(connection: Connection, usual_id: str, sharers: Iterable[tuple[str, str]]) -> None:
    """The months wait for their account to return. Where nothing says whose they are, they wait for `archive move`."""
    owners = [twin_id for shared_id, twin_id in sharers if shared_id == usual_id]
    accounts.move(connection, usual_id, min(owners, default=f"{provider_of(usual_id)}/{token_hex(16)}"), None)


def _divide(connection: Connection, archive: Archive, usual_id: str, heirs: Sequence[AccountRef]) -> None:
    """Each account that shared the months keeps them."""
    for owner in accounts.find(connection, Choice(account_ids=[usual_id])).values():
        own, listed = copies.of_account(connection, archive.keys, owner.id), archive.member_list(connection, owner)
        for heir in heirs[1:]:
            same = owner._replace(id=heir.id + owner.id.removeprefix(usual_id)) if owner.is_member else heir
            accounts.save(connection, same)
            copies.put(connection, archive.keys, (replace(copy, id=token_hex(8), account=same.id) for copy in own))
            if listed:
                archive.save_members(connection, same, listed.members, listed.fetched_at)
    accounts.move(connection, usual_id, heirs[0].id, heirs[0])
