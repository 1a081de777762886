"""What the simulation's providers and librarians do that could pass for a good report."""

import json
from io import BytesIO

from replies import exception, item51, report51, row

COLLEGE = {"Institution_Name": "Our College", "Institution_ID": {"Proprietary": ["pub:org-1"]}}
HEADERS = {
    "the world": {"Institution_Name": "The World", "Institution_ID": {"Proprietary": ["pub:0000000000000000"]}},
    "another account": {"Institution_Name": "Neighbour", "Institution_ID": {"Proprietary": ["pub:neighbour"]}},
    "another institution": {"Institution_Name": "Rival", "Institution_ID": {"Proprietary": ["pub:org-2"]}},
}
REFUSED = ("the world", "another account", "error beside")
REPLIES = (
    *HEADERS,
    *("error item", "flat rows", "error beside", "first page", "code after a word", "unreadable exception"),
    *("ten days", "short period"),
    *("declined", "one count", "only a book", "no identifiers") * 3,  # These seldom find their chance.
)
FILES = (
    *("early", "header only", "placeholder", "one count", "another platform", "another customer"),
    *("the world", "another institution"),
)


def changed(series, change):
    """`change` takes a title, a month as text and a count, and gives the count."""
    found = []
    for title, attributes, metric, counts in series:
        kept = {month: change(title, month, count) for month, count in counts.items()}
        if kept := {month: count for month, count in kept.items() if count}:
            found.append((title, attributes, metric, type(counts)(kept)))
    return found


def with_series(kind, series, last, held):
    """`last` is the last month that was asked for, and `held` has the archive's JR1 total for each month."""
    earlier = min((month for *_, counts in series for month in counts), default="")
    changes = {
        **dict.fromkeys(HEADERS, lambda title, month, count: 2 * count),
        **dict.fromkeys(
            ("ten days", "short period"), lambda title, month, count: count * (month != last) or count // 3
        ),
        "first page": lambda title, month, count: count * (title == "Acta" and month != earlier),
        "code after a word": lambda title, month, count: count * (month != last),
        "unreadable exception": lambda title, month, count: count * (month != last),
        "one count": lambda title, month, count: int(title == "Bulletin") if held.get(month, 0) >= 100 else count,
        "only a book": lambda title, month, count: count * (title == "Codex" or month not in held),
        **dict.fromkeys(("error beside", "declined"), lambda title, month, count: 0),
    }
    return changed(series, changes[kind]) if kind in changes else series


def with_report(kind, report, last):
    items, header = report["Report_Items"], report["Report_Header"]
    if kind == "error item":
        items[len(items) // 2 :] = [{"error": "query timed out"}]
    if kind == "flat rows":
        items[:] = [{"Title": item["Title"], "Metric_Type": "Total_Item_Requests", last: 5} for item in items]
    if kind == "no identifiers":
        items[:] = [{name: value for name, value in item.items() if name != "Item_ID"} for item in items]
    if kind == "short period":
        for performance in (performance for item in items for performance in item["Performance"]):
            if performance["Period"]["Begin_Date"].startswith(last):
                performance["Period"]["End_Date"] = f"{last}-10"
    said = {"code after a word": "Error 3031 Usage Not Ready", "unreadable exception": "Something went wrong"}
    if kind in said:
        header["Exceptions"] = [*header.get("Exceptions", []), said[kind]]
    header |= HEADERS.get(kind, {})
    return report | {"error beside": {"error": "query timed out"}, "first page": {"Next": "?page=2"}}.get(kind, {})


def as_file(kind, series, months, created):
    """A Title Report as the librarian downloads it."""
    header = HEADERS.get(kind, COLLEGE) | {"Created": str(months.first.first_day if kind == "placeholder" else created)}
    if kind == "another customer":
        header |= {"Institution_ID": {"Proprietary": ["pub:org-3"]}}
    elif kind not in HEADERS:
        header |= {"Customer_ID": "demo"}
    if kind in (*HEADERS, "another customer", "another platform"):
        series = changed(series, lambda title, month, count: 2 * count)
    platform = "Elsewhere" if kind == "another platform" else "Site"
    items = [
        item51(row(counts, metric, **attributes), Title=title, Platform=platform, Item_ID={"Proprietary": title})
        for title, attributes, metric, counts in ([] if kind == "header only" else series)
    ]
    dates = {"Begin_Date": str(months.first.first_day), "End_Date": str(months.last.last_day)}
    said = [] if items or kind == "header only" else [exception(3030)]
    return BytesIO(json.dumps(report51(*items, exceptions=said, filters=dates, **header)).encode())
