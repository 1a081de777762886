"""The record of exchanges, what providers offer, and the totals behind the metrics."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "exchanges",
        Column("id", Text, primary_key=True),
        *(Column(name, Double, nullable=False) for name in ("at", "seconds")),
        *(Column(name, Text, nullable=False) for name in ("provider", "client", "account", "report", "months")),
        Column("outcome", Text, nullable=False),
        *(Column(name, Integer, nullable=False) for name in ("number", "lines")),
        Column("size", BigInteger, nullable=False),
    )
    op.create_index("exchanges_at", "exchanges", ["at"])
    seen = (Column(name, Text, nullable=False) for name in ("release", "window"))
    op.create_table("sightings", Column("provider", Text, primary_key=True), *seen)
    op.create_table("counters", Column("id", Text, primary_key=True), Column("total", Double, nullable=False))
