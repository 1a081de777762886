"""The console's logins, so that logging out holds on every gateway."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "console_logins",
        Column("id", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
        Column("ended", Boolean, nullable=False),
    )
