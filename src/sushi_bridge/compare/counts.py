"""The parts of a comparison, as every format shows them."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from sushi_bridge.compare.matching import Pair, identifiers
from sushi_bridge.model.usage import Item


class Missing(StrEnum):
    ABSENT = "absent"  # the side knows the month and the metric, and lists no count
    UNKNOWN = "unknown"


Value = int | Missing


def difference(soap: Value, json: Value) -> int | None:
    """SOAP less JSON. None where either is unknown."""
    if soap is Missing.UNKNOWN or json is Missing.UNKNOWN:
        return None
    return (0 if soap is Missing.ABSENT else soap) - (0 if json is Missing.ABSENT else json)


class Count(NamedTuple):
    """One cell of an item, or a total."""

    month: str
    metric: str
    year: str
    soap: Value
    json: Value

    @property
    def difference(self) -> int | None:
        return difference(self.soap, self.json)


class Status(StrEnum):
    """In the order in which items are listed."""

    DIFFERS = "differs"
    SOAP_ONLY = "only in SOAP"
    JSON_ONLY = "only in JSON"
    NOT_COMPARED = "not compared"
    AGREES = "agrees"
    LEFT_OUT = "left out"  # the JSON has it, with nothing for this report
    NO_USAGE = "no usage"


class ComparedItem(Struct, gc=False):
    pair: Pair
    status: Status
    differing: int  # how many of its counts
    gap: int  # by how much in all
    left_out: int  # what the JSON has of the report's metrics and months, in rows that it does not take
    number: int = 0  # its place in Comparison.items

    @property
    def item(self) -> Item:
        return (self.pair.soap or self.pair.json)[0]

    @property
    def identifiers(self) -> Sequence[str]:
        items = (*self.pair.soap, *self.pair.json)
        return list(dict.fromkeys(value for item in items for _, value in identifiers(item)))

    @property
    def other_names(self) -> Sequence[str]:
        return sorted({item.name for item in (*self.pair.soap, *self.pair.json)} - {self.item.name})


class Said(NamedTuple):
    """An exception, with its secrets masked."""

    number: str
    severity: str
    text: str


class Uncompared(NamedTuple):
    """A month or a metric that at least one side leaves unknown, with each side's total."""

    name: str
    soap: Value
    json: Value
    reason: str


def shown(value: Value | None, *, signed: bool = False) -> str:
    if value is None or isinstance(value, Missing):
        return value or ""
    return f"{value:+,}" if signed and value else f"{value:,}"
