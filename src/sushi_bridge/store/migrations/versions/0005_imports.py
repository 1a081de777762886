"""Copies that come from files."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("copies", Column("origin", Text, nullable=False, server_default=""))
