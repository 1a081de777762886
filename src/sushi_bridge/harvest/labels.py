"""Which customer IDs may be shown. A label is masked when it is stored, but only by the secrets of that one request."""

from sqlalchemy import Connection, select, union

from sushi_bridge.config import Config
from sushi_bridge.model.text import MASK
from sushi_bridge.store import tables
from sushi_bridge.store.keys import Keys

_COLUMNS = (tables.accounts.c.label, tables.harvests.c.account, tables.failures.c.account)
_STORED_MASKED = union(*(select(column).where(column.startswith(MASK)) for column in _COLUMNS))


def masked_label(keys: Keys, customer_id: str, shown: str = MASK) -> str:
    """`shown` is what masking has left of the ID."""
    return f"{shown} {keys.name(customer_id)[:6]}"


class Labels:
    """An ID is masked if it is any secret of the configuration, or has gone to a provider as a request's secret."""

    def __init__(self, connection: Connection, config: Config, keys: Keys) -> None:
        self._secrets = config.secrets
        self._keys = keys
        self._stored_masked = set(connection.scalars(_STORED_MASKED))

    def shown(self, label: str) -> str:
        if label in self._secrets or (self._stored_masked and masked_label(self._keys, label) in self._stored_masked):
            return masked_label(self._keys, label)
        return label
