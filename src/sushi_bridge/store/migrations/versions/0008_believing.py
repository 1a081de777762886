"""Whom an account's first report names, and who shares its months. Zeros are judged and asked for again."""

from alembic import op
from sqlalchemy import Column, Text, text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table("institutions", Column("account", Text, primary_key=True), Column("named", Text, nullable=False))
    op.create_table("sharers", Column("account", Text, primary_key=True), Column("twin_id", Text, primary_key=True))
    op.create_index("accounts_label", "accounts", ["label"])
    op.drop_index("copies_notable", "copies")
    is_notable = text("(status IN ('held back', 'foreign', 'damaged', 'evicted') OR replaced_at > 0 OR state = 'N')")
    op.create_index("copies_notable", "copies", ["month"], sqlite_where=is_notable, postgresql_where=is_notable)
    # upgrade.py finds the zeros by this -1, since judging them needs the store's key.
    op.execute(text("UPDATE copies SET fresh_until = -1, is_settled = false WHERE state = '0' AND status = 'current'"))
