"""Writes a generated JSON reply again as a TR with two rows for each title: sheet_inputs.py REPLY OUT."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from inputs import YEAR
from sushi_bridge.formats.sheets import cells

_IDENTIFIERS = ("DOI", "Proprietary", "ISBN", "Print_ISSN", "Online_ISSN", "URI")


def rows(report: dict) -> Iterator[list]:
    yield ["Report_ID", "TR"]
    yield ["Release", "5.1"]
    yield ["Metric_Types", "Total_Item_Requests; Unique_Item_Requests"]
    yield ["Report_Filters", "Data_Type=Journal"]
    yield ["Created", report["Report_Header"]["Created"]]
    yield []
    months = [month.first_day.strftime("%b-%Y") for month in YEAR]
    yield [
        "Title",
        "Publisher",
        "Platform",
        *_IDENTIFIERS,
        "Data_Type",
        "Access_Method",
        "Metric_Type",
        "Total",
        *months,
    ]
    for item in report["Report_Items"]:
        start = [item["Title"], item["Publisher"], item["Platform"]]
        start += [item["Item_ID"].get(name, "") for name in _IDENTIFIERS]
        for own in item["Attribute_Performance"]:
            counts = [own["Performance"]["Total_Item_Requests"].get(str(month), 0) for month in YEAR]
            for metric in ("Total_Item_Requests", "Unique_Item_Requests"):
                yield [*start, "Journal", "Regular", metric, sum(counts), *counts]


if __name__ == "__main__":
    made, out = rows(json.loads(Path(sys.argv[1]).read_bytes())), Path(sys.argv[2])
    with out.open("wb") as file:
        if out.suffix == ".xlsx":
            file.writelines(cells.write_workbook(made, "TR", []))
        else:
            file.writelines(map(str.encode, cells.write_separated(made, "\t")))
