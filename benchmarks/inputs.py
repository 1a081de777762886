"""Generated replies. As a program, it writes one: inputs.py FILE KIND TITLES SEED."""

import re
import sys
from datetime import date
from pathlib import Path

from sushi_bridge.mock.reports import Order, write_report
from sushi_bridge.mock.usage import Library
from sushi_bridge.model.months import Month, MonthRange

YEAR = MonthRange(Month(2024, 1), Month(2024, 12))

_REQUESTS = {"Metric_Type": ["Total_Item_Requests"], "Access_Method": ["Regular"]}
_JOURNALS = _REQUESTS | {"Data_Type": ["Journal"]}
_DATABASE_METRICS = ["Searches_Regular", "Searches_Automated", "Searches_Federated", "Total_Item_Investigations"]
# The release, the COUNTER Report, and the filters and attributes that the gateway asks for.
_KINDS = {
    "JR1": ("5.1", "TR", _JOURNALS, ["Access_Method"]),
    "untidy JR1": ("5.1", "TR", _JOURNALS, ["Access_Method"]),
    "Release 5 JR1": ("5", "TR", _JOURNALS, ["Data_Type", "Access_Method"]),
    "JR5": ("5.1", "TR", _JOURNALS, ["YOP", "Access_Method"]),
    "BR2": ("5.1", "TR", _REQUESTS | {"Data_Type": ["Book", "Reference_Work"]}, ["Access_Method"]),
    "DB1": ("5.1", "DR", _REQUESTS | {"Metric_Type": _DATABASE_METRICS}, ["Access_Method"]),
}


def untidy(item: bytes) -> bytes:
    """Every item has a key in lower case, no publisher, and its counts as strings."""
    item = re.sub(rb'"Publisher":"[^"]*"', b'"Publisher":null', item.replace(b'"Title":', b'"title":'))
    return re.sub(rb'(-\d\d":)(\d+)', rb'\1"\2"', item)


def write(path: Path, kind: str, titles: int, seed: int) -> None:
    release, source, filters, shown = _KINDS[kind]
    books, databases = titles if kind == "BR2" else 0, titles if kind == "DB1" else 1
    records = Library(titles - books, books, databases, seed).records(source, list(YEAR))
    chunks = write_report(Order(release, source, "demo", YEAR, filters, shown), records, [], date(2025, 6, 1))
    with path.open("wb") as file:
        file.writelines(map(untidy, chunks) if "untidy" in kind else chunks)


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
