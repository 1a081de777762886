"""Finding an exchange by either customer ID, also where that ID is a secret."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("exchanges", Column("customers", Text, nullable=False, server_default=""))
