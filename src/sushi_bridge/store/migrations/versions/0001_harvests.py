"""The queue of harvests and their replies."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("keys", Column("fingerprint", Text, primary_key=True))
    op.create_table("turns", Column("provider", Text, primary_key=True), Column("next_call_at", Double, nullable=False))
    op.create_table(
        "harvests",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("scope", "provider", "account", "report", "release")),
        Column("lists_members", Boolean, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("first_month", "last_month", "state", "lease")),
        *(Column(name, Double, nullable=False) for name in ("asked_at", "updated_at", "due_at", "busy_since")),
        *(Column(name, Integer, nullable=False) for name in ("attempts", "setbacks", "failures", "interruptions")),
        *(Column(name, Integer, nullable=False) for name in ("priority", "number")),
        *(Column(name, Text, nullable=False) for name in ("data", "help_url", "month_states")),
        *(Column(name, LargeBinary, nullable=False) for name in ("credentials", "calls", "refusal")),
    )
    op.create_index("harvests_queue", "harvests", ["state", "provider", "priority", "due_at"])
    op.create_index("harvests_updated", "harvests", ["updated_at"])
    op.create_table(
        "replies",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("scope", "first_month", "last_month", "month_states")),
        *(Column(name, Double, nullable=False) for name in ("fetched_at", "fresh_until")),
        Column("collected", Boolean, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("facts", LargeBinary, nullable=False),
    )
    op.create_index("replies_scope", "replies", ["scope"])
    op.create_table("bodies", Column("id", Text, primary_key=True), Column("data", LargeBinary, nullable=False))
