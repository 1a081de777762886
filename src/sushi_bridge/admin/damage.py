"""Naming the damaged parts of the archive."""

from collections import defaultdict

from sushi_bridge.accounts import Accounts, owner_id, provider_of
from sushi_bridge.config import Config
from sushi_bridge.model.months import Month, name_months
from sushi_bridge.model.text import natural_order
from sushi_bridge.store import accounts, verification
from sushi_bridge.store.database import Connection
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.verification import Damage


def describe_damage(connection: Connection, config: Config, keys: Keys, damage: Damage) -> list[str]:
    """Gives the lines that name the damage, or none where newer copies have made up for all of it."""
    months = defaultdict[tuple[str, str], set[Month]](set)
    for copy in verification.damaged_copies(connection, damage):
        if not verification.is_made_up_for(connection, copy):
            months[copy.account, copy.source].add(copy.month)
    parts = [(account_id, f"{source} of {name_months(own)}") for (account_id, source), own in months.items()]
    parts += [(account_id, "the list of members") for account_id in damage.member_lists]
    if not parts:
        return []
    known = verification.stored_accounts(connection, config, keys)
    lines = [f"  {name_account(connection, known, account_id)}: {part}" for account_id, part in parts]
    return ["these parts of the archive are damaged:", *sorted(lines, key=natural_order)]


def name_account(connection: Connection, known: Accounts, account_id: str) -> str:
    name = known.label(accounts.label_of(connection, owner_id(account_id))) or "an account"
    if account_id != owner_id(account_id):
        name += f", member {known.label(accounts.label_of(connection, account_id))}"
    return f"{name} at {provider_of(account_id)}"
