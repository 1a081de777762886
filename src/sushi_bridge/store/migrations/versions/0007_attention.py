"""What needs attention: standing failures, what the librarian knows already, and her daily message."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text, text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "failures",
        *(Column(name, Text, primary_key=True) for name in ("provider", "account", "member", "source", "report")),
        Column("account_id", Text, nullable=False),
        Column("is_configured", Boolean, nullable=False),
        Column("settings", Text, nullable=False),
        Column("number", Integer, nullable=False),
        Column("data", Text, nullable=False),
        Column("first_at", Double, nullable=False),
        Column("last_at", Double, nullable=False),
    )
    op.create_table("known_findings", Column("finding", Text, primary_key=True), Column("way", Text, primary_key=True))
    op.create_table(
        "channels",
        Column("name", Text, primary_key=True),
        Column("settings", Text, nullable=False),
        Column("sent_at", Double, nullable=False),
        Column("tried_at", Double, nullable=False),
        Column("problem", Text, nullable=False),
    )
    is_notable = text("(status IN ('held back', 'damaged') OR replaced_at > 0 OR state = 'N')")
    op.create_index("copies_notable", "copies", ["month"], sqlite_where=is_notable, postgresql_where=is_notable)
