"""The archive of months.

The old replies and the waiting harvests need the configuration and the key to be carried over, so
upgrade.py does that afterwards. Until then a reply has an `old_scope`, and a harvest has no `account_id`.
"""

import json

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0004"
down_revision = "0003"


def _columns(kind: type, *names: str) -> list[Column[object]]:
    return [Column(name, kind, nullable=False) for name in names]


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def upgrade() -> None:
    _create_archive()
    _change_queue()
    op.drop_index("replies_scope", "replies")
    op.alter_column("replies", "scope", new_column_name="old_scope")
    for name in ("month_states", "fresh_until", "collected"):
        op.drop_column("replies", name)
    op.create_index("replies_fetched", "replies", ["fetched_at"])

    status = op.create_table("provider_status", *_key("provider"), *_columns(Text, "data"))
    seen = op.get_bind().execute(text('SELECT provider, "release", "window" FROM sightings')).all()
    rows = [
        {"provider": name, "data": json.dumps({"release": release, "window": window})} for name, release, window in seen
    ]
    op.bulk_insert(status, rows)
    op.drop_table("sightings")


def _create_archive() -> None:
    op.create_table("accounts", *_key("id"), *_columns(Text, "provider", "label"), *_columns(Boolean, "is_configured"))
    op.create_table(
        "deliveries",
        *_key("id"),
        *_columns(Double, "fetched_at", "unused_since"),
        *_columns(BigInteger, "size"),
        *_columns(LargeBinary, "facts"),
    )
    op.create_table(
        "blocks", *_key("delivery"), Column("place", Integer, primary_key=True), *_columns(LargeBinary, "data")
    )
    op.create_table(
        "copies",
        *_key("id"),
        *_columns(Text, "account", "source", "month", "delivery", "status", "state", "reason", "release", "mark"),
        *_columns(Double, "fetched_at", "checked_at", "fresh_until", "replaced_at"),
        *_columns(Boolean, "is_settled", "is_withheld"),
        *_columns(LargeBinary, "changes"),
    )
    op.create_index("copies_months", "copies", ["account", "source", "month"])
    op.create_index("copies_delivery", "copies", ["delivery"])
    op.create_table("recipients", *_key("copy", "client", "report"))
    op.create_table(
        "members",
        *_key("account"),
        *_columns(Text, "id"),
        *_columns(Double, "fetched_at", "fresh_until"),
        *_columns(LargeBinary, "data"),
    )


def _change_queue() -> None:
    op.add_column("harvests", Column("account_id", Text, nullable=False, server_default=""))
    op.add_column("harvests", Column("source", Text, nullable=False, server_default=""))
    op.add_column("harvests", Column("lease_until", Double, nullable=False, server_default="0"))
    op.execute("UPDATE harvests SET state = 'waiting', lease = '', due_at = updated_at WHERE state = 'running'")
    op.create_index("harvests_scope", "harvests", ["scope"])
    op.drop_table("turns")
    op.create_table("last_calls", *_key("service"), *_columns(Double, "at"))
    op.create_table("pauses", *_key("id"), *_columns(Double, "until"), *_columns(Integer, "refusals"))
    op.create_table("heartbeats", *_key("gateway"), *_columns(Double, "at"))
